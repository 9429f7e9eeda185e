// Keeps the part of a page with the id "progress" up to date, and reloads when the work has ended.
(async () => {
  function isEdited(field) {
    if (field.options) {
      const first = [...field.options].find((option) => option.defaultSelected) ?? field.options[0];
      return field.selectedOptions[0] !== first;
    }
    if (field.matches("[type=checkbox], [type=radio]")) return field.checked !== field.defaultChecked;
    return field.value !== field.defaultValue;
  }

  function offerReload(notice) {
    const text = Object.assign(document.createElement("p"), {
      textContent: "This page is out of date. Reloading it would clear what you have entered, so send that first.",
    });
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Reload" });
    button.onclick = () => location.reload();
    notice.replaceChildren(text, button);
  }

  async function fetchPage() {
    const answer = await fetch(location.href);
    return answer.status < 500 && new DOMParser().parseFromString(await answer.text(), "text/html");
  }

  for (let pause = 300; document.getElementById("progress"); pause = Math.min(pause * 1.3, 5000)) {
    await new Promise((resume) => setTimeout(resume, pause));
    const page = await fetchPage().catch(() => null);
    if (!page) continue;
    const [shown, fresh] = [document, page].map((each) => each.getElementById("progress"));
    const wouldLoseInput = [...document.querySelectorAll("input, textarea, select")].some(isEdited);
    if (fresh?.dataset.status !== shown.dataset.status && !wouldLoseInput) return location.reload();
    if (!fresh) return offerReload(shown);
    if (fresh.innerHTML !== shown.innerHTML) shown.replaceChildren(...fresh.childNodes);
  }
})();
