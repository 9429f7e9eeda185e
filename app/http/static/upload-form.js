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

const sendingForms = new Set();

function showState(form) {
  form.querySelector("progress").hidden = !sendingForms.has(form);
  form.querySelector(".actions button").disabled = sendingForms.has(form);
}

function errorNotice(...content) {
  const notice = Object.assign(document.createElement("p"), { className: "notice error", role: "alert" });
  notice.append(...content);
  return notice;
}

function signedOutNotice() {
  const link = Object.assign(document.createElement("a"), { href: "/sign-in", target: "_blank", textContent: "Sign in" });
  return errorNotice("You are no longer signed in. ", link, " in another tab, then send this form again.");
}

// A file that was changed or moved looks like a broken connection, but reading it tells.
function whyCutOff(form) {
  const files = [...form.querySelectorAll("[type=file]")].flatMap((input) => [...input.files]);
  // One that is gone may have the size 0, and an empty slice of it can still be read.
  return Promise.all(files.map((file) => (file.size ? file.slice(0, 1) : file).arrayBuffer())).then(
    () => "The upload was cut off. Check the connection and try again.",
    () => "The file cannot be read, or has changed. Choose it again.",
  );
}

// Resolves to the request once it has ended, however that was.
function post(form, fields, progress) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("POST", form.action);
    request.responseType = "document";
    request.upload.onprogress = ({ loaded, total }) => Object.assign(progress, { max: total, value: loaded });
    request.onloadend = () => resolve(request);
    request.send(fields);
  });
}

// Resolves to the `next` address, or else to a `refusal` to show.
async function sendForm(form) {
  const progress = form.querySelector("progress");
  let answer;
  try {
    answer = await post(form, await fieldsOf(form, progress), progress);
  } catch (error) {
    if (error.status === 401) return { refusal: signedOutNotice() };
    return { refusal: errorNotice(error.problems?.[0].message ?? (await whyCutOff(form))) };
  }
  if (!answer.status) return { refusal: errorNotice(await whyCutOff(form)) };
  if (new URL(answer.responseURL).pathname === "/sign-in") return { refusal: signedOutNotice() };
  if (answer.status === 200) return { next: answer.responseURL };
  return { refusal: answer.response?.querySelector("[role=alert]") ?? errorNotice(`The server answered ${answer.status}.`) };
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-upload]")) return;
  event.preventDefault();
  const problems = form.querySelector("[data-problems]");
  problems.replaceChildren();
  sendingForms.add(form);
  showState(form);
  const { next, refusal } = await sendForm(form);
  sendingForms.delete(form);
  // The button stays off while the next page loads.
  if (next) return location.assign(next);
  problems.replaceChildren(refusal);
  // The page that came back has no form, so it could not know the labels.
  for (const link of problems.querySelectorAll("[data-field]")) {
    const [label] = form.elements[link.dataset.field.split(".")[0]]?.labels ?? [];
    if (label) Object.assign(link, { textContent: label.textContent.trim(), href: `#${label.control.id}` });
  }
  showState(form);
});

window.addEventListener("beforeunload", (event) => {
  if (sendingForms.size) event.preventDefault();
});
// Back can bring this page out of the browser's cache, with its button still off.
window.addEventListener("pageshow", () => document.querySelectorAll("[data-upload]").forEach(showState));
