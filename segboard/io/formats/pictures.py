"""PNG, BMP and TIFF, by Pillow. The axes are (row, column) and, in a stack, the page."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, Image, ImageFile, PngImagePlugin, TiffImagePlugin

from segboard.io.formats.open_file import OpenFile, parsing
from segboard.io.streams import attributed_to
from segboard.io.volume import Volume, pieces_reader
from segboard.problems import Refused

# By their first bytes, since names are often wrong. JPEG is left out: it blurs labels.
READERS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"II": TiffImagePlugin.TiffImageFile,
    b"MM": TiffImagePlugin.TiffImageFile,
}
WIDE_MODES = {"I;16": "u2", "I;16L": "u2", "I;16B": "u2", "I": "i4", "F": "f4"}
MAX_PAGES = 20_000
LOOKS_LIKE_LABELS = "its only greys are 0 and 1, like a mask of labels, but [pixels] was applied"


def read(file: OpenFile) -> Volume:
    content, slices, protocol = file.open().read(), file.source.slices, file.protocol
    spans = protocol.pixels.items() if protocol else ()
    ranges = {protocol.labels[name]: span for name, span in spans if protocol}
    first, page_count = _open(content)
    if slices and page_count > 1:
        raise Refused.because("wrong_shape", "has several pages, but is one slice of a stack.")
    size, dtype = first.size, _dtype(first)

    def values(image: ImageFile.ImageFile, content: bytes, page: int = 0) -> NDArray[Any]:
        with parsing("a picture", "corrupt"):
            if image.format == "PNG":  # decoding by itself checks no CRC of the pixels
                PngImagePlugin.PngImageFile(io.BytesIO(content)).verify()
            image.seek(page)
            if (image.size, _dtype(image)) != (size, dtype):
                raise ValueError("the slices differ in size or type")
            greys = _greys(image, keeps_indices=not ranges)
        return np.asarray(greys.transpose(Image.Transpose.TRANSPOSE))

    def pages() -> Iterator[NDArray[Any]]:
        for page in range(page_count):
            yield values(first, content, page)
        for member in slices:
            with attributed_to(member.name), file.open(member) as stream:
                yield values(_open(own := stream.read())[0], own)

    depth = page_count + len(slices)
    shape = (size[1], size[0], depth) if depth > 1 else (size[1], size[0])
    volume = Volume(shape, dtype, pieces_reader(pages(), dtype), convention="picture")
    if ranges:
        volume.to_labels = _GreyRanges(ranges, volume.notes)
    return volume


def _open(content: bytes) -> tuple[ImageFile.ImageFile, int]:
    """The picture, not yet decoded, and its number of pages."""
    if content[:2] not in READERS:
        message = "is not a PNG, BMP or TIFF file, whatever its name says. Save it as PNG."
        raise Refused.because("bad_header", message)
    with parsing("a picture"):
        image = READERS[content[:2]](io.BytesIO(content))
        return image, _page_count(image)


def _dtype(image: Image.Image) -> np.dtype[Any]:
    return np.dtype(WIDE_MODES.get(image.mode, "u1"))


def _page_count(image: ImageFile.ImageFile) -> int:
    if image.format != "TIFF":
        return 1
    for count in range(1, MAX_PAGES + 1):
        try:
            image.seek(count)
        except EOFError:
            image.seek(0)
            return count
    raise ValueError(f"it has more than {MAX_PAGES:,} pages")


def _greys(image: Image.Image, *, keeps_indices: bool) -> Image.Image:
    image.load()
    if image.mode == "L" or image.mode in WIDE_MODES or (image.mode == "P" and keeps_indices):
        return image
    if image.mode == "1":
        return image.convert("L")
    if image.mode == "P":
        image.info.pop("transparency", None)  # as in a grey picture, it changes no grey
        image = image.convert("RGB")
    if image.mode in ("RGB", "RGBA", "LA"):
        first, *others = image.split()
        is_opaque = image.mode == "RGB" or others.pop().getextrema() == (255, 255)
        if is_opaque and all(channel.tobytes() == first.tobytes() for channel in others):
            return first
    message = "has colours or transparency. Save it in greys, or with a palette of labels."
    raise Refused.because("unsupported_type", message)


class _GreyRanges:
    """Gives each grey the label whose range holds it."""

    def __init__(self, ranges: dict[int, tuple[int, int]], notes: list[str]) -> None:
        self._ranges, self._notes, self._highest = ranges, notes, 0

    def __call__(self, greys: NDArray[Any]) -> NDArray[Any]:
        self._highest = max(self._highest, greys.max())
        self._notes[:] = [LOOKS_LIKE_LABELS] if self._highest == 1 else []
        labels = np.zeros(len(greys), np.uint16)
        for label, (low, high) in self._ranges.items():
            labels[(greys >= low) & (greys <= high)] = label
        return labels
