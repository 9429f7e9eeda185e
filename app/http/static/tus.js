// A client of the tus protocol: it sends a file in parts, and goes on after a broken connection.

// After a cut a browser repeats the whole request by itself, in vain, so parts are kept small.
const PART_BYTES = 8 * 2 ** 20;
const SILENCE_MS = 60_000;
// No answer, the server's passing troubles, and an upload that is being put together.
const WORTH_RETRYING = new Set([0, 408, 423, 502, 503, 504]);

export class Refusal extends Error {
  constructor(answer) {
    super(answer.status ? `The server answered ${answer.status} ${answer.statusText}.` : "The connection broke.");
    this.status = answer.status;
    this.problems = answer.response?.problems ?? [{ message: this.message }];
  }
}

// Only XMLHttpRequest reports how much of a body has been sent.
export function request(method, url, { headers = {}, body = null, signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const xhr = new XMLHttpRequest();
    const abort = () => xhr.abort();
    let watchdog = setTimeout(abort, SILENCE_MS);
    xhr.open(method, url);
    xhr.responseType = "json";
    for (const [name, value] of Object.entries(headers)) xhr.setRequestHeader(name, value);
    xhr.upload.onprogress = (event) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(abort, SILENCE_MS);
      onProgress?.(event.loaded);
    };
    xhr.onloadend = () => {
      clearTimeout(watchdog);
      signal?.removeEventListener("abort", abort);
      if (xhr.status >= 200 && xhr.status < 300) resolve(xhr);
      else reject(signal?.aborted ? signal.reason : new Refusal(xhr));
    };
    signal?.addEventListener("abort", abort);
    xhr.send(body);
  });
}

const base64 = (text) => btoa(String.fromCharCode(...new TextEncoder().encode(text)));

const fingerprints = new WeakMap();

// Of the whole content, because two files can share a name, a size and a time. Two 32-bit hashes
// tell accidents apart, and the browser's own SHA-256 is missing on a site without TLS.
export async function fingerprintOf(file, signal) {
  if (!fingerprints.has(file)) {
    // A file that is gone can look empty, but reading it tells.
    if (!file.size) await file.arrayBuffer();
    const hashes = Int32Array.of(1, 2);
    for (let offset = 0; offset < file.size; offset += PART_BYTES) {
      signal?.throwIfAborted();
      const bytes = new Uint8Array(await file.slice(offset, offset + PART_BYTES).arrayBuffer());
      const words = new Int32Array(Math.ceil(bytes.length / 4));
      new Uint8Array(words.buffer).set(bytes);
      mix(hashes, words);
    }
    fingerprints.set(file, hashes.join(" "));
  }
  return fingerprints.get(file);
}

function mix(hashes, words) {
  let [first, second] = hashes;
  for (let index = 0; index < words.length; index++) {
    first = Math.imul(first ^ words[index], 0x9e3779b1);
    first ^= first >>> 15;
    second = Math.imul((second + words[index]) | 0, 0x85ebca6b);
    second ^= second >>> 13;
  }
  hashes.set([first, second]);
}

// Resolves to the submission's id or, for an organizer's `purpose`, to the upload's.
// Choosing the same file again, even later, resumes its upload.
export async function upload(url, file, details, { purpose = "submission", paperSize = 0, signal, onProgress, onWait }) {
  const tus = (method, address, headers, options) =>
    request(method, address, { headers: { "Tus-Resumable": "1.0.0", ...headers }, signal, ...options });
  const fingerprint = await fingerprintOf(file, signal);
  const creation = {
    "Upload-Length": file.size,
    "Upload-Metadata": `filename ${base64(file.name)},fingerprint ${base64(fingerprint)},paper_size ${btoa(paperSize)},purpose ${btoa(purpose)}`,
    "Content-Type": "application/json",
  };
  let location;
  for (let failures = 0; ; failures++) {
    try {
      location ??= (await tus("POST", url, creation, { body: JSON.stringify(details) })).getResponseHeader("Location");
      let answer = await tus("HEAD", location);
      for (let offset; (offset = Number(answer.getResponseHeader("Upload-Offset"))) < file.size; ) {
        const headers = { "Upload-Offset": offset, "Content-Type": "application/offset+octet-stream" };
        onProgress(offset);
        answer = await tus("PATCH", location, headers, {
          body: file.slice(offset, offset + PART_BYTES),
          onProgress: (sent) => onProgress(offset + sent),
        });
        failures = 0;
      }
      return answer.getResponseHeader("Submission-Id") ?? location.split("/").pop();
    } catch (error) {
      if (!WORTH_RETRYING.has(error.status) && error.problems?.[0].code !== "wrong_offset") throw error;
      // A file that was changed or moved looks like a broken connection, but reading it tells.
      await file.slice(0, 1).arrayBuffer();
      if (error.status !== 423) onWait();
      await new Promise((wake) => setTimeout(wake, Math.min(250 * 2 ** failures, 8000)));
    }
  }
}
