"""A volume of any format, as the engine reads it: a header, then a stream of values."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from segboard.io.streams import Stream, read_exactly
from segboard.masks.grid import Spacing
from segboard.problems import Refused

# Gives the next so many values, in the order in which they are stored.
Reader = Callable[[int], NDArray[Any]]


@dataclass
class Volume:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Reader
    fortran_order: bool = True
    affine: NDArray[np.float64] | None = None  # to RAS+, in mm
    spacing: Spacing = (1.0, 1.0, 1.0)
    scaling: tuple[float, float] | None = None  # slope and intercept
    convention: Literal["slices", "nnunet", "segments", "picture"] | None = None
    notes: list[str] = field(default_factory=list)
    qform: NDArray[np.float64] | None = None  # of a NIfTI file whose `affine` is its sform
    series: str = ""  # the UID of the DICOM scan that it was drawn on
    may_have_time: bool = False  # whether the format takes a fourth axis for time
    has_channels: bool = False  # whether the header says that an axis is neither space nor time
    # From the stored values to labels. It is given one value for each run, and may add notes.
    to_labels: Callable[[NDArray[Any]], NDArray[Any]] | None = None

    def __post_init__(self) -> None:
        if self.dtype.kind not in "biuf" or self.dtype.itemsize > 8:
            what = "Python objects" if self.dtype.hasobject else f"values of the type {self.dtype}"
            message = f"holds {what}. Save a plain array of integers or floats."
            raise Refused.because("unsupported_type", message)
        if not self.shape or min(self.shape) < 1:
            raise Refused.because("wrong_shape", f"holds no voxels: its shape is {self.shape}.")

    @classmethod
    def of_array(cls, array: NDArray[Any]) -> "Volume":
        fortran_order = array.flags.f_contiguous
        read = array_reader(lambda: array.ravel(order="F" if fortran_order else "C"))
        return cls(array.shape, array.dtype, read, fortran_order)

    @property
    def is_whole_numbers(self) -> bool:
        return self.dtype.kind != "f" and self.scaling is None

    @property
    def rounding_error(self) -> float:
        """How far a label may have moved as it was scaled to fit an integer type, as by nibabel."""
        step = abs(self.scaling[0]) if self.scaling and self.dtype.kind != "f" else 0
        # The slope and intercept have only 32 bits themselves.
        return step / 2 + min(step / 4, 1e-4) if step < 0.999 else 0

    @property
    def frames(self) -> int:
        """The length of the time axis of (i, j, k, time); a leading axis of 1 is a batch's."""
        is_cine = len(self.shape) > 3 and min(self.shape[:2]) > 1 == math.prod(self.shape[4:])
        return self.shape[3] if self.may_have_time and is_cine else 1

    def chunks(self, size: int) -> Iterator[NDArray[Any]]:
        total = math.prod(self.shape)
        return (self.read(min(size, total - start)) for start in range(0, total, size))

    def scaled(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.scaling is None:
            return values
        with np.errstate(all="ignore"):  # infinities are refused where the values are checked
            return values.astype(np.float64) * self.scaling[0] + self.scaling[1]


def array_reader(load: Callable[[], NDArray[Any]]) -> Reader:
    """Reads a flat array, which is loaded only once its header has passed every check."""
    left: NDArray[Any] | None = None

    def read(count: int) -> NDArray[Any]:
        nonlocal left
        if left is None:
            left = load()
        values, left = left[:count], left[count:]
        return values

    return read


def pieces_reader(pieces: Iterator[NDArray[Any]], dtype: DTypeLike) -> Reader:
    """Reads the values of arrays of any sizes, one array after another and each in C order."""
    left: NDArray[Any] = np.empty(0, dtype)

    def read(count: int) -> NDArray[Any]:
        nonlocal left
        values, done = np.empty(count, dtype), 0
        while done < count:
            if not len(left):
                left = next(pieces).ravel()
            taken = min(count - done, len(left))
            values[done : done + taken], left = left[:taken], left[taken:]
            done += taken
        return values

    return read


def stream_reader(stream: Stream, dtype: np.dtype[Any], total: int, slack: int) -> Reader:
    """Reads `total` values and then the stream's end, where its CRC is checked."""

    def read(count: int) -> NDArray[Any]:
        nonlocal total
        values = np.frombuffer(read_exactly(stream, count * dtype.itemsize), dtype)
        total -= count
        if not total and stream.read(1) and len(stream.read(slack)) == slack:
            message = "unpacks to far more data than its header describes. Write it again."
            raise Refused.because("too_large", message)
        return values

    return read
