"""What is known of each voxel between one channel of probabilities and the next.

Most files hold one whole channel after another, so a voxel's winner is open until the last.
"""

import struct
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from segboard.io import probability_kernels
from segboard.io.archives.member import require_disk_room
from segboard.io.limits import DEFAULT_LIMITS
from segboard.io.streams import Stream

MAX_PLAIN_VOXELS = 12_000_000  # at 10 bytes each
MAX_PACKED_BYTES_IN_MEMORY = 32 * 2**20
# Of a voxel's sum over all channels, where it is packed.
MAX_ROUNDING = 0.001
# In a softmax that passes its check, no other channel can beat a probability above this.
UNBEATABLE = 0.52
COUNT = struct.Struct("=i")


class Block(NamedTuple):
    """Some neighbouring voxels."""

    best: NDArray[Any]  # the largest probability so far, or the background's sum
    totals: NDArray[np.float32]
    winners: NDArray[np.uint16]

    @classmethod
    def fresh(cls, size: int, precision: DTypeLike, *, is_softmax: bool) -> "Block":
        zeros: Callable[..., NDArray[Any]] = np.zeros if is_softmax else _shared_zeros
        return cls(zeros(size, precision), zeros(size, np.float32), np.zeros(size, np.uint16))


# Sigmoids change only `winners`.
_shared_zeros = lru_cache(8)(np.zeros)


class PlainBlocks(ExitStack):
    """A queue of blocks as they are, which is the fastest."""

    rounding = 0.0

    def __init__(self) -> None:
        super().__init__()
        self._blocks: deque[Block] = deque()

    def put(self, block: Block, lowest_that_counts: float) -> None:
        self._blocks.append(block)

    def get(self) -> Block:
        return self._blocks.popleft()


class PackedBlocks(ExitStack):
    """A queue of blocks as runs. Those of a noisy volume overflow into temporary files.

    Only a `best` that a later channel may yet be compared with is kept, so the mask is exact.
    """

    rounding = MAX_ROUNDING

    def __init__(self, channels: int, precision: DTypeLike) -> None:
        super().__init__()
        self._steps = channels / (2 * MAX_ROUNDING)
        self._run = np.dtype(
            [("best", precision), ("total", "f4"), ("winner", "u2"), ("length", "i4")]
        )
        self._reading, self._writing = self._file(), self._file()

    def _file(self) -> Stream:
        return self.enter_context(tempfile.SpooledTemporaryFile(MAX_PACKED_BYTES_IN_MEMORY))

    def put(self, block: Block, lowest_that_counts: float) -> None:
        runs = np.empty(len(block.best), self._run)
        count = probability_kernels.pack(*block, lowest_that_counts, UNBEATABLE, self._steps, runs)
        if self._writing.tell() > MAX_PACKED_BYTES_IN_MEMORY:
            require_disk_room(runs[:count].nbytes, DEFAULT_LIMITS)
        self._writing.write(COUNT.pack(count) + runs[:count].tobytes())

    def get(self) -> Block:
        if not (count := self._reading.read(COUNT.size)):
            self._reading.close()
            self._reading, self._writing = self._writing, self._file()
            self._reading.seek(0)
            count = self._reading.read(COUNT.size)
        content = self._reading.read(COUNT.unpack(count)[0] * self._run.itemsize)
        runs = np.frombuffer(content, self._run)
        return Block(*(runs[part].repeat(runs["length"]) for part in ("best", "total", "winner")))


def queue_for(voxels: int, channels: int, precision: DTypeLike) -> PlainBlocks | PackedBlocks:
    """For a volume that has so many voxels open at once."""
    return PlainBlocks() if voxels <= MAX_PLAIN_VOXELS else PackedBlocks(channels, precision)
