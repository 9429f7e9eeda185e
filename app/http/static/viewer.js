// Draws one case's errors with NiiVue, for one entry or for two that move together.
// The server says where each volume goes: see app/viewer/geometry.py.
import { fetchWhenReady } from "./when-ready.js";

const root = document.getElementById("viewer");
const message = document.getElementById("viewer-message");
const form = document.getElementById("viewer-controls");
const controls = form.elements;
const SWATCHES = ["agreement", "false-positive", "miss"];
const OUTCOMES = ["background", "agreement", "a false positive", "a miss"];
const AXES = [0, 1, 2];
const UINT8 = 2;
const FLOAT32 = 16;
// What graphics cards commonly allow along an axis of a volume. Photographs often have more.
const MAX_LENGTH = 2048;
const CROSSHAIR_WIDTH = 0.25;
// The view is radiological: the right of the screen is the low end of x.
const STEPS = {
  ArrowLeft: [1, 0, 0], ArrowRight: [-1, 0, 0], ArrowDown: [0, -1, 0], ArrowUp: [0, 1, 0],
  PageDown: [0, 0, -1], PageUp: [0, 0, 1],
};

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

// An affine of the server's has one step in each column, and no origin.
const toMm = (affine, voxel) => AXES.map((row) => AXES.reduce((sum, axis) => sum + affine[row][axis] * voxel[axis], 0));
const toVoxel = (affine, mm) => AXES.map((axis) => {
  const row = AXES.find((each) => affine[each][axis]);
  return Math.round(mm[row] / affine[row][axis]);
});
const startingAt = (affine, corner) => affine.map((row, n) => (n < 3 ? row.with(3, toMm(affine, corner)[n]) : row));

// Every so many voxels of an image, along each axis.
function thinned(image, strides) {
  const [, width, height] = image.hdr.dims;
  const shape = AXES.map((axis) => Math.ceil(image.hdr.dims[axis + 1] / strides[axis]));
  const voxels = new Float32Array(shape[0] * shape[1] * shape[2]).map((_, at) => {
    const line = Math.floor(at / shape[0]);
    const [i, j, k] = [at % shape[0], line % shape[1], Math.floor(line / shape[1])];
    return image.img[i * strides[0] + width * (j * strides[1] + height * k * strides[2])];
  });
  return niivue.NVImage.createNiftiArray(shape, undefined, undefined, FLOAT32, new Uint8Array(voxels.buffer)).buffer;
}

async function volume(bytes, affine) {
  // NiiVue tells gzip by the content, and the format by the name.
  const image = await niivue.NVImage.loadFromUrl({ url: bytes.slice(0), name: "volume.nii" });
  const strides = AXES.map((axis) => Math.ceil(image.hdr.dims[axis + 1] / MAX_LENGTH));
  if (strides.some((stride) => stride > 1)) {
    document.getElementById("viewer-thinned").hidden = false;
    return volume(thinned(image, strides), affine.map((row) => row.map((mm, axis) => mm * (strides[axis] ?? 1))));
  }
  AXES.forEach((axis) => {
    image.hdr.pixDims[axis + 1] = Math.hypot(...AXES.map((row) => affine[row][axis]));
  });
  image.setAffine(affine);
  return image;
}

async function fetchErrors(section) {
  const answer = await fetchWhenReady(section.dataset.errors);
  const [geometry, counts] = ["Viewer-Geometry", "Voxel-Counts"].map((name) => JSON.parse(answer.headers.get(name)));
  const errors = await volume(await answer.arrayBuffer(), startingAt(geometry.affine, geometry.box[0]));
  errors.setColormapLabel(errorColours());
  return { section, geometry, counts, errors };
}

// In a scan's place, a black box around all error maps, so that two entries have the same view.
function blank(panes) {
  const boxes = panes.map((pane) => pane.geometry.box);
  const low = AXES.map((axis) => Math.min(...boxes.map(([corner]) => corner[axis])));
  const ends = (axis) => boxes.map(([corner, lengths]) => corner[axis] + lengths[axis]);
  const shape = AXES.map((axis) => Math.max(...ends(axis)) - low[axis]);
  const affine = startingAt(panes[0].geometry.affine, low);
  const voxels = new Uint8Array(shape[0] * shape[1] * shape[2]);
  const file = niivue.NVImage.createNiftiArray(shape, undefined, undefined, UINT8, voxels);
  return { bytes: file.buffer, affine, low, shape };
}

