// Keeps the part of a page with the id "progress" up to date, and reloads when the work has ended.
(async () => {
  for (let pause = 300; document.getElementById("progress"); pause = Math.min(pause * 1.3, 5000)) {
    await new Promise((resume) => setTimeout(resume, pause));
    const answer = await fetch(location.href).catch(() => null);
    if (!answer || answer.status >= 500) continue;
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const [shown, fresh] = [document, page].map((each) => each.getElementById("progress"));
    const wouldLoseAFile = [...document.querySelectorAll("input[type=file]")].some((input) => input.value);
    if (fresh?.dataset.status !== shown.dataset.status && !wouldLoseAFile) return location.reload();
    if (fresh && fresh.innerHTML !== shown.innerHTML) shown.replaceChildren(...fresh.childNodes);
  }
})();
