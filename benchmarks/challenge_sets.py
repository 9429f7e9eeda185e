"""Full-size cases for the challenges' presets, laid out as each challenge lays out its files.

Brains, kidneys and organs are real masks, relabelled. Teeth, vessels and airways are synthetic.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from benchmarks.datasets import SIDES, Pair, built, data, voxels
from segboard.protocols import load_protocol

# A path below the set's folder, without its ending, and the volume to save there.
Files = Iterator[tuple[str, nib.Nifti1Image | str]]


def image(mask: np.ndarray, mm: float = 1) -> nib.Nifti1Image:
    return nib.Nifti1Image(mask, np.diag([mm, mm, mm, 1]))


def relabelled(path: Path, labels: dict[int, int]) -> nib.Nifti1Image:
    """In the file's own type. Labels that are not listed become background."""
    source, table = nib.load(path), np.zeros(256, np.uint8)
    table[list(labels)] = list(labels.values())
    return nib.Nifti1Image(table[voxels(source)].astype(source.get_data_dtype()), source.affine)


def ordinary_brains() -> list[Pair]:
    sides = (sorted((data() / "brats2018" / side).iterdir()) for side in ("reference", "model"))
    return list(zip(*sides, strict=True))


def brains(labels: tuple[int, int, int]) -> Files:
    """With new labels for the necrotic core, the edema and the enhancing tumour."""
    table = dict(zip((1, 2, 3, 4), (*labels, labels[2]), strict=True))
    for number, (reference, prediction) in enumerate(ordinary_brains()):
        yield f"reference/case{number}", relabelled(reference, table)
        yield f"predictions/case{number}", relabelled(prediction, table)


def kidneys(kidney: int, tumour: int) -> Files:
    table = {1: kidney, 2: tumour, 3: kidney}
    paths = "reference/case_00004/segmentation.nii.gz", "kits19/prediction_00004.nii.gz"
    for side, path in zip(SIDES, paths, strict=True):
        yield f"{side}/case", relabelled(data() / "kits" / path, table)


def organs() -> Files:
    amos = load_protocol("amos22").labels
    table = {amos[name]: label for name, label in load_protocol("flare22").labels.items()}
    for side, folder in zip(SIDES, ("reference", "warped"), strict=True):
        yield f"{side}/case", relabelled(data() / "amos" / folder / "amos_0013.nii.gz", table)


def raters() -> Files:
    table = {10: 1, 2: 2, 3: 2, 6: 3}
    first, warped = (
        relabelled(data() / "amos" / folder / "amos_0013.nii.gz", table)
        for folder in ("reference", "warped")
    )
    like = partial(nib.Nifti1Image, affine=first.affine)
    for rater in range(3):
        moved = np.roll(voxels(first).astype(np.uint8), rater, rater % 2)
        yield f"reference/case/annotation_{rater + 1}", like(moved)
    yield "predictions/case/images/abdominal-organ-segmentation/output", warped
    for label, organ in enumerate(("pancreas", "kidney", "liver"), 1):
        blurred = ndimage.gaussian_filter(np.float32(voxels(warped) == label), (2, 2, 0.5))
        yield f"predictions/case/images/{organ}-confidence/output", like(0.99 * blurred)


def draw_tube(mask: np.ndarray, start: np.ndarray, stop: np.ndarray, radius: float, label: int):
    """Set the voxels within `radius` of a straight line."""
    low = np.maximum(np.minimum(start, stop) - radius, 0).astype(int)
    high = np.minimum(np.maximum(start, stop) + radius + 2, mask.shape).astype(int)
    box = tuple(map(slice, low, np.maximum(low, high)))
    offsets = [axis - at for axis, at in zip(np.ogrid[box], start, strict=True)]
    line = stop - start
    along = np.clip(sum(o * d for o, d in zip(offsets, line, strict=True)) / (line @ line), 0, 1)
    squares = sum((o - along * d) ** 2 for o, d in zip(offsets, line, strict=True))
    mask[box][squares <= radius**2] = label


