"""`segboard prepare`: scans and labels as the cropped, normalized slices that a model takes."""

import math
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.io.case_lists import Cases, case_ids
from segboard.io.contents import Source
from segboard.io.placement import padded_window, place, slices_orientation
from segboard.io.scans import ScanSet
from segboard.io.volume import Volume
from segboard.masks.grid import Grid
from segboard.problems import Refused
from segboard.protocols import Protocol, ProtocolSource, load_protocol
from segboard.protocols.model import Crop, ModelInputs
from segboard.scoring.parallel import Progress, for_each_case
from segboard.scoring.reference import Reference, grid_of
from segboard.scoring.reference_set import ReferenceSet

AIR_BELOW = -500  # HU; no MRI has such values


def prepare(
    images: Source,
    output: str | Path,
    protocol: ProtocolSource,
    *,
    labels: Source | None = None,
    cases: Cases = None,
    reference_pattern: str | None = None,
    crop: Crop = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> list[Path]:
    """Write one `.npz` a case into `output`, or nothing at all, and return their paths.

    Each has `images`, (slices, modalities, H, W), and given labels one-hot `masks`, (slices,
    classes, H, W). `labels` are the reference masks. The other arguments are those of `score`.

    >>> [first, *_] = segboard.prepare("scans", "inputs", "iac-acdc", labels="references", crop=16)
    >>> first.name, np.load(first)["masks"].shape
    ('case_1.npz', (20, 4, 16, 16))
    """
    chosen = load_protocol(protocol).adjusted(crop).with_masks(reference_pattern)
    wanted, folder = case_ids(cases), Path(output)
    with ExitStack() as cleanup:
        references: dict[str, Reference] = {}
        if labels is not None:
            masks = cleanup.enter_context(ReferenceSet(labels, chosen, wanted))
            chosen = masks.find_labels(jobs)
            threads = jobs or masks.useful_threads
            references, problems = for_each_case(masks.read, masks.files, threads)
            if problems := problems + (masks.crop_problems if crop is None else []):
                raise Refused(problems)
        scans = cleanup.enter_context(
            ScanSet(images, chosen.prepare.modalities, list(references) or wanted, chosen)
        )
        draft = Path(cleanup.enter_context(_draft_folder(folder)))

        def write(case: str) -> Path:
            arrays = _arrays(scans, case, references.get(case), chosen)
            np.savez(draft / f"{case}.npz", allow_pickle=False, **arrays)
            return draft / f"{case}.npz"

        written, problems = for_each_case(write, scans.files, jobs, progress)
        if problems:
            raise Refused(problems)
        return [path.replace(folder / path.name) for path in written.values()]


def _draft_folder(folder: Path) -> TemporaryDirectory[str]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return TemporaryDirectory(dir=folder, prefix=".draft-")
    except OSError as error:
        raise Refused.unwritable(folder, error) from None


def _arrays(
    scans: ScanSet, case: str, reference: Reference | None, protocol: Protocol
) -> dict[str, NDArray[Any]]:
    grid = reference.grid if reference else None
    modalities = []
    for file in scans.files[case]:
        with scans.open(file) as volume:
            grid = grid or grid_of(volume)[0]
            scan = _on_grid(volume, grid)
        modalities.append(_normalized_window(scan, grid, protocol.crop, protocol.prepare))
    assert grid is not None
    arrays = {"images": _as_slices(modalities, grid, protocol.crop)}
    if reference:
        classes = reference.marked.to_array()
        one_hot = [(classes == index).view(np.uint8) for index in range(reference.class_count)]
        arrays["masks"] = _as_slices(one_hot, grid, protocol.crop)
    return arrays


def _on_grid(volume: Volume, grid: Grid) -> NDArray[Any]:
    placement = place(volume, grid, None)
    if placement.channels > 1:
        raise Refused.because(
            "wrong_shape", "holds several volumes. Save each in a file of its own."
        )
    values = volume.scaled(volume.read(math.prod(volume.shape)))
    if not np.isfinite([values.min(), values.max()]).all():
        raise Refused.because("not_finite", "holds NaN or infinity.")
    return placement.orientation.view(values.reshape(placement.shape, order="F"))


def _normalized_window(
    scan: NDArray[Any], grid: Grid, crop: int | None, settings: ModelInputs
) -> NDArray[np.float32]:
    """Z-scores by the whole scan's mean and deviation: of windowed CT, or MRI's non-zero voxels."""
    is_ct = settings.scan == "ct" or (settings.scan == "mixed" and scan.min() < AIR_BELOW)

    def counted(values: NDArray[Any]) -> Any:
        if is_ct:
            return values.astype(np.float64).clip(*settings.ct_window)
        return values[values != 0].astype(np.float64)

    # Slab by slab, so that no float64 copy of a large scan is ever held.
    slabs = np.moveaxis(scan, int(np.argmax(np.abs(scan.strides))), 0)
    parts = [(v.size, v.mean(), v.var()) for v in map(counted, slabs) if v.size] or [(1, 0, 0)]
    sizes, means, variances = np.transpose(parts)
    mean = np.average(means, weights=sizes)
    deviation = math.sqrt(np.average(variances + (means - mean) ** 2, weights=sizes)) or 1.0

    window = scan[grid.window(crop).slices]
    scores = window.astype(np.float64)
    if is_ct:
        scores.clip(*settings.ct_window, out=scores)
    scores -= mean
    scores /= deviation
    if not is_ct:
        scores[window == 0] = 0
    return scores.astype(np.float32)


def _as_slices(channels: list[NDArray[Any]], grid: Grid, crop: int | None) -> NDArray[Any]:
    shape, window = padded_window(grid, crop)
    orientation = slices_orientation(grid)
    depth, height, width = orientation.shape(shape)
    slices = np.zeros((depth, len(channels), height, width), channels[0].dtype)
    for index, channel in enumerate(channels):
        slices[:, index][orientation.box(window, shape).slices] = orientation.view(channel)
    return slices
