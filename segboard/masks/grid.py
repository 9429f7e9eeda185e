"""Where voxels lie: grids, boxes within them, and turns of their axes."""

import math
import operator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Shape = tuple[int, int, int]
Spacing = tuple[float, float, float]
AffineRow = tuple[float, float, float, float]
Affine = tuple[AffineRow, AffineRow, AffineRow]


def triple(values: Any) -> tuple[Any, Any, Any]:
    """Three plain numbers, from an array or any other iterable."""
    first, second, third = values.tolist() if isinstance(values, np.ndarray) else values
    return first, second, third


def shape_text(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


class Box(NamedTuple):
    corner: Shape
    shape: Shape

    @classmethod
    def whole(cls, shape: Shape) -> "Box":
        return cls((0, 0, 0), shape)

    @property
    def slices(self) -> tuple[slice, slice, slice]:
        return triple(slice(start, start + length) for start, length in zip(*self, strict=True))

    def shared(self, other: "Box") -> "Box":
        """The voxels that both have. If there are none, an axis has the length 0."""
        corner = triple(map(max, self.corner, other.corner))
        ends = (
            min(ours.stop, theirs.stop)
            for ours, theirs in zip(self.slices, other.slices, strict=True)
        )
        return Box(
            corner, triple(max(end - start, 0) for start, end in zip(corner, ends, strict=True))
        )

    def seen_from(self, other: "Box") -> "Box":
        """The same voxels, counted from the corner of `other`."""
        return Box(triple(map(operator.sub, self.corner, other.corner)), self.shape)


class Orientation(NamedTuple):
    """Axis n of the result is axis `axes[n]` of the source, reversed where `flips[n]`."""

    axes: Shape = (0, 1, 2)
    flips: tuple[bool, bool, bool] = (False, False, False)

    def shape(self, shape: Shape) -> Shape:
        i, j, k = self.axes
        return shape[i], shape[j], shape[k]

    def view(self, array: NDArray[Any]) -> NDArray[Any]:
        steps = tuple(slice(None, None, -1 if flip else 1) for flip in self.flips)
        return array.transpose(self.axes)[steps]

    def box(self, box: Box, within: Shape) -> Box:
        if self == SAME_ORIENTATION:
            return box
        corner = triple(
            within[axis] - box.corner[axis] - box.shape[axis] if flip else box.corner[axis]
            for axis, flip in zip(*self, strict=True)
        )
        return Box(corner, self.shape(box.shape))

    def then(self, later: "Orientation") -> "Orientation":
        flips = (self.flips[axis] != flip for axis, flip in zip(*later, strict=True))
        return Orientation(later.shape(self.axes), triple(flips))

    def inverse(self) -> "Orientation":
        if self == SAME_ORIENTATION:
            return self
        axes = triple(self.axes.index(axis) for axis in range(3))
        return Orientation(axes, triple(self.flips[axis] for axis in axes))


SAME_ORIENTATION = Orientation()
REVERSED_AXES = Orientation((2, 1, 0))


@dataclass(frozen=True)
class Grid:
    """A volume's shape, its affine to RAS+ (the top three rows) and its voxel size, all in mm."""

    shape: Shape
    affine: Affine
    spacing: Spacing
    # What tools built on ITK may read from the same header, where its axes point other ways.
    itk_affine: Affine | None = None
    frames: int = 1  # a cine's frames follow each other along the last axis, and `shape` has all
    series: str = ""  # the UID of the case's DICOM scan, where its reference names one
    is_picture: bool = False  # its axes are a picture's rows and columns

    @classmethod
    def of(cls, shape: Shape, affine: NDArray[np.float64], spacing: Spacing) -> Self:
        x, y, z = map(tuple, affine.tolist()[:3])
        return cls(shape, (x, y, z), spacing)

    @property
    def matrix(self) -> NDArray[np.float64]:
        return np.array([*self.affine, (0, 0, 0, 1)], np.float64)

    @property
    def steps(self) -> Spacing:
        """The voxel size by the affine, which a header's own may contradict."""
        i, j, k, _ = map(math.hypot, *self.affine)
        return i, j, k

    @property
    def one_frame(self) -> "Grid":
        return replace(self, shape=(*self.shape[:2], self.shape[2] // self.frames), frames=1)

    @property
    def diagonal(self) -> float:
        """In mm. A 2-D image's thickness is left out, since files give it any value."""
        lengths = [n * mm for n, mm in zip(self.shape, self.spacing, strict=True)]
        if self.shape.count(1) == 1:
            del lengths[self.shape.index(1)]
        return math.hypot(*lengths)

    @property
    def in_itk(self) -> "Grid | None":
        return Grid(self.shape, self.itk_affine, self.spacing) if self.itk_affine else None

    @property
    def axial_axis(self) -> int:
        """The axis that points most nearly along S–I; in a 2-D case, the one of length 1."""
        if self.frames > 1:
            return 2
        if self.shape.count(1) == 1:
            return self.shape.index(1)
        return int(np.argmax(np.abs(self.affine[2][:3]) / self.steps))

    def window(self, crop: int | None) -> Box:
        """The central `crop`×`crop` voxels of each axial slice; a shorter axis is kept whole."""
        if crop is None:
            return Box.whole(self.shape)
        axial = self.axial_axis
        shape = triple(n if axis == axial else min(n, crop) for axis, n in enumerate(self.shape))
        return Box(
            triple((n - kept) // 2 for n, kept in zip(self.shape, shape, strict=True)), shape
        )

    def cropped(self, box: Box) -> "Grid":
        matrix = self.matrix
        matrix[:, 3] = matrix @ (*box.corner, 1)
        itk_affine = self.in_itk.cropped(box).affine if self.in_itk else None
        return replace(Grid.of(box.shape, matrix, self.spacing), itk_affine=itk_affine)
