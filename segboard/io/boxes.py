"""The text file that gives a case's scored box: a title, its size, and its first voxel."""

import re

from segboard.io.archives.member import Member
from segboard.io.streams import attributed_to
from segboard.masks.grid import Box, Shape, shape_text, triple
from segboard.problems import Refused

MAX_BYTES = 4096
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?![\w.])")


def read_box(file: Member, shape: Shape) -> Box:
    """Clipped at the end of a volume of `shape`."""
    with attributed_to(file.name), file.open() as stream:
        lines = stream.read(MAX_BYTES).decode(errors="replace").splitlines()
        rows = [NUMBER.findall(line) for line in lines[1:3]]
        if [len(row) for row in rows] != [3, 3] or not all(map(str.isdecimal, rows[0] + rows[1])):
            message = (
                "must have three whole numbers on its second line, the box's size, and three on "
                "its third line, the box's first voxel, counted from 0."
            )
            raise Refused.because("bad_box", message)
        size, corner = (triple(map(int, row)) for row in rows)
        kept = triple(min(n, end - at) for n, at, end in zip(size, corner, shape, strict=True))
        if min(kept) < 1:
            message = f"gives a box that holds no voxel of the mask's {shape_text(shape)}."
            raise Refused.because("bad_box", message)
    return Box(corner, kept)