async function attach(pane, behind, isFlat) {
  const canvas = pane.section.querySelector("canvas");
  if (!canvas.getContext("webgl2", { alpha: true, antialias: false })) {
    throw new Error("The viewer needs WebGL 2, which this browser does not offer.");
  }
  pane.viewer = new niivue.Niivue({
    isNearestInterpolation: true,
    isRadiologicalConvention: true,
    isSliceMM: true,
    isOrientationTextVisible: !isFlat,
    multiplanarShowRender: niivue.SHOW_RENDER.NEVER,
    crosshairColor: [1, 1, 1, 1],
    crosshairWidth: CROSSHAIR_WIDTH,
    crosshairWidthUnit: "percent",
    fontColor: [0.8, 0.8, 0.8, 1],
    dragAndDropEnabled: false,
    logLevel: "error",
  });
  await pane.viewer.attachToCanvas(canvas, false);
  pane.viewer.addVolume(await volume(behind.bytes, behind.affine));
  pane.viewer.addVolume(pane.errors);
  canvas.addEventListener("keydown", (event) => {
    if (STEPS[event.key]) {
      event.preventDefault();
      pane.viewer.moveCrosshairInVox(...STEPS[event.key]);
    }
  });
  const [agreed, falsePositives, misses] = pane.counts.map((count) => count.toLocaleString("en"));
  pane.section.querySelector("[data-counts]").textContent =
    `Voxels: ${agreed} agree, ${falsePositives} are false positives and ${misses} are missed.`;
}

const crosshair = ({ viewer }) => [...viewer.frac2mm(viewer.scene.crosshairPos, 0, true)].slice(0, 3);

function valueAt(image, mm) {
  const voxel = [...image.mm2vox(mm)];
  return AXES.every((axis) => voxel[axis] >= 0 && voxel[axis] < image.dimsRAS[axis + 1]) ? image.getValue(...voxel) : 0;
}

// Says what lies under the crosshair, by the volumes as they are drawn.
function describe(pane, hasScan) {
  const { affine, shape, axial_axis: axial } = pane.geometry;
  const mm = crosshair(pane);
  const voxel = toVoxel(affine, mm).map((index) => index + 1);
  const intensity = hasScan ? `, scan value ${Number(valueAt(pane.viewer.volumes[0], mm).toPrecision(6))}` : "";
  pane.section.querySelector("[data-location]").textContent =
    `Voxel ${voxel.join(", ")}: ${OUTCOMES[valueAt(pane.errors, mm)]}${intensity}`;
  controls.slice.value = voxel[axial];
  document.getElementById("viewer-slice").value = `${voxel[axial]} of ${shape[axial]}`;
}

function setContrast({ viewer }) {
  const [scan] = viewer.volumes;
  const { value } = controls.contrast;
  const ranges = { automatic: [scan.robust_min, scan.robust_max], full: [scan.global_min, scan.global_max] };
  [scan.cal_min, scan.cal_max] = ranges[value] ?? value.split(" ").map(Number);
  viewer.updateGLVolume();
}

async function show() {
  const [panes, scanBytes] = await Promise.all([
    Promise.all([...root.querySelectorAll("[data-errors]")].map(fetchErrors)),
    root.dataset.scan && fetchWhenReady(root.dataset.scan).then((answer) => answer.arrayBuffer()),
  ]);
  const { affine, shape, axial_axis: axial, worst, scans } = panes[0].geometry;
  const scanAffine = scanBytes && scans[root.dataset.scanName];
  const behind = scanAffine ? { bytes: scanBytes, affine: scanAffine, low: [0, 0, 0], shape } : blank(panes);
  const isFlat = shape[axial] === 1;
  for (const pane of panes) {
    await attach(pane, behind, isFlat);
  }
  Object.assign(controls.slice, { min: behind.low[axial] + 1, max: behind.low[axial] + behind.shape[axial] });
  if (isFlat) {
    controls.view.value = "AXIAL";
    controls.view.closest("label").hidden = controls.slice.closest("label").hidden = true;
  }

  function moveTo(mm) {
    for (const pane of panes) {
      pane.viewer.scene.crosshairPos = pane.viewer.mm2frac(mm, 0, true);
      pane.viewer.drawScene();
      describe(pane, Boolean(scanAffine));
    }
  }
  const settings = {
    view: ({ viewer }) => viewer.setSliceType(niivue.SLICE_TYPE[controls.view.value]),
    overlay: ({ viewer }) => viewer.setOpacity(1, scanAffine ? 0.6 * controls.overlay.checked : 1),
    contrast: setContrast,
    // What lies under the crosshair stays in its place.
    zoom: (pane) => {
      const zoom = controls.zoom.valueAsNumber;
      pane.viewer.opts.crosshairWidth = CROSSHAIR_WIDTH / zoom;
      pane.viewer.setPan2Dxyzmm([...crosshair(pane).map((mm) => mm * (1 - zoom)), zoom]);
    },
  };
  form.addEventListener("input", ({ target }) => {
    if (target === controls.slice) {
      moveTo(toMm(affine, toVoxel(affine, crosshair(panes[0])).with(axial, target.valueAsNumber - 1)));
    } else {
      panes.forEach(settings[target.name]);
    }
  });
  for (const pane of panes) {
    settings.view(pane);
    settings.overlay(pane);
    pane.viewer.onLocationChange = () => moveTo(crosshair(pane));
  }
  moveTo(toMm(affine, worst));
  form.hidden = false;
  if (scanBytes && !scanAffine) {
    throw new Error("This case's scan lies on another grid than its mask, so it is not shown.");
  }
  message.hidden = true;
}

show().catch((error) => {
  message.textContent = error.message;
  message.className = "notice error";
}).finally(() => {
  root.dataset.drawn = "true";
});
