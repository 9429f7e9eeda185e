"""The benchmarks' inputs: real masks, and larger sets made from them, which are kept for reuse."""

import gzip
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
from scipy import ndimage

from segboard.io.matching import Matcher, reference_ids

CACHE = Path(
    os.environ.get("SEGBOARD_BENCHMARK_CACHE", tempfile.gettempdir()), "segboard-benchmarks"
)


class Source(NamedTuple):
    reference: str
    predictions: tuple[str, ...]
    dice_protocol: str  # to be used without its crop
    surface_protocol: str
    usual_size: int


SOURCES = {
    "KiTS": Source("kits/reference", ("kits/kits19",), "iac-kits", "kits23", 98),
    "BraTS": Source(
        "brats/reference",
        tuple(f"brats/{entry}" for entry in ("hnfnetv1", "isen", "sanet0", "scan", "yixinmpl")),
        "iac-brats",
        "brats2020",
        250,
    ),
    "AMOS": Source("amos/reference", ("amos/warped",), "iac-amos", "amos22", 72),
    "ACDC": Source("cardiac/reference", ("cardiac/labels",), "iac-acdc", "acdc", 60),
}


def data() -> Path:
    return Path(os.environ["SEGBOARD_REFERENCE_DATA"])


def real_pairs(name: str) -> list[tuple[Path, Path]]:
    """Each (reference, prediction) of a source, as the files are."""
    source = SOURCES[name]
    files = sorted(map(str, (data() / source.reference).rglob("*.nii.gz")))
    references = {case: Path(file) for file, case in reference_ids(files).items()}
    matcher = Matcher(references)
    return [
        (references[matcher.case_of(path.name) or ""], path)
        for folder in source.predictions
        for path in sorted((data() / folder).glob("*.nii.gz"))
    ]


def built(name: str, build: Callable[[Path], object]) -> Path:
    """A folder that `build` fills the first time it is asked for."""
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=CACHE))
        build(draft)
        draft.rename(folder)
    return folder


def large_set(name: str, count: int | None = None) -> tuple[Path, Path]:
    """Folders of references and of predictions, with files named alike, of which no two are equal.

    Each case is a real pair, moved by a few voxels, in its files' own types and compression levels.
    """
    count = count or SOURCES[name].usual_size
    pairs = real_pairs(name)

    def build(folder: Path) -> None:
        for number in range(count):
            case = (
                f"patient{number // 2:04}_frame{number % 2 + 1:02}"
                if name == "ACDC"
                else f"case_{number:05}"
            )
            turn = number if name == "BraTS" else number // len(pairs)  # its pairs share references
            shift = (
                (0, turn % 50 - 25, turn // 50)
                if name == "KiTS"
                else (turn % 50 - 25, turn // 50, 0)
            )
            for side, path in zip(
                ("reference", "predictions"), pairs[number % len(pairs)], strict=True
            ):
                _write_moved(path, shift, folder / side / f"{case}.nii.gz")

    folder = built(f"{name}-{count}", build)
    return folder / "reference", folder / "predictions"


def _write_moved(source: Path, shift: tuple[int, int, int], destination: Path) -> None:
    image = nib.load(source)
    moved = np.roll(np.asanyarray(image.dataobj), shift, (0, 1, 2))
    is_fastest_level = source.read_bytes()[8] == 4  # a flag of the gzip header
    destination.parent.mkdir(exist_ok=True)
    content = nib.Nifti1Image(moved, None, image.header).to_bytes()
    destination.write_bytes(gzip.compress(content, 1 if is_fastest_level else 6))


def brats_softmax() -> tuple[Path, Path]:
    """A BraTS mask, and the float32 softmax of its blurred one-hot logits plus Gaussian noise."""
    reference = real_pairs("BraTS")[0][0]

    def build(folder: Path) -> None:
        image = nib.load(reference)
        one_hot = np.float32(np.asanyarray(image.dataobj)[..., None] == [0, 1, 2, 4])
        logits = 8 * ndimage.gaussian_filter(one_hot, (1, 1, 1, 0))
        logits += np.random.default_rng(0).normal(0, 0.5, logits.shape)
        softmax = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
        nib.Nifti1Image(softmax, image.affine).to_filename(folder / "Brain_001.nii.gz")

    return reference, built("softmax", build) / "Brain_001.nii.gz"
