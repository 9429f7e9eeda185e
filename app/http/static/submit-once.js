// A double click sends a form once. The second request would be refused, or do the same again.
(() => {
  // After that a form can be sent again, since the user may have stopped a slow request.
  const WAIT_MS = 10_000;
  const sentAt = new Map();
  // A field named "method" would hide `form.method`.
  const isPosted = (form) => form?.getAttribute("method") === "post";

  // On the window, so that a script that sends its own form has had its turn.
  window.addEventListener("submit", (event) => {
    const form = event.target;
    if (event.defaultPrevented || !isPosted(form)) return;
    if (sentAt.has(form) && event.timeStamp - sentAt.get(form) < WAIT_MS) event.preventDefault();
    else sentAt.set(form, event.timeStamp);
  });

  // After a quick answer, the second click lands on the next page.
  window.addEventListener("click", (event) => {
    const button = event.target.closest?.("button");
    if (event.detail > 1 && button?.type === "submit" && isPosted(button.form)) event.preventDefault();
  });

  // Back can bring this page out of the browser's cache, with its variables as they were.
  window.addEventListener("pageshow", () => sentAt.clear());
})();
