// Fills in the pictures of a submission's worst cases, as a worker draws them.
import { fetchWhenReady } from "./when-ready.js";

document.querySelectorAll("[data-picture]").forEach(async (frame) => {
  frame.textContent = "Drawing…";
  try {
    const png = await (await fetchWhenReady(frame.dataset.picture)).blob();
    frame.replaceChildren(Object.assign(new Image(), { src: URL.createObjectURL(png), alt: frame.dataset.alt }));
  } catch (error) {
    frame.textContent = error.message;
  }
});
