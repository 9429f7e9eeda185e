"""Small archives that claim or hold far too much."""

import gzip
import io
import zipfile

import nibabel as nib
import numpy as np

BLOCK = 2**26


def nifti_header(shape, affine=None):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(np.uint8)
    header.set_data_offset(352)
    header.set_sform(np.eye(4) if affine is None else affine, "scanner")
    return header.binaryblock + bytes(4)


def zipped(files, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def endless(start, size=20 * 10**9):
    """A gzip stream of `start`, and then `size` zeros."""
    return gzip.compress(start) + gzip.compress(bytes(BLOCK)) * -(-size // BLOCK)


def inflating_member(case, shape, affine=None):
    """A zip whose one volume has the right header, and inflates to 20 GB."""
    return zipped({f"{case}.nii.gz": endless(nifti_header(shape, affine))}, zipfile.ZIP_DEFLATED)


def giant_header(case):
    """A zip whose one volume claims 30,000³ voxels."""
    return zipped({f"{case}.nii.gz": gzip.compress(nifti_header((30_000,) * 3) + bytes(2**20))})


def many_members(count=200_000):
    return zipped(dict.fromkeys((f"{number}.nii" for number in range(count)), b""))
