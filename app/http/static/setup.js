// Keeps the TOML, the rules in words and the sample in step with the choices on the setup page.
// The server works all of them out: this sends the form, and takes parts of the page that comes back.
(() => {
  const form = document.getElementById("setup");
  if (!form) return;
  const { protocol, rules, shown } = form.elements;
  const WRITTEN = "(written)";
  const TYPING_PAUSE = 400;
  let edits = 0;
  let timer;
  // One request at a time, so that the server keeps the last choices and not the slowest.
  let sending = Promise.resolve();

  const fetchPage = (options) =>
    fetch(form.action, options)
      .then(async (answer) => new DOMParser().parseFromString(await answer.text(), "text/html"))
      .catch(() => null);

  async function update(edit) {
    if (edit !== edits) return;
    const page = await fetchPage({ method: "POST", body: new URLSearchParams(new FormData(form)) });
    if (edit !== edits) return;
    if (!page?.getElementById("setup")) return showFailure(page);
    for (const part of form.querySelectorAll("[data-preview]")) part.replaceWith(page.getElementById(part.id));
    if (rules.value !== WRITTEN) protocol.value = page.getElementById("protocol").value;
    awaitSample(edit);
  }

  function showFailure(page) {
    const lost = Object.assign(document.createElement("p"), {
      className: "notice error",
      role: "alert",
      textContent: "The server did not take these choices. Check the connection, and that you are signed in.",
    });
    const notice = page?.querySelector("[role=alert]") ?? lost;
    for (const part of form.querySelectorAll("[data-preview]")) part.replaceChildren(notice.cloneNode(true));
  }

  async function awaitSample(edit) {
    for (let pause = 200; form.querySelector("#sample[aria-busy=true]"); pause = Math.min(pause * 1.3, 5000)) {
      await new Promise((resume) => setTimeout(resume, pause));
      const [old, fresh] = [document, await fetchPage()].map((page) => page?.getElementById("sample"));
      if (edit !== edits) return;
      // Another tab may have asked for a sample by other rules.
      if (fresh?.dataset.of === old.dataset.of) old.replaceWith(fresh);
    }
  }

  function updateSoon(pause) {
    const edit = ++edits;
    clearTimeout(timer);
    timer = setTimeout(() => (sending = sending.then(() => update(edit))), pause);
  }

  function showChosenPart() {
    for (const part of form.querySelectorAll("[data-for]")) part.hidden = part.dataset.for !== rules.value;
  }

  form.addEventListener("input", ({ target }) => {
    if (target === protocol) rules.value = WRITTEN;
    const [, kind, metric] = target.name.match(/^(metric|rank)-(.+)/) ?? [];
    // What is ranked is computed, and what is not computed cannot be ranked.
    const other = form.elements[`${kind === "rank" ? "metric" : "rank"}-${metric}`];
    if (other && target.checked === (kind === "rank")) other.checked = target.checked;
    showChosenPart();
    updateSoon(target.matches("[type=checkbox], [type=radio], select") ? 0 : TYPING_PAUSE);
  });
  form.addEventListener("submit", (event) => {
    ++edits;
    if (event.submitter?.name === "open") return;
    event.preventDefault();
    updateSoon(0);
  });
  window.addEventListener("focus", () => form.querySelector("#sample[aria-busy=true]") && updateSoon(0));

  // The server compares the TOML with what it showed only to learn what the choice above now says.
  shown.disabled = true;
  document.getElementById("update").className = "visually-hidden";
  showChosenPart();
  awaitSample(edits);
})();
