// Fetches what a worker may still be preparing. A refusal is thrown, in the server's words.
export async function fetchWhenReady(address) {
  let answer = await fetch(address);
  for (let pause = 100; answer.status === 202; pause = Math.min(1.5 * pause, 2000)) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    answer = await fetch(address);
  }
  if (!answer.ok) {
    // A proxy's refusal is not the server's JSON.
    const body = await answer.json().catch(() => null);
    throw new Error(body?.problems?.[0].message ?? `The server answered ${answer.status}. Reload the page to try again.`);
  }
  return answer;
}
