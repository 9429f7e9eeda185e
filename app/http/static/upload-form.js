// Sends a form that has a file in the background, so that a refusal loses nothing that was entered.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-upload]")) return;
  event.preventDefault();
  const [progress, problems, button] = ["progress", "[data-problems]", ".actions button"].map((part) => form.querySelector(part));
  const request = new XMLHttpRequest();
  request.open("POST", form.action);
  request.responseType = "document";
  request.upload.onprogress = ({ loaded, total }) => Object.assign(progress, { max: total, value: loaded });
  request.onloadend = () => {
    if (request.status === 200) return location.assign(request.responseURL);
    const lost = Object.assign(document.createElement("p"), {
      className: "notice error",
      role: "alert",
      textContent: "The upload was cut off. Check the connection and try again.",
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
  request.send(new FormData(form));
  problems.replaceChildren();
  progress.hidden = false;
  button.disabled = true;
});
