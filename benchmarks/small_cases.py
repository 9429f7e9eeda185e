"""Sets of cases so small that only what each one costs in Python is left to time."""

from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image

from benchmarks.datasets import SIDES, Pair, built

PICTURE_SIDE = 256


def tiny_volumes(count: int, seed: int) -> Pair:
    """8×8×8 voxels with BraTS's labels. No two headers are equal, so none is parsed only once."""

    def build(folder: Path) -> None:
        rng = np.random.default_rng(seed)
        for side, dtype in zip(SIDES, (np.int16, np.uint8), strict=True):
            (folder / side).mkdir()
            for number in range(count):
                mask, affine = np.zeros((8, 8, 8), dtype), np.diag([1.0, 1, 2, 1])
                for depth, label in enumerate((1, 2, 4)):
                    mask[1 : rng.integers(5, 8), 2:6, 2 * depth : 2 * depth + 2] = label
                affine[:2, 3] = number, seed
                nib.Nifti1Image(mask, affine).to_filename(folder / side / f"c{number:05}.nii.gz")

    folder = built(f"tiny-{count}-{seed}", build)
    return folder / SIDES[0], folder / SIDES[1]


def discs(count: int) -> Pair:
    """PNG files, named as in ISIC, each with a disc of its own size and place."""

    def build(folder: Path) -> None:
        rng = np.random.default_rng(0)
        distances = np.hypot(*np.mgrid[:PICTURE_SIDE, :PICTURE_SIDE] - PICTURE_SIDE / 2)
        for side in SIDES:
            (folder / side).mkdir()
            for number in range(count):
                disc = np.roll(distances < rng.uniform(40, 100), rng.integers(-20, 20, 2), (0, 1))
                Image.fromarray(np.uint8(disc) * 255).save(folder / side / f"ISIC_{number:07}.png")

    folder = built(f"discs-{count}", build)
    return folder / SIDES[0], folder / SIDES[1]
