"""The file formats of volumes. A format is one row here, and one module in `formats`."""

from typing import NamedTuple


class Format(NamedTuple):
    """`module` has `read(file: OpenFile) -> Volume`, and is imported when it is first needed.

    A format whose header may name the file of its voxels has `data_file` there too.
    """

    title: str
    endings: tuple[str, ...]
    module: str
    is_compressed: bool = False  # whatever its name; an ending in .gz says so too
    is_detached: bool = False
    # Such files often lie beside masks as previews or scans, and then are no masks themselves.
    is_secondary: bool = False
    has_series: bool = False  # only some files are volumes, which its `volume_files` picks out


FORMATS = (
    Format("NIfTI", (".nii.gz", ".nii"), "nifti"),
    Format("NIfTI", (".hdr", ".hdr.gz"), "nifti", is_detached=True),
    Format("NRRD", (".nrrd", ".seg.nrrd"), "nrrd"),
    Format("NRRD", (".nhdr", ".seg.nhdr"), "nrrd", is_detached=True),
    Format("MetaImage", (".mha",), "metaimage"),
    Format("MetaImage", (".mhd",), "metaimage", is_detached=True),
    Format("MGH", (".mgz", ".mgh"), "mgh", is_compressed=True),
    Format("NumPy", (".npy",), "numpy_files"),
    Format("NumPy", (".npz",), "numpy_files", is_compressed=True),
    Format("PNG", (".png",), "pictures", is_compressed=True, is_secondary=True),
    Format("BMP", (".bmp",), "pictures", is_secondary=True),
    Format("TIFF", (".tif", ".tiff"), "pictures", is_secondary=True),
    Format("DICOM", (".dcm",), "dicom", is_secondary=True, has_series=True),
)
# The only files that a detached header may name, so that it can never name a mask.
DATA_ENDINGS = (".img", ".img.gz", ".raw", ".zraw", ".raw.gz", ".raw.bz2", ".txt", ".hex")

BY_ENDING = {ending: row for row in FORMATS for ending in row.endings}
TITLES = ", ".join(dict.fromkeys(row.title for row in FORMATS))
ENDINGS = ", ".join(BY_ENDING)
