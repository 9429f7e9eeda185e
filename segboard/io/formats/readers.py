"""Open a file of any accepted format as a `Volume`."""

import importlib
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import ModuleType

from segboard.io import names
from segboard.io.archives.member import VolumeFile, half_of_a_pair
from segboard.io.format_table import Format
from segboard.io.formats.open_file import OpenFile
from segboard.io.limits import Limits
from segboard.io.streams import attributed_to
from segboard.io.volume import Volume
from segboard.masks.grid import Grid, shape_text
from segboard.problems import Refused
from segboard.protocols import Protocol


@cache
def reader_of(row: Format) -> ModuleType:
    return importlib.import_module(f"segboard.io.formats.{row.module}")


@contextmanager
def open_volume(
    file: VolumeFile,
    limits: Limits,
    max_bytes: int,
    protocol: Protocol | None = None,
    grid: Grid | None = None,
) -> Iterator[Volume]:
    """Reads only the header. Problems raised while it is open are blamed on the file.

    With a `protocol`, segments and greys are given as its labels. A prediction is opened with its
    reference's `grid`, which contours are drawn on.
    """
    with attributed_to(file.name), ExitStack() as cleanup:
        row = names.format_of(file.name)
        if row is None:
            raise half_of_a_pair()
        volume = reader_of(row).read(OpenFile(file, limits, max_bytes, cleanup, protocol, grid))
        if math.prod(volume.shape) * volume.dtype.itemsize > max_bytes:
            message = (
                f"has the shape {shape_text(volume.shape)}, far more than a volume of this case "
                "can need. Send one volume a file, on the reference's grid."
            )
            raise Refused.because("wrong_shape", message)
        yield volume
