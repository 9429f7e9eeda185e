// Sends a form that has a file in the background, so that a refusal loses nothing that was entered.
// The file of an input with `data-resumable` goes first, by tus, and the form only names its upload.
async function fieldsOf(form, progress) {
  const fields = new FormData(form);
  const input = form.querySelector("[data-resumable]");
  const [file] = input?.files ?? [];
  if (!file) return fields;
  const { upload } = await import("./tus.js");
  const [phase] = new URL(form.action).pathname.match(/^\/challenges\/[^/]+\/phases\/[^/]+/);
  const id = await upload(`/api/v1${phase}/uploads`, file, {}, {
    purpose: input.dataset.resumable,
    onProgress: (value) => Object.assign(progress, { max: file.size, value }),
    onWait: () => progress.removeAttribute("value"),
  });
  fields.delete(input.name);
  fields.set("upload", id);
  return fields;
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-upload]")) return;
  event.preventDefault();
  const [progress, problems, button] = ["progress", "[data-problems]", ".actions button"].map((part) => form.querySelector(part));
  const request = new XMLHttpRequest();
  request.open("POST", form.action);
  request.responseType = "document";
  request.upload.onprogress = ({ loaded, total }) => Object.assign(progress, { max: total, value: loaded });
  const showRefusal = (message = "The upload was cut off. Check the connection and try again.") => {
    const lost = Object.assign(document.createElement("p"), {
      className: "notice error",
      role: "alert",
      textContent: message,
    });
    problems.replaceChildren(request.response?.querySelector("[role=alert]") ?? lost);
    // The page that came back has no form, so it could not know the labels.
    for (const link of problems.querySelectorAll("[data-field]")) {
      const [label] = form.elements[link.dataset.field.split(".")[0]]?.labels ?? [];
      if (label) Object.assign(link, { textContent: label.textContent.trim(), href: `#${label.control.id}` });
    }
    progress.hidden = true;
    button.disabled = false;
  };
  request.onloadend = () => (request.status === 200 ? location.assign(request.responseURL) : showRefusal());
  fieldsOf(form, progress).then(
    (fields) => request.send(fields),
    (error) => showRefusal(error.problems?.[0].message),
  );
  problems.replaceChildren();
  progress.hidden = false;
  button.disabled = true;
});
