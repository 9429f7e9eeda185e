// Keeps the part of a page with the id "progress" up to date, and reloads when the work has ended.
(async () => {
  for (let pause = 300; document.getElementById("progress"); pause = Math.min(pause * 1.3, 5000)) {
    await new Promise((resume) => setTimeout(resume, pause));
    const answer = await fetch(location.href).catch(() => null);
    if (!answer || answer.status >= 500) continue;
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const [shown, fresh] = [document, page].map((each) => each.getElementById("progress"));
    if (fresh?.dataset.status !== shown.dataset.status) return location.reload();
    if (fresh.innerHTML !== shown.innerHTML) shown.replaceChildren(...fresh.childNodes);
  }
})();
