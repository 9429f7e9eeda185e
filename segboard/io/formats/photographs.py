"""A 2-D scan that is a photograph, in greys. Unlike a mask, it may have colours or be a JPEG."""

import io
import re

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from segboard.io.archives.member import Member
from segboard.io.formats.open_file import parsing
from segboard.io.formats.pictures import WIDE_MODES
from segboard.io.volume import Volume, array_reader
from segboard.problems import Refused

ENDING = re.compile(r"\.(jpe?g|png|bmp|tiff?)$", re.IGNORECASE)


def read_photograph(member: Member, max_bytes: int) -> Volume:
    """With the axes of a mask that is a picture: rows, then columns."""
    if member.size > max_bytes:
        raise Refused.because("too_large", "is far larger than a picture of this case can be.")
    with member.open() as stream, parsing("a picture"):
        image = Image.open(io.BytesIO(stream.read()), formats=["JPEG", "PNG", "BMP", "TIFF"])
    dtype = np.dtype(WIDE_MODES.get(image.mode, "u1"))

    def greys() -> NDArray[np.generic]:
        with parsing("a picture", "corrupt"):
            grey = image if image.mode in WIDE_MODES else image.convert("L")
            return np.asarray(grey, dtype).ravel(order="F")

    return Volume((image.height, image.width), dtype, array_reader(greys), convention="picture")
