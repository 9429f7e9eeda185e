"""A mask as runs of one class, which is how the engine holds every volume."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.masks import run_kernels
from segboard.masks.grid import SAME_ORIENTATION, Box, Orientation, Shape, triple
from segboard.masks.run_kernels import Classes, Starts

CHUNK_BYTES = 512 * 1024  # small enough to stay in cache between inflating and scanning
RUNS_PER_BATCH = 128 * 1024
MAX_VOXELS = 2**31 - 2**20  # positions are int32, and a scan looks a little past the end


@dataclass(frozen=True, eq=False)
class Runs:
    """Voxels in Fortran order (axis 0 fastest): `classes[n]` holds from `starts[n]` to the next.

    A class is a label's place in the protocol, 0 for background. The runs cover the volume and may
    cross rows. None is empty, and neighbours differ, so equal masks have equal runs.
    """

    shape: Shape
    starts: Starts
    classes: Classes

    @classmethod
    def tidied(cls, shape: Shape, starts: Starts, classes: Classes) -> "Runs":
        """From runs that may be empty or repeat a class. Overwrites both arrays."""
        count = run_kernels.tidy(starts, classes, math.prod(shape))
        return cls(shape, starts[:count], classes[:count])

    @classmethod
    def empty(cls, shape: Shape) -> "Runs":
        return cls(shape, np.zeros(1, np.int32), np.zeros(1, np.uint16))

    @classmethod
    def stacked(cls, masks: Sequence["Runs"]) -> "Runs":
        """Masks of one shape, one after another along the last axis."""
        *plane, depth = masks[0].shape
        starts = np.concatenate([mask.starts + n * mask.size for n, mask in enumerate(masks)])
        classes = np.concatenate([mask.classes for mask in masks])
        return cls.tidied(triple([*plane, depth * len(masks)]), starts, classes)

    @classmethod
    def from_array(cls, classes: NDArray[Any]) -> "Runs":
        """From a 3-D array of classes, or of booleans."""
        flat = classes.ravel(order="F")
        step = CHUNK_BYTES // flat.itemsize
        chunks = (flat[start : start + step] for start in range(0, flat.size, step))
        return cls.from_chunks(
            triple(classes.shape), flat.dtype, chunks, lambda values: values.astype(np.uint16)
        )

    @classmethod
    def from_chunks(
        cls,
        shape: Shape,
        dtype: np.dtype[Any],
        chunks: Iterable[NDArray[Any]],
        classify: Callable[[NDArray[Any]], Classes],
    ) -> "Runs":
        """From a stream of values, in chunks of `CHUNK_BYTES` and a shorter last one.

        The scan compares bits, and `classify` sees one value a run. So the type, byte order,
        scaling and checks of a file cost nothing for each voxel.
        """
        size, width = math.prod(shape), dtype.itemsize
        starts = np.empty(RUNS_PER_BATCH + CHUNK_BYTES + 8, np.int32)
        values = np.empty(len(starts), np.uint64)
        batches: list[tuple[Starts, Classes]] = []
        count = position = 0

        def classify_batch() -> None:
            inside = starts[:count].searchsorted(np.int32(size))
            batch_starts = starts[:inside].copy()
            classes = classify(values[:inside].astype(f"=u{width}").view(dtype))
            kept = run_kernels.tidy(batch_starts, classes, size)
            batches.append((batch_starts[:kept].copy(), classes[:kept].copy()))

        for chunk in chunks:
            if count > RUNS_PER_BATCH:
                classify_batch()
                count = 0
            if count == 0:
                starts[0], values[0], count = position, chunk[:1].view(f"=u{width}")[0], 1
            if chunk.nbytes % 8:
                chunk = np.concatenate([chunk, np.zeros(-len(chunk) % 8, dtype)], dtype=dtype)
            words = chunk.view(np.uint64)
            words.flags.writeable = False  # one compiled form serves files and arrays
            count = run_kernels.scan(words, 8 * width, position, starts, values, count)
            position += len(chunk)
        classify_batch()
        return (
            cls(shape, *batches[0]) if len(batches) == 1 else cls.tidied(shape, *_joined(batches))
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def lengths(self) -> Starts:
        return np.diff(self.starts, append=np.int32(self.size))

    @property
    def present_classes(self) -> list[int]:
        present: list[int] = np.flatnonzero(np.bincount(self.classes)).tolist()
        return present

    def to_array(self, orientation: Orientation = SAME_ORIENTATION) -> NDArray[Any]:
        """The classes, in Fortran order. Only the foreground is visited, whatever the turn."""
        dtype = np.uint8 if self.classes.max() < 256 else np.uint16
        voxels = np.zeros(orientation.shape(self.shape), dtype, order="F")
        run_kernels.paint(self.starts, self.classes, orientation.inverse().view(voxels))
        return voxels

    def confusion(self, other: "Runs", class_count: int, columns: int = 0) -> NDArray[np.int64]:
        """The number of voxels of each class here (rows) and in `other` (columns)."""
        return self._merge(other, np.zeros((class_count, columns or class_count), np.uint16), 0)[0]

    def classes_at(self, positions: Starts) -> Classes:
        """Of the voxels with these indices, in Fortran order."""
        return self.classes[np.searchsorted(self.starts, positions, side="right") - 1]

    def binary(self) -> "Runs":
        """The mask with class 1 wherever this one has any."""
        return Runs.tidied(self.shape, self.starts.copy(), self.classes.clip(max=1))

    def counts(self, class_count: int) -> NDArray[np.int64]:
        return self.confusion(Runs.empty(self.shape), class_count)[:, 0]

    def combined(self, other: "Runs", table: Classes) -> "Runs":
        """The mask that is `table[class here, class in other]` at each voxel."""
        _, starts, classes = self._merge(other, table, len(self.starts) + len(other.starts))
        return Runs.tidied(self.shape, starts, classes)

    def _merge(
        self, other: "Runs", table: Classes, room: int
    ) -> tuple[NDArray[np.int64], Starts, Classes]:
        # Kernels check no bounds.
        if self.shape != other.shape:
            raise ValueError(f"masks of shapes {self.shape} and {other.shape} do not overlay")
        if self.classes.max() >= table.shape[0] or other.classes.max() >= table.shape[1]:
            raise ValueError("a mask has more classes than the table")
        matrix = np.zeros(table.shape, np.int64)
        starts, classes = np.empty(room, np.int32), np.empty(room, np.uint16)
        first, second = (self.starts, self.classes), (other.starts, other.classes)
        count = run_kernels.merge(first, second, self.size, matrix, table, starts, classes)
        return matrix, starts[:count], classes[:count]

    def relabelled(self, table: NDArray[Any]) -> "Runs":
        """The mask that is `table[class]` at each voxel."""
        return Runs.tidied(self.shape, self.starts.copy(), table.astype(np.uint16)[self.classes])

    def foreground_box(self) -> Box | None:
        if len(self.classes) == 1 and not self.classes[0]:
            return None
        low, high = run_kernels.foreground_bounds(self.starts, self.classes, self.shape)
        return Box(triple(low), triple(high - low + 1))

    def cropped(self, box: Box) -> "Runs":
        if box.shape == self.shape:
            return self
        starts = run_kernels.positions_in_box(self.starts, self.shape, *box)
        return Runs.tidied(box.shape, starts, self.classes.copy())

    def placed(self, corner: Shape, shape: Shape) -> "Runs":
        """This mask at `corner` of a larger, otherwise empty volume."""
        if shape == self.shape:
            return self
        runs = run_kernels.place(self.starts, self.classes, self.shape, corner, shape)
        return Runs.tidied(shape, *runs)

    def turned(self, orientation: Orientation) -> "Runs":
        if orientation == SAME_ORIENTATION:
            return self
        box = self.foreground_box()
        if box is None:
            return Runs.empty(orientation.shape(self.shape))
        inside = Runs.from_array(self.cropped(box).to_array(orientation))
        return inside.placed(orientation.box(box, self.shape).corner, orientation.shape(self.shape))


def _joined(batches: list[tuple[Starts, Classes]]) -> tuple[Starts, Classes]:
    """Lets go of each batch once it is copied, so that noise is never held twice."""
    end = sum(len(starts) for starts, _ in batches)
    starts, classes = np.empty(end, np.int32), np.empty(end, np.uint16)
    while batches:
        part = slice(end - len(batches[-1][0]), end)
        starts[part], classes[part] = batches.pop()
        end = part.start
    return starts, classes