def teeth() -> Files:
    """Two jaws with 32 teeth, their canals, the sinuses and the pharynx."""
    rng = np.random.default_rng(0)
    for side, error in zip(SIDES, (0, 1.2), strict=True):
        mouth = np.zeros((410, 410, 274), np.uint8)

        def tube(start, stop, radius, label, mouth=mouth, error=error) -> None:
            ends = (np.array(end) + rng.normal(0, error, 3) for end in (start, stop))
            draw_tube(mouth, *ends, radius + rng.normal(0, error / 2), label)

        arch = [(205 + 130 * np.cos(a), 260 - 190 * np.sin(a)) for a in np.linspace(0, np.pi, 16)]
        for n in range(15):
            tube((*arch[n], 70), (*arch[n + 1], 70), 30, 1)
            tube((*arch[n], 205), (*arch[n + 1], 205), 22, 2)
        for n, place in enumerate(arch):
            number = 8 - n if n < 8 else n - 7
            tube((*place, 155), (*place, 200), 12, (10 if n < 8 else 20) + number)
            tube((*place, 85), (*place, 125), 12, (40 if n < 8 else 30) + number)
        for label, way in ((3, arch[:6]), (4, arch[10:])):
            for start, stop in pairwise(way):
                tube((*start, 55), (*stop, 55), 5, label)
        tube((130, 200, 235), (130, 250, 235), 33, 5)
        tube((280, 200, 235), (280, 250, 235), 33, 6)
        tube((205, 350, 30), (205, 340, 240), 28, 7)
        yield f"{side}/case", image(mouth, 0.3)


def vessels() -> Files:
    """A ring of 13 vessels with their branches, in a box of 168×122×43 within an angiogram."""
    rng, corner = np.random.default_rng(0), np.array([150, 200, 70])
    centre, angles = np.add(corner, (84, 61, 21)), np.linspace(0, 2 * np.pi, 14)
    ring = centre + np.stack([45 * np.cos(angles), 35 * np.sin(angles), 0 * angles], axis=1)
    ends = centre + (ring - centre) * 1.7
    ends[:, 2] += rng.uniform(-18, 18, len(ends))
    mask = np.zeros((480, 580, 190), np.uint8)
    for n, label in enumerate(load_protocol("topcow").labels.values()):
        draw_tube(mask, ring[n], ring[n + 1], 2 + n % 3, label)
        draw_tube(mask, ring[n], ends[n], 2 + n % 4, label)
    yield "reference/case", image(mask, 0.3)
    yield "reference/case", "ROI\nSize (Voxels): 168 122 43\nLocation (Voxels): 150 200 70\n"
    yield "predictions/case", image(np.roll(mask, (1, 1), (0, 2)), 0.3)


def airways() -> Files:
    """A tree of eight generations. The prediction lacks a fifth of the last one."""
    rng = np.random.default_rng(0)
    tree, predicted, skeleton = np.zeros((3, 512, 512, 388), np.uint8)
    branches = np.zeros(tree.shape, np.int16)
    waiting, number = [(np.array([256.0, 256, 380]), np.array([0, 0, -1.0]), 0)], 0
    while waiting:
        start, direction, generation = waiting.pop()
        stop, radius = start + direction * 110 * 0.78**generation, 12 * 0.75**generation
        number += 1
        draw_tube(tree, start, stop, radius, 1)
        draw_tube(branches, start, stop, radius, number)
        draw_tube(skeleton, start, stop, 0.7, 1)
        if generation < 7 or rng.random() < 0.8:
            draw_tube(predicted, start + rng.normal(0, 0.4, 3), stop, radius * 0.95, 1)
        aside = np.cross(direction, rng.normal(size=3))
        for sign in (1, -1) if generation < 7 else ():
            turned = direction + sign * 0.9 * aside / np.linalg.norm(aside)
            waiting.append((stop, turned / np.linalg.norm(turned), generation + 1))
    yield "reference/case", image(tree, 0.7)
    yield "reference/case_skel", image(skeleton)
    yield "reference/case_parse", image(branches)
    yield "predictions/case", image(predicted, 0.7)


def challenge_set(name: str, files: Callable[[], Files]) -> Pair:
    def build(folder: Path) -> None:
        for stem, content in files():
            (folder / stem).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                (folder / f"{stem}.txt").write_text(content)
            else:
                content.to_filename(folder / f"{stem}.nii.gz")

    folder = built(f"challenge-{name}", build)
    return folder / SIDES[0], folder / SIDES[1]
