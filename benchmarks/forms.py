"""Each accepted form of a BraTS prediction: how to write it, and its usual library's reading."""

import struct
import tarfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import inflate64
import nibabel as nib
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pydicom
import SimpleITK

from benchmarks.datasets import on_voxels, voxels
from benchmarks.servers import files_in
from tests.hostile import zipped
from tests.inputs import dicom, writers

Image = nib.Nifti1Image
# Given a path without an ending.
Writer = Callable[[Path, Image], object]


class Form(NamedTuple):
    write: Writer
    decode: Callable[[Path], object]
    declared: dict[str, str] = {}  # noqa: RUF012
    pack: Callable[[dict[str, bytes]], bytes] | None = None

    def packed(self, folder: Path, archive: Path) -> Path:
        """What a user gives: the folder of written files, or their archive."""
        if not self.pack:
            return folder
        archive.write_bytes(self.pack(files_in(folder)))
        return archive


def softmax(mask: np.ndarray) -> np.ndarray:
    return writers.one_hot(mask) * np.float32(0.96) + np.float32(0.01)


def layers(mask: np.ndarray) -> np.ndarray:
    return np.uint8(writers.regions(mask))


def nifti(ending: str, change: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Writer:
    return lambda to, image: nib.save(on_voxels(change)(image), f"{to}{ending}")


def itk(ending: str, compress: bool) -> Writer:
    return lambda to, image: writers.write_itk(
        f"{to}{ending}", voxels(image), image.affine, compress
    )


def nnunet(dtype: str) -> Writer:
    return lambda to, image: np.savez_compressed(
        to, probabilities=softmax(voxels(image)).T.astype(dtype, order="C")
    )


def write_flipped(to: Path, image: Image) -> None:
    nib.save(nib.as_closest_canonical(image), f"{to}.nii.gz")


def write_slicer(to: Path, image: Image) -> None:
    segments = [("WT", 0, 1), ("TC", 1, 1), ("ET", 2, 1)]
    writers.write_slicer(f"{to}.seg.nrrd", layers(voxels(image)), image.affine, segments)


def write_mgz(to: Path, image: Image) -> None:
    nib.save(nib.MGHImage(np.uint8(voxels(image)), image.affine), f"{to}.mgz")


def write_dicom(kind: Callable[..., bytes]) -> Writer:
    def write(to: Path, image: Image) -> None:
        masks = {name: voxels(image) == n for name, n in (("NCR", 1), ("ED", 2), ("ET", 4))}
        Path(f"{to}.dcm").write_bytes(kind(masks, image.affine))

    return write


def with_pydicom(path: Path) -> object:
    """Every value, which pydicom parses only when asked, and the pixels. It fills no contours."""
    dataset = pydicom.dcmread(path)
    return list(dataset.iterall()), "PixelData" in dataset and dataset.pixel_array


def with_pillow(path: Path) -> object:
    with PIL.Image.open(path) as stack:
        return [np.asarray(page) for page in PIL.ImageSequence.Iterator(stack)]


def with_nibabel(path: Path) -> object:
    return voxels(nib.load(path, mmap=False))


def with_itk(path: Path) -> object:
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))


def with_numpy(path: Path) -> object:
    return [*np.load(path).values()] if path.suffix == ".npz" else np.load(path)


def with_zipfile(path: Path) -> object:
    with zipfile.ZipFile(path) as archive:
        return archive.read(archive.namelist()[0])


def with_tarfile(path: Path) -> object:
    with tarfile.open(path) as archive:
        return archive.extractfile(archive.next()).read()


def with_inflate64(path: Path) -> object:
    content = path.read_bytes()
    (name_bytes,) = struct.unpack_from("<H", content, 26)
    return inflate64.Inflater().inflate(content[30 + name_bytes :])


deflated_zip = partial(zipped, compression=zipfile.ZIP_DEFLATED)
gzipped_tar = partial(writers.tarred, mode="w:gz")
FORMS = {
    "`.nii`": Form(nifti(".nii"), with_nibabel),
    "`.hdr` with `.img`": Form(nifti(".hdr"), with_nibabel),
    "`.nii.gz` of float32 labels": Form(nifti(".nii.gz", np.float32), with_nibabel),
    "`.nii.gz` of float64 labels": Form(nifti(".nii.gz", np.float64), with_nibabel),
    "`.nii.gz` with flipped axes": Form(write_flipped, with_nibabel),
    "`.nrrd`, raw": Form(itk(".nrrd", False), with_itk),
    "`.nrrd`, compressed": Form(itk(".nrrd", True), with_itk),
    "`.mha`, raw": Form(itk(".mha", False), with_itk),
    "`.mha`, compressed": Form(itk(".mha", True), with_itk),
    "`.seg.nrrd`, three layers": Form(write_slicer, with_itk),
    "`.mhd` with `.zraw`": Form(itk(".mhd", True), with_itk),
    "`.nhdr` with `.raw.gz`": Form(itk(".nhdr", True), with_itk),
    "`.mgz`": Form(write_mgz, with_nibabel),
    "`.tif`, a stack": Form(itk(".tif", True), with_pillow, {"layout": "jik"}),
    "DICOM-SEG": Form(write_dicom(dicom.seg), with_pydicom),
    "RTSTRUCT": Form(write_dicom(dicom.rtstruct), with_pydicom),
    "`.npy`": Form(lambda to, image: np.save(to, voxels(image).copy("C")), with_numpy),
    "`.npz`": Form(lambda to, image: np.savez_compressed(to, voxels(image).copy("C")), with_numpy),
    "`.nii.gz` of region channels": Form(
        nifti(".nii.gz", layers), with_nibabel, {"channels": "WT,TC,ET"}
    ),
    "`.nii.gz` of a softmax": Form(nifti(".nii.gz", softmax), with_nibabel),
    "nnU-Net's `.npz`, float32": Form(nnunet("f4"), with_numpy, {"layout": "ckji"}),
    "nnU-Net's `.npz`, float16": Form(nnunet("f2"), with_numpy, {"layout": "ckji"}),
    "zip of `.nii.gz`": Form(nifti(".nii.gz"), with_zipfile, pack=zipped),
    "zip of `.nii`": Form(nifti(".nii"), with_zipfile, pack=deflated_zip),
    "Deflate64 zip of `.nii`": Form(nifti(".nii"), with_inflate64, pack=writers.deflate64_zip),
    "tar of `.nii.gz`": Form(nifti(".nii.gz"), with_tarfile, pack=writers.tarred),
    "tar.gz of `.nii`": Form(nifti(".nii"), with_tarfile, pack=gzipped_tar),
    "tar.bz2 of `.nii`": Form(
        nifti(".nii"), with_tarfile, pack=partial(writers.tarred, mode="w:bz2")
    ),
    "tar.xz of `.nii`": Form(
        nifti(".nii"), with_tarfile, pack=partial(writers.tarred, mode="w:xz")
    ),
}
