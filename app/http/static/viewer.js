// Draws one case's errors with NiiVue. The page's form chooses the region and the scan.

const canvas = document.getElementById("viewer");
const message = document.getElementById("viewer-message");
const overlayShown = document.getElementById("viewer-overlay");
const SWATCHES = ["agreement", "false-positive", "miss"];

// The legend's colours, by voxel value.
function errorColours() {
  const colours = SWATCHES.map((name) => {
    const style = getComputedStyle(document.querySelector(`.swatch.${name}`));
    return style.backgroundColor.match(/\d+/g).map(Number);
  });
  const channel = (index) => [0, ...colours.map((colour) => colour[index])];
  return {
    R: channel(0), G: channel(1), B: channel(2), A: [0, 255, 255, 255], I: [0, 1, 2, 3],
    labels: ["", ...SWATCHES],
  };
}

async function fetchVolume(address, options) {
  let answer = await fetch(address);
  // A worker is preparing it.
  for (let pause = 100; answer.status === 202; pause = Math.min(1.5 * pause, 2000)) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    answer = await fetch(address);
  }
  if (!answer.ok) {
    throw new Error((await answer.json()).problems[0].message);
  }
  // NiiVue tells gzip by the content, and the format by the name.
  const image = await niivue.NVImage.loadFromUrl({
    url: await answer.arrayBuffer(), name: "volume.nii", ...options,
  });
  return { image, headers: answer.headers };
}

async function show() {
  if (!canvas.getContext("webgl2", { alpha: true, antialias: false })) {
    throw new Error("The viewer needs WebGL 2, which this browser does not offer.");
  }
  const opacity = canvas.dataset.scan ? 0.6 : 1;
  const [errors, scan] = await Promise.all([
    fetchVolume(canvas.dataset.errors, { opacity }),
    canvas.dataset.scan && fetchVolume(canvas.dataset.scan, {}),
  ]);
  const viewer = new niivue.Niivue({
    isNearestInterpolation: true,
    multiplanarShowRender: niivue.SHOW_RENDER.NEVER,
    crosshairColor: [1, 1, 1, 1],
    crosshairWidth: 0.25,
    crosshairWidthUnit: "percent",
    fontColor: [0.8, 0.8, 0.8, 1],
    dragAndDropEnabled: false,
    logLevel: "error",
  });
  await viewer.attachToCanvas(canvas, false);
  errors.image.setColormapLabel(errorColours());
  if (scan) {
    viewer.addVolume(scan.image);
  }
  viewer.addVolume(errors.image);
  viewer.scene.crosshairPos = viewer.mm2frac(JSON.parse(errors.headers.get("Worst-Point")));
  viewer.drawScene();

  overlayShown?.addEventListener("change", () => {
    viewer.setOpacity(1, overlayShown.checked ? opacity : 0);
  });
  const steps = {
    ArrowLeft: [-1, 0, 0], ArrowRight: [1, 0, 0], ArrowDown: [0, -1, 0], ArrowUp: [0, 1, 0],
    PageDown: [0, 0, -1], PageUp: [0, 0, 1],
  };
  canvas.addEventListener("keydown", (event) => {
    if (steps[event.key]) {
      event.preventDefault();
      viewer.moveCrosshairInVox(...steps[event.key]);
    }
  });
  const [agreed, falsePositives, misses] = JSON.parse(errors.headers.get("Voxel-Counts"));
  message.textContent = `Voxels: ${agreed} agree, ${falsePositives} are false positives and ${misses} are missed.`;
  canvas.dataset.drawn = "true";
}

show().catch((error) => {
  message.textContent = error.message;
  message.className = "notice error";
});
