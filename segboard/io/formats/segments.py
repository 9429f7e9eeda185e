"""Named segments, which Slicer and DICOM store one by one, painted into the protocol's labels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.io.names import listing
from segboard.io.nesting import is_known, label_sets, painting_order
from segboard.problems import Refused
from segboard.protocols import Protocol

DEFAULT_NAME = re.compile(r"((segment|roi|label)[\s_-]*\d*)?", re.I)


class Painter:
    """`order` has the places of the segments to paint, outermost region first.

    Segments may share voxels only where one's region contains the other's, so the order in which
    they were drawn never decides a label. With `may_leave_out`, segments that the protocol lacks
    are passed over, as long as it has one of them.
    """

    def __init__(
        self, names: Sequence[str], protocol: Protocol, *, may_leave_out: bool = False
    ) -> None:
        self._names, meanings = names, dict(enumerate(names))
        self.notes = ["segments were matched to the protocol by their names"]
        unknown = [name for name in names if not is_known(name, protocol)]
        if len(names) == 1 and unknown and protocol.is_binary and DEFAULT_NAME.fullmatch(names[0]):
            (meanings[0],) = protocol.regions
            self.notes = [f"the only segment has no name, and was taken as {meanings[0]}"]
        elif may_leave_out and 0 < len(unknown) < len(names):
            meanings = {place: name for place, name in meanings.items() if name not in unknown}
            self.notes.append(f"not in the protocol, and left out: {listing(map(ascii, unknown))}")
        places, known = list(meanings), list(meanings.values())
        painted = painting_order(known, protocol)
        self.order = [places[index] for index, _ in painted]
        # While painting, a voxel holds its segment's step in `order`, counted from 1.
        self._steps = {place: step for step, place in enumerate(self.order, start=1)}
        self._labels = np.array([0, *(label for _, label in painted)], np.uint16)
        self._sets = dict(zip(places, label_sets(known, protocol), strict=True))
        self._is_binary = protocol.is_binary

    def paint(self, canvas: NDArray[np.uint16], place: int, where: Any) -> None:
        """Paint one segment, after those before it in `order`, on a canvas that began as zeros."""
        below = canvas[where]
        if not self._is_binary and below.any():
            for step in np.flatnonzero(np.bincount(below)[1:]).tolist():
                if not self._sets[place] <= self._sets[other := self.order[step]]:
                    message = (
                        f"has the segments {self._names[other]!a} and {self._names[place]!a}, "
                        "which overlap, but a voxel has one label. Subtract one from the other, or "
                        "name the outer one after a region that contains the inner one."
                    )
                    raise Refused.because("overlapping_segments", message)
        canvas[where] = self._steps[place]

    def labels(self, canvas: NDArray[np.uint16]) -> NDArray[np.uint16]:
        return self._labels.take(canvas)
