"""Open a file of any accepted format as a `Volume`."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from segboard.io import names
from segboard.io.archives.contents import VolumeFile
from segboard.io.archives.member import Member, spool, too_large
from segboard.io.formats.metaimage import read_metaimage
from segboard.io.formats.nifti import read_nifti
from segboard.io.formats.numpy_files import npz_array, read_npy
from segboard.io.formats.segments import as_labels
from segboard.io.limits import Limits
from segboard.io.streams import Stream, attributed_to, inflated
from segboard.io.volume import Volume
from segboard.masks.grid import shape_text
from segboard.problems import Refused
from segboard.protocols import Protocol


@contextmanager
def open_volume(
    file: VolumeFile, limits: Limits, max_bytes: int, protocol: Protocol | None = None
) -> Iterator[Volume]:
    """Reads only the header. Problems raised while it is open are blamed on the file.

    `protocol` gives the names of a Slicer file's segments their meaning.
    """
    with attributed_to(file.name), ExitStack() as cleanup:
        volume, fields = _read_header(file, limits, max_bytes, cleanup)
        if math.prod(volume.shape) * volume.dtype.itemsize > max_bytes:
            message = (
                f"has the shape {shape_text(volume.shape)}, far more than a volume of this case "
                "can need. Send one volume a file, on the reference's grid."
            )
            raise Refused.because("wrong_shape", message)
        yield as_labels(volume, fields, protocol) if protocol else volume


def _read_header(
    file: VolumeFile, limits: Limits, max_bytes: int, cleanup: ExitStack
) -> tuple[Volume, dict[str, str]]:
    def opened(member: Member) -> Stream:
        if member.size > max_bytes:
            raise too_large(file.name, max_bytes)
        return cleanup.enter_context(member.open())

    stream, size, suffix = opened(file.member), file.member.size, names.suffix(file.name)
    if suffix == ".nii":
        return read_nifti(inflated(stream, size), None, limits), {}
    if suffix in (".hdr", ".img"):
        if file.voxels is None:
            message = "is half of a pair. Send both the .hdr and the .img, or one .nii.gz."
            raise Refused.because("incomplete_pair", message)
        voxels = inflated(opened(file.voxels), file.voxels.size)
        return read_nifti(inflated(stream, size), voxels, limits), {}
    if suffix == ".npy":
        return read_npy(stream, limits), {}
    if suffix == ".npz":
        if not stream.seekable():
            copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            spool(stream, size, copy, limits)
            stream.read(1)  # at its end, a zip member's CRC is checked
            stream = copy
        array, convention = npz_array(stream, limits)
        return replace(read_npy(opened(array), limits), convention=convention), {}
    if suffix in (".mha", ".mhd"):
        return read_metaimage(stream, size, limits), {}
    from segboard.io.formats.nrrd import read_nrrd  # slow to load, and seldom needed

    return read_nrrd(stream, size, limits)
