"""Synthetic hearts: masks of two ventricles and a wall, their scans, and faulty predictions."""

import gzip
import zipfile
from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, map_coordinates

Mask = NDArray[np.uint8]

SHAPE = (96, 96, 8)
AFFINE = np.diag([-1.5, 1.5, 10.0, 1.0])
PATIENTS = 20
RIGHT_VENTRICLE, WALL, LEFT_VENTRICLE = 1, 2, 3


def reference_masks() -> dict[str, Mask]:
    """Two frames of each patient: the heart at its fullest, and squeezed."""
    random = np.random.default_rng(0)
    masks = {}
    for patient in range(1, PATIENTS + 1):
        centre, radius = random.uniform(46, 56, 2), random.uniform(13, 20)
        for frame, squeeze in ((1, 1.0), (12, random.uniform(0.6, 0.85))):
            heart = _heart(centre, radius * squeeze, wall=4.5 / squeeze)
            masks[f"patient{patient:03}_frame{frame:02}"] = _warp(heart, 1.0, random)
    return masks


def _heart(centre: NDArray[np.float64], radius: float, wall: float) -> Mask:
    x, y, z = np.indices(SHAPE)
    narrowing = np.sqrt(1 - (z / SHAPE[2]) ** 2)
    x, y = (x - centre[0]) / narrowing, (y - centre[1]) / narrowing
    mask = np.zeros(SHAPE, np.uint8)
    mask[np.hypot(x + 1.2 * radius, y / 1.3) < 1.1 * radius] = RIGHT_VENTRICLE
    mask[np.hypot(x, y) < radius + wall] = WALL
    mask[np.hypot(x, y) < radius] = LEFT_VENTRICLE
    return mask


def _warp(mask: Mask, voxels: float, random: np.random.Generator) -> Mask:
    """Move each point within its slice, smoothly, by about so many voxels."""
    points = np.indices(SHAPE, dtype=np.float32)
    for axis in (0, 1):
        shift = gaussian_filter(random.standard_normal(SHAPE, np.float32), (5, 5, 0), truncate=2)
        points[axis] += shift * (voxels / shift.std())
    return map_coordinates(mask, points, order=0).astype(np.uint8)


def predicted_masks(reference: dict[str, Mask], error: float, seed: int) -> dict[str, Mask]:
    """A model whose contours are off by about `error` voxels, and by more on some cases."""
    random = np.random.default_rng(seed)
    return {
        case: _warp(mask, error * random.lognormal(sigma=0.3), random)
        for case, mask in reference.items()
    }


def scans(reference: dict[str, Mask]) -> dict[str, NDArray[np.uint8]]:
    """Like cine MRI: bright blood and a dark wall, between the lungs of a chest."""
    random = np.random.default_rng(0)
    x, y, _ = np.indices(SHAPE) - np.reshape(SHAPE, (3, 1, 1, 1)) / 2
    outwards = np.hypot(x / 47, y / 42)
    is_lung = np.hypot((np.abs(x) - 27) / 14, (y + 6) / 24) < 1
    chest = np.select([outwards > 1, outwards > 0.92, is_lung], [0, 150, 15], 90)
    by_label = np.array([0, 185, 50, 205])
    return {
        case: np.hypot(
            gaussian_filter(np.where(mask, by_label[mask], chest).astype(np.float32), (1, 1, 0)),
            random.normal(0, 12, SHAPE),
        ).astype(np.uint8)
        for case, mask in reference.items()
    }


def write_archive(path: Path, masks: dict[str, Mask]) -> Path:
    with zipfile.ZipFile(path, "w") as archive:
        for case, mask in masks.items():
            image = nibabel.Nifti1Image(mask, AFFINE)
            archive.writestr(f"{case}.nii.gz", gzip.compress(image.to_bytes(), compresslevel=1))
    return path
