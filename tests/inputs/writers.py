"""Files as other programs write them."""

import io
import struct
import tarfile
import zlib

import inflate64
import numpy as np
import SimpleITK

LPS = np.diag([-1, -1, 1, 1])


def itk_image(array, affine):
    """`array` is (i, j, k), or has channels last."""
    image = SimpleITK.GetImageFromArray(np.swapaxes(array, 0, 2).copy(), isVector=array.ndim == 4)
    lps = LPS @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(lps[:3, 3].tolist())
    image.SetDirection((lps[:3, :3] / spacing).ravel().tolist())
    return image


def write_itk(path, array, affine, compress=True, fields=None):
    image = itk_image(array, affine)
    for key, value in (fields or {}).items():
        image.SetMetaData(key, str(value))
    SimpleITK.WriteImage(image, path, compress)
    return path


def nrrd(array, affine, channel_axis=None, newline="\n"):
    """As pynrrd may write it, and ITK never does: in RAS, with any byte order and channel axis."""
    directions = ["({},{},{})".format(*axis) for axis in affine[:3, :3].T]
    kinds = ["domain"] * 3
    if channel_axis is not None:
        array = np.moveaxis(array, -1, channel_axis)
        directions.insert(channel_axis, "none")
        kinds.insert(channel_axis, "list")
    fields = {
        "type": {"i2": "short", "u1": "uchar"}[array.dtype.str[1:]],
        "dimension": array.ndim,
        "space": "right-anterior-superior",
        "sizes": " ".join(map(str, array.shape)),
        "space directions": " ".join(directions),
        "kinds": " ".join(kinds),
        "endian": "big" if array.dtype.str[0] == ">" else "little",
        "encoding": "raw",
        "space origin": "({},{},{})".format(*affine[:3, 3]),
    }
    lines = ["NRRD0005", "# endian: big", *(f"{key}: {value}" for key, value in fields.items())]
    return newline.join([*lines, "", ""]).encode() + array.tobytes("F")


def write_slicer(path, array, affine, segments):
    """`segments` is [(name, layer, value)]."""
    fields = {
        f"Segment{number}_{key}": value
        for number, segment in enumerate(segments)
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=True)
    }
    return write_itk(path, array, affine, fields=fields)


def tarred(files, mode="w", **options):
    """A file's content is bytes, or the name that a link points to."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, **options) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def raw_zip(files, pack, method, flags=0):
    """A zip that `zipfile` would not write."""
    members, index = bytearray(), bytearray()
    for name, content in files.items():
        packed = pack(content)
        sizes = len(packed), len(content), len(name), 0
        common = struct.pack("<HHHHHIIIHH", 21, flags, method, 0, 33, zlib.crc32(content), *sizes)
        index += b"PK\x01\x02\x14\x00" + common + struct.pack("<10xI", len(members)) + name.encode()
        members += b"PK\x03\x04" + common + name.encode() + packed
    end = struct.pack("<4s4xHHIIH", b"PK\x05\x06", *[len(files)] * 2, len(index), len(members), 0)
    return bytes(members + index + end)


def deflate64_zip(files):
    def pack(content):
        deflater = inflate64.Deflater()
        return deflater.deflate(content) + deflater.flush()

    return raw_zip(files, pack, 9)


def npy(array, **options):
    buffer = io.BytesIO()
    np.save(buffer, array, **options)
    return buffer.getvalue()


def one_hot(mask, dtype=np.float32):
    return (mask[..., None] == [0, 1, 2, 4]).astype(dtype)


def regions(mask, order=("WT", "TC", "ET")):
    labels = {"WT": [1, 2, 4], "TC": [1, 4], "ET": [4]}
    return np.stack([np.isin(mask, labels[name]) for name in order], axis=-1)
