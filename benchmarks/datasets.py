"""The benchmarks' inputs: real masks, and larger sets made from them, which are kept for reuse."""

import gzip
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
from isal import igzip
from scipy import ndimage

from segboard.io.layouts import has_mask_ending, mask_ending, mask_ids
from segboard.io.matching import Matcher
from segboard.io.names import stem

CACHE = Path(
    os.environ.get("SEGBOARD_BENCHMARK_CACHE", tempfile.gettempdir()), "segboard-benchmark-sets"
)
SIDES = ("reference", "predictions")

Pair = tuple[Path, Path]
Change = Callable[[nib.Nifti1Image], nib.Nifti1Image]


class Source(NamedTuple):
    reference: str
    predictions: str
    dice_protocol: str  # to be used without its crop
    surface_protocol: str
    usual_size: int


SOURCES = {
    "KiTS": Source("kits/reference", "kits/kits19", "iac-kits", "kits23", 98),
    "BraTS": Source("brats2018/reference", "brats2018/model", "iac-brats", "brats2020", 250),
    "AMOS": Source("amos/reference", "amos/warped", "iac-amos", "amos22", 72),
    "ACDC": Source("cardiac/reference", "cardiac/labels", "iac-acdc", "acdc", 60),
}


def data() -> Path:
    return Path(os.environ["SEGBOARD_REFERENCE_DATA"])


def real_pairs(name: str) -> list[Pair]:
    """Each (reference, prediction) of a source, in its protocols' labels."""
    source = SOURCES[name]
    files = sorted(map(str, (data() / source.reference).rglob("*.nii.gz")))
    masks = [file for file in files if has_mask_ending(file, mask_ending())] or files
    references = {case: Path(file) for file, case in mask_ids(masks).items()}
    matcher = Matcher(references)
    folder = data() / source.predictions
    if name == "BraTS":
        folder = remade("BraTS-model-in-1-2-4", folder, _with_4_for_3)
    paths = sorted(folder.glob("*.nii.gz"))
    return [(references[matcher.case_of(path.name) or ""], path) for path in paths]


def _with_4_for_3(path: Path, image: nib.Nifti1Image) -> None:
    labels = np.array([0, 1, 2, 4], np.uint8)[voxels(image)]
    nib.Nifti1Image(labels, None, image.header).to_filename(f"{path}.nii.gz")


def built(name: str, build: Callable[[Path], object]) -> Path:
    """A folder that `build` fills the first time it is asked for."""
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=CACHE))
        build(draft)
        draft.rename(folder)
    return folder


def large_set(name: str, count: int | None = None, *, quick: bool = False) -> Pair:
    return moved_set(
        name, partial(real_pairs, name), count or SOURCES[name].usual_size, quick=quick
    )


def moved_set(name: str, pairs: Callable[[], list[Pair]], count: int, *, quick: bool) -> Pair:
    """Folders of references and of predictions, with files named alike, of which no two are equal.

    Each case is one of the pairs, moved by a few voxels, in its files' own types and compression
    levels. With `quick`, ISA-L compresses them instead, which makes thousands of files in a minute.
    """
    form = "patient{1:04}_frame{2:02}" if name == "ACDC" else "case_{0:05}"
    cases = [form.format(number, number // 2, number % 2 + 1) for number in range(count)]

    def build(folder: Path) -> None:
        sources = pairs()
        for first, pair in enumerate(sources):
            numbers = range(first, count, len(sources))
            steps = range(len(numbers))
            for side, path in zip(SIDES, pair, strict=True):
                (folder / side).mkdir(exist_ok=True)
                for number, content in zip(numbers, _moved(path, steps, quick), strict=True):
                    (folder / side / f"{cases[number]}.nii.gz").write_bytes(content)

    folder = built(f"{name}-{count}{'-quick' * quick}", build)
    return folder / SIDES[0], folder / SIDES[1]


def tenfold(name: str) -> Pair:
    return large_set(name, 10 * SOURCES[name].usual_size, quick=True)


def changed_tenfold(name: str, variant: str, reference: Change, prediction: Change) -> Pair:
    """As `tenfold`, from the real pairs after a change to each side."""

    def build(folder: Path) -> None:
        for number, pair in enumerate(real_pairs(name)):
            for side, change, path in zip(SIDES, (reference, prediction), pair, strict=True):
                change(nib.load(path)).to_filename(folder / f"{side}-{number}.nii.gz")

    def pairs() -> list[Pair]:
        folder = built(f"{name}-{variant}", build)
        return list(zip(*(sorted(folder.glob(f"{side}-*")) for side in SIDES), strict=True))

    return moved_set(f"{name}-{variant}", pairs, 10 * SOURCES[name].usual_size, quick=True)


def voxels(image: nib.Nifti1Image) -> np.ndarray:
    return np.asanyarray(image.dataobj)


def on_voxels(change: Callable[[np.ndarray], np.ndarray]) -> Change:
    return lambda image: nib.Nifti1Image(change(voxels(image)), image.affine)


def remade(name: str, source: Path, write: Callable[[Path, nib.Nifti1Image], object]) -> Path:
    """Each file of a folder in another form. `write` gets the new path, without an ending."""

    def build(folder: Path) -> None:
        for path in sorted(source.iterdir()):
            write(folder / stem(path.name), nib.load(path))

    return built(name, build)


def first_cases(folder: Path, count: int) -> Path:
    files = sorted(folder.iterdir())
    cases = set(sorted({stem(path.name) for path in files})[:count])
    if all(stem(path.name) in cases for path in files):
        return folder

    def build(part: Path) -> None:
        for path in files:
            if stem(path.name) in cases:
                (part / path.name).hardlink_to(path)

    return built("-".join([*folder.relative_to(CACHE).parts, "first", str(count)]), build)


def three_sizes(*folders: Path) -> dict[int, list[Path]]:
    """Of folders with ten times the usual cases: their first case, their first tenth, and all."""
    most = len(list(folders[0].iterdir()))
    return {count: [first_cases(f, count) for f in folders] for count in (1, most // 10, most)}


def _moved(source: Path, steps: range, quick: bool) -> Iterator[bytes]:
    """The file, moved along its second axis and, after every 50 steps, along its third."""
    packed, stored = source.read_bytes(), nib.load(source).dataobj
    content = memoryview(igzip.decompress(packed))
    header, voxels = content[: stored.offset], content[stored.offset :]
    # Level 1 leaves masks several times larger than the default does, and headers do not say which.
    level = 1 if quick or len(packed) > 0.7 * len(gzip.compress(content, 1)) else 6
    for step in steps:
        rows = step % 50 - 25 + step // 50 * stored.shape[1]
        cut = rows * stored.shape[0] * stored.dtype.itemsize
        moved = b"".join([header, voxels[cut:], voxels[:cut]])
        yield igzip.compress(moved, 1) if quick else gzip.compress(moved, level)


def brats_softmax() -> Pair:
    """A BraTS mask, and the float32 softmax of its blurred one-hot logits plus Gaussian noise."""
    reference = real_pairs("BraTS")[0][0]

    def build(folder: Path) -> None:
        image = nib.load(reference)
        one_hot = np.float32(voxels(image)[..., None] == [0, 1, 2, 4])
        logits = 8 * ndimage.gaussian_filter(one_hot, (1, 1, 1, 0))
        logits += np.random.default_rng(0).normal(0, 0.5, logits.shape)
        softmax = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
        nib.Nifti1Image(softmax, image.affine).to_filename(folder / "softmax.nii.gz")

    return reference, built("softmax", build) / "softmax.nii.gz"
