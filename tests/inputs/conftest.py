from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import segboard
from segboard.io import streams
from tests import plain

AFFINE = np.array([[-0.8, 0, 0, 30], [0, -0.9, 0, 41], [0, 0, 2.5, -12], [0, 0, 0, 1]])


@dataclass
class Brain:
    """One case with its reference on disk, and an empty folder for a prediction of it."""

    reference: Path
    folder: Path
    mask: np.ndarray
    affine: np.ndarray

    def score(self, source=None, protocol="brats2020", **options):
        return segboard.score(self.reference, source or self.folder, protocol, **options)

    def problems(self, source=None, **options):
        with pytest.raises(segboard.Refused) as refusal:
            self.score(source, **options)
        return refusal.value.problems

    def save(self, array=None, name="Brain_001.nii.gz", affine=None):
        array = self.mask if array is None else array
        return plain.save(self.folder / name, array, self.affine if affine is None else affine)

    def nifti(self):
        return nib.Nifti1Image(self.mask, self.affine).to_bytes()

    def write(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name


def _brain(tmp_path, truth, mask, affine):
    plain.save(tmp_path / "reference/Brain_001_seg.nii.gz", truth, affine)
    (tmp_path / "upload").mkdir()
    return Brain(tmp_path / "reference", tmp_path / "upload", mask, affine)


@pytest.fixture
def brain(tmp_path):
    mask = plain.boxes(np.random.default_rng(3), (20, 17, 9), [1, 2, 4], 12)
    assert set(np.unique(mask)) == {0, 1, 2, 4}
    return _brain(tmp_path, np.roll(mask, 1, axis=1), mask, AFFINE)


@pytest.fixture(params=["small files' inflater", "large files' inflater"])
def each_inflater(request, monkeypatch):
    if request.param.startswith("large"):
        monkeypatch.setattr(streams, "MAX_PACKED_MASK_BYTES", 0)


@pytest.fixture(scope="session")
def real_masks(data):
    """The tumour of a real entry and of its reference, cut out so that many forms are quick."""
    files = ("reference/Brain_002/Brain_002_seg.nii.gz", "isen/Brain_002.nii.gz")
    truth, mask = (nib.load(data / "brats" / file) for file in files)
    points = np.argwhere(np.asanyarray(truth.dataobj))
    box = tuple(map(slice, points.min(0) - 2, points.max(0) + 5))
    truth, mask = truth.slicer[box], mask.slicer[box]
    return np.asanyarray(truth.dataobj), np.asanyarray(mask.dataobj), truth.affine


@pytest.fixture
def real_brain(tmp_path, real_masks):
    return _brain(tmp_path, *real_masks)
