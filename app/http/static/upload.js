// The upload page's form.

import { fingerprintOf, request, upload } from "./tus.js";

const form = document.getElementById("upload");
const element = (selector) => form.querySelector(selector);
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
const warnOfLeaving = (event) => event.preventDefault();
const newVisit = () => crypto.getRandomValues(new Uint32Array(2)).join("");
let visit = newVisit();

function details(fingerprint) {
  const fields = ["method", "description", "label_map", "channels", "layout", "pattern"];
  const answers = [...form.querySelectorAll("[data-question]")].map((input) => [input.dataset.question, input.value]);
  const sender = form.elements.sender?.value ?? "";
  return {
    ...Object.fromEntries(fields.map((name) => [name, form.elements[name].value])),
    answers: Object.fromEntries(answers),
    team: sender.startsWith("team:") ? sender.slice("team:".length) : "",
    baseline: sender === "baseline",
    // An upload that was paused at its last byte may have gone through.
    idempotency_key: `${visit} ${fingerprint}`,
  };
}

function showSending(isSending) {
  Object.assign(element("#send"), { disabled: isSending, textContent: "Upload and score" });
  element("#sending").hidden = element("#pause").hidden = !isSending;
  window[isSending ? "addEventListener" : "removeEventListener"]("beforeunload", warnOfLeaving);
}

function showPaused() {
  const bar = element("progress");
  element("#sending").hidden = false;
  element("#sending p").textContent = `Paused at ${megabytes(bar.value)} of ${megabytes(bar.max)}.`;
  element("#send").textContent = "Resume";
}

// The API starts a field's problem with the field's key.
function labelled(message) {
  for (const { name, dataset, labels } of form.elements) {
    const key = dataset.question ? `answers.${dataset.question}` : name;
    if (labels?.length && message.startsWith(`${key}: `)) return labels[0].textContent + message.slice(key.length);
  }
  return message;
}

function showProblems(problems) {
  const lines = problems.map(({ message }) => Object.assign(document.createElement("p"), { textContent: labelled(message) }));
  element("#problems").replaceChildren(...lines);
  element("#problems").hidden = lines.length === 0;
}

// The archive is in, so sending the form again would spend a second submission.
function showPaperRefused(page, problems) {
  showProblems([{ message: "Your predictions are submitted, but the PDF was not taken." }, ...problems]);
  const link = Object.assign(document.createElement("a"), { href: page, textContent: "Add it on the submission's page" });
  element("#problems").append(link);
  element("#send").disabled = true;
}

async function send(signal) {
  const [file] = form.elements.file.files;
  const paper = form.elements.paper?.files[0];
  // The PDF follows the predictions, so a wrong file is caught before they spend a submission.
  if (paper && !(await paper.slice(0, 1024).text()).includes("%PDF-")) {
    throw Object.assign(new Error(), { problems: [{ message: `${paper.name} is not a PDF. Nothing was submitted.` }] });
  }
  const [bar, status] = [element("progress"), element("#sending p")];
  bar.max = file.size;
  status.textContent = "Reading the file…";
  const fingerprint = await fingerprintOf(file, signal);
  const id = await upload(form.dataset.uploads, file, details(fingerprint), {
    paperSize: paper?.size ?? 0,
    signal,
    onProgress(sent) {
      bar.value = sent;
      status.textContent = sent < file.size ? `${megabytes(sent)} of ${megabytes(file.size)}` : "Finishing…";
    },
    onWait() {
      status.textContent = "The connection broke. Trying again: nothing is lost.";
    },
  });
  const page = `/submissions/${id}`;
  let refusal;
  if (paper) await request("PUT", `/api/v1${page}/paper`, { body: paper }).catch((error) => (refusal = error));
  showSending(false);
  if (refusal) showPaperRefused(page, refusal.problems);
  else location.assign(page);
}

function onSubmit(event) {
  event.preventDefault();
  const pausing = new AbortController();
  element("#pause").onclick = () => pausing.abort();
  showProblems([]);
  showSending(true);
  send(pausing.signal).catch((error) => {
    showSending(false);
    if (pausing.signal.aborted) return showPaused();
    if (error.problems?.[0].code === "idempotency_key_reused") visit = newVisit();
    showProblems(error.problems ?? [{ message: "The file cannot be read, or has changed. Choose it again." }]);
  });
}

if (form) {
  form.addEventListener("submit", onSubmit);
  // Back can bring this page out of the browser's cache, with its variables as they were.
  window.addEventListener("pageshow", (event) => {
    if (event.persisted) visit = newVisit();
  });
  // Without this script, the form carries only one file.
  if (form.elements.paper) form.elements.paper.disabled = false;
  // With no submission left, the button stays off until the next slot, if one is to come.
  const { wait } = element("#send").dataset;
  if (wait === undefined) showSending(false);
  else if (wait) setTimeout(() => showSending(false), wait * 1000);
}
