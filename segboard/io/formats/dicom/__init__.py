"""DICOM-SEG and RTSTRUCT, by pydicom. Both are drawn slice by slice on the grid of their case."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.io.archives.member import Member, VolumeFile
from segboard.io.formats.dicom import rtstruct, seg
from segboard.io.formats.dicom.files import Scans, read_dataset, reading, series_uid
from segboard.io.formats.dicom.slices import Slices
from segboard.io.formats.open_file import OpenFile
from segboard.io.formats.segments import Painter
from segboard.io.streams import attributed_to
from segboard.io.volume import Volume, pieces_reader
from segboard.problems import Refused

# Segmentation, Label Map Segmentation and RT Structure Set Storage. A file starts with its class.
MASK_CLASSES = tuple(b"1.2.840.10008.5.1.4.1.1." + end for end in (b"66.4", b"66.7", b"481.3"))
HEAD_BYTES = 2048


def volume_files(members: Sequence[Member]) -> list[VolumeFile]:
    """The segmentations among DICOM files. The others may be the slices of their scans."""
    masks: list[Member] = []
    images: list[Member] = []
    for member in members:
        is_mask = True  # a file that cannot be opened says why once it is some case's
        with suppress(Refused), attributed_to(member.name), member.open() as stream:
            head = stream.read(HEAD_BYTES)
            is_mask = any(uid in head for uid in MASK_CLASSES)
        (masks if is_mask else images).append(member)
    scans = Scans(images)
    return [VolumeFile(mask, scan=partial(scans.members_for, mask)) for mask in masks]


def identifiers(file: VolumeFile) -> list[str]:
    """What may name its case: the UID of the series that it was drawn on, and then looser ones."""
    with suppress(Refused), attributed_to(file.name), reading():
        dataset = read_dataset(file.member)
        looser = (str(dataset.get(key) or "") for key in ("StudyInstanceUID", "PatientID"))
        return list(filter(None, [series_uid(dataset), *looser]))
    return []


def read(file: OpenFile) -> Volume:
    if file.protocol is None or file.protocol.labels_from != "table":
        message = "holds named segments, which only a protocol with a table of [labels] can read."
        raise Refused.because("unsupported_format", message)
    with reading():
        dataset = read_dataset(file.source.member, file.open())
        kind = rtstruct if "StructureSetROISequence" in dataset else seg
        names = kind.names(dataset, file.protocol)
        painter = Painter(list(names.values()), file.protocol, may_leave_out=True)
        grid, notes = (file.grid, []) if file.grid else kind.own_grid(dataset, file.source.scan())
        steps = {list(names)[place]: step for step, place in enumerate(painter.order)}
        slices = Slices(grid, may_overhang=bool(file.grid) and file.protocol.pad_predictions)
        by_slice = defaultdict(list)
        for index, number, draw in kind.drawings(dataset, slices, set(steps), notes):
            by_slice[index].append((steps[number], draw))
        series = series_uid(dataset)
    own = slices.grid

    def planes() -> Iterator[NDArray[Any]]:
        empty = np.zeros(own.shape[1::-1], np.uint16)
        for index in range(own.shape[2]):
            canvas = empty.copy() if by_slice[index] else empty
            for step, draw in sorted(by_slice[index], key=lambda drawing: drawing[0]):
                with reading("corrupt"):
                    window, where = draw()
                painter.paint(canvas[window], painter.order[step], where)
            yield painter.labels(canvas) if by_slice[index] else empty

    return Volume(
        own.shape,
        np.dtype(np.uint16),
        pieces_reader(planes(), np.uint16),
        affine=own.matrix,
        spacing=own.spacing,
        convention="segments",
        notes=[*painter.notes, *notes],
        series=series,
    )
