"""PNG, BMP and TIFF, by Pillow. The axes are (row, column) and, in a stack, the page."""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, Image, ImageFile, PngImagePlugin, TiffImagePlugin

from segboard.io.formats import png
from segboard.io.formats.open_file import OpenFile, parsing
from segboard.io.streams import attributed_to
from segboard.io.volume import Volume, array_reader, pieces_reader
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
DARK = 32  # nobody would choose greys below this to show labels
IMAGEJ_AXIS = re.compile(r"^(channels|slices|frames)=(?!1$)", re.MULTILINE)
UNEVEN = "the slices differ in size or type, or one has several pages"
LOOKS_LIKE_LABELS = "its only greys are 0 and 1, like a mask of labels, but [pixels] was applied"


class Picture(NamedTuple):
    """One file, not yet decoded."""

    size: tuple[int, int]
    dtype: np.dtype[Any]
    page_count: int
    greys: Callable[[int], NDArray[Any]]  # of a page


def read(file: OpenFile) -> Volume:
    slices, protocol = file.source.slices, file.protocol
    ranges = {protocol.labels[name]: to for name, to in protocol.pixels.items()} if protocol else {}
    first = _open(file.open().read(), keeps_indices=not ranges)

    def values(picture: Picture, page: int = 0) -> NDArray[Any]:
        with parsing("a picture", "corrupt"):
            if picture[:2] != first[:2] or (slices and picture.page_count > 1):
                raise ValueError(UNEVEN)
            return picture.greys(page).ravel("F")

    def pages() -> Iterator[NDArray[Any]]:
        for page in range(first.page_count):
            yield values(first, page)
        for member in slices:
            with attributed_to(member.name), file.open(member) as stream:
                yield values(_open(stream.read(), keeps_indices=not ranges))

    (width, height), depth = first.size, first.page_count + len(slices)
    if depth == 1:
        volume = Volume((height, width), first.dtype, array_reader(lambda: values(first)))
    else:
        volume = Volume((height, width, depth), first.dtype, pieces_reader(pages(), first.dtype))
    volume.convention = "picture"
    if ranges:
        volume.to_labels = _GreyRanges(ranges, volume.notes)
    return volume


def _open(content: bytes, *, keeps_indices: bool) -> Picture:
    if plain := png.plain_grey_size(content):
        return Picture(plain, np.dtype("u1"), 1, lambda _page: png.plain_grey(content, plain))
    if content[:2] not in READERS:
        message = "is not a PNG, BMP or TIFF file, whatever its name says. Save it as PNG."
        raise Refused.because("bad_header", message)

    def greys(page: int) -> NDArray[Any]:
        if image.format == "PNG":
            png.checked_pixels(content)
        image.seek(page)
        if (image.size, _dtype(image)) != (size, dtype):
            raise ValueError(UNEVEN)
        return np.asarray(_greys(image, keeps_indices=keeps_indices), dtype)

    with parsing("a picture"):
        image = READERS[content[:2]](io.BytesIO(content))
        size, dtype = image.size, _dtype(image)
        return Picture(size, dtype, _page_count(image), greys)


def _dtype(image: Image.Image) -> np.dtype[Any]:
    return np.dtype(WIDE_MODES.get(image.mode, "u1"))


def _page_count(image: ImageFile.ImageFile) -> int:
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return 1
    _refuse_hyperstack(image)
    for count in range(1, MAX_PAGES + 1):
        try:
            image.seek(count)
        except EOFError:
            image.seek(0)
            return count
    raise ValueError(f"it has more than {MAX_PAGES:,} pages")


def _refuse_hyperstack(image: TiffImagePlugin.TiffImageFile) -> None:
    """ImageJ's pages may run through channels and time too. tifffile calls one axis channels."""
    description = str(image.tag_v2.get(TiffImagePlugin.IMAGEDESCRIPTION, ""))
    axes = IMAGEJ_AXIS.findall(description) if description.startswith("ImageJ=") else []
    if len(axes) > 1 or "frames" in axes:
        message = (
            f"has {' and '.join(axes)} as its pages. Save one stack of slices, with no frames."
        )
        raise Refused.because("wrong_shape", message)


def _refuse_packed_greys(image: Image.Image) -> None:
    """Optimizers put a grey picture's values into a palette, whose indices are then no labels."""
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    used = np.flatnonzero(image.histogram()[: len(palette)])
    greys = palette[used, 0]
    if (greys != palette[used].T).any() or np.array_equal(greys, used):
        return
    if greys[0] != 0 == used[0] or (np.diff(greys) < 0).any() or 0 < greys.max() < DARK:
        message = (
            "has a palette of greys, so its labels could be the greys or their places in the "
            "palette. Save it in greys, without a palette."
        )
        raise Refused.because("unsupported_type", message)


def _greys(image: Image.Image, *, keeps_indices: bool) -> Image.Image:
    image.load()
    if image.mode == "L" or image.mode in WIDE_MODES:
        return image
    if image.mode == "P" and keeps_indices:
        _refuse_packed_greys(image)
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
