"""DICOM files, and the scan that a segmentation was drawn on."""

import io
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian

from segboard.io.alignment import LPS, TOLERANCE
from segboard.io.archives.member import Member
from segboard.io.formats.open_file import parsing
from segboard.io.streams import Stream, attributed_to
from segboard.masks.grid import Grid, triple
from segboard.problems import Refused

MAX_HEADER_BYTES = 64 * 2**20


@contextmanager
def reading(code: str = "bad_header") -> Iterator[None]:
    """pydicom parses each value when it is first used, and warns of much that does no harm."""
    with (
        parsing("DICOM", code),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        yield


def read_dataset(member: Member, stream: Stream | None = None) -> Dataset:
    """All of it from `stream`, whose size was checked, and otherwise only its header."""
    with stream or member.open() as source:
        content = source.read(-1 if stream else min(member.size, MAX_HEADER_BYTES))
    if DeflatedExplicitVRLittleEndian.encode() in content:  # pydicom would inflate it to any size
        message = "is deflated as a whole. Save it with another transfer syntax, and zip it."
        raise Refused.because("unsupported_compression", message)
    return pydicom.dcmread(io.BytesIO(content), stop_before_pixels=not stream, force=True)


def series_uid(dataset: Dataset) -> str:
    """Of the scan that a segmentation was drawn on, or "" if it names none or several."""
    series = list(dataset.get("ReferencedSeriesSequence", []))
    for frame in dataset.get("ReferencedFrameOfReferenceSequence", []):
        for study in frame.get("RTReferencedStudySequence", []):
            series += study.get("RTReferencedSeriesSequence", [])
    uids = {str(item.get("SeriesInstanceUID") or "") for item in series}
    uid = uids.pop() if len(uids) == 1 else ""
    return uid if len(uid) <= 64 and uid.replace(".", "").isdecimal() else ""


class Scans:
    """The images beside some segmentations, whose headers are read only if a scan is needed."""

    def __init__(self, images: Sequence[Member]) -> None:
        self._unread, self._lock = list(images), threading.Lock()
        self._by_series: dict[str, list[Member]] = defaultdict(list)

    def members_for(self, mask: Member) -> list[Member]:
        with self._lock:
            while self._unread:
                image = self._unread.pop()
                with suppress(Refused), attributed_to(image.name), reading():
                    self._by_series[str(read_dataset(image).SeriesInstanceUID)].append(image)
        with attributed_to(mask.name), reading():
            return self._by_series.get(series_uid(read_dataset(mask)), [])


def plane_affine(position: Dataset, orientation: Dataset, measures: Dataset) -> NDArray[np.float64]:
    """From (column, row, mm along the normal) to RAS."""
    along_row, along_column = np.array(orientation.ImageOrientationPatient, float).reshape(2, 3)
    between_rows, between_columns = map(float, measures.PixelSpacing)
    affine = np.eye(4)
    affine[:3] = np.transpose(
        [
            along_row * between_columns,
            along_column * between_rows,
            np.cross(along_row, along_column),
            np.array(position.ImagePositionPatient, float),
        ]
    )
    return LPS @ affine


def grid_of_planes(
    planes: Sequence[NDArray[np.float64]], size: tuple[int, int], step: float | None = None
) -> Grid:
    """Evenly spaced slices through all the planes. Without a `step` in mm, each plane is one."""
    heights = [float(plane[:3, 3] @ planes[0][:3, 2]) for plane in planes]
    affine, last = planes[int(np.argmin(heights))].copy(), planes[int(np.argmax(heights))]
    count = round((max(heights) - min(heights)) / step) + 1 if step else len(planes)
    affine[:, 2] = (last - affine)[:, 3] / (count - 1) if count > 1 else affine[:, 2] * (step or 1)
    indices = np.linalg.solve(affine, np.array(planes)[:, :, 3].T)[2]
    is_even = np.abs(indices - np.rint(indices)).max() <= TOLERANCE
    if not is_even or not (step or len(set(np.rint(indices))) == count):
        message = "lies on slices that are not evenly spaced. Is a slice of its scan missing?"
        raise Refused.because("wrong_geometry", message)
    return Grid.of((*size, count), affine, triple(np.linalg.norm(affine[:3, :3], axis=0)))


def scan_grid(scan: Sequence[Member]) -> Grid:
    images = list(map(read_dataset, scan))
    planes = [plane_affine(image, image, image) for image in images]
    step = float(images[0].get("SliceThickness") or 1) if len(images) == 1 else None
    return grid_of_planes(planes, (int(images[0].Columns), int(images[0].Rows)), step)
