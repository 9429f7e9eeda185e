"""Check the output of `docker save`, and rewrite it so that an engine may safely load it.

The engine gets only the layers, and a configuration of ours. So an upload can set no tag, volume or
health check, and has a digest that no other image has.
"""

import hashlib
import io
import json
import posixpath
import re
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar, cast

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from segboard.containers.limits import RunLimits
from segboard.io.archives.member import spool
from segboard.io.archives.tars import ForwardReader, is_tar, tar_entries
from segboard.io.limits import DEFAULT_LIMITS, Limits
from segboard.io.streams import (
    SharedFile,
    Stream,
    attributed_to,
    inflated,
    pieces_of,
    stream_of,
)
from segboard.problems import Refused

MAX_LAYERS = 127  # Docker's own
MAX_DOCUMENT_BYTES = 4 * 2**20
LAYER_LIMITS = Limits(archive_members=2_000_000)
BYTES_PER_FILE = 4096
WEIGHTS = "model.tar.gz"  # as grand-challenge names it; a team may append it to the saved image
# Engines unpack these as well (bzip2, xz, zstd), and we could not tell to what size.
OTHER_COMPRESSION = re.compile(rb"BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")

T = TypeVar("T")


class _Listed(BaseModel):
    Config: str
    Layers: list[str] = Field(min_length=1, max_length=MAX_LAYERS)


class _Process(BaseModel):
    User: str | None = None
    Env: list[str] | None = None
    Entrypoint: list[str] | None = None
    Cmd: list[str] | None = None
    WorkingDir: str | None = None


class _Layers(BaseModel):
    diff_ids: list[str]


class _Configuration(BaseModel):
    architecture: str
    os: str
    config: _Process = _Process()
    rootfs: _Layers


_MANIFEST = TypeAdapter(Annotated[list[_Listed], Field(min_length=1, max_length=1)])


@dataclass(frozen=True)
class SavedImage:
    configuration: _Configuration
    file: SharedFile
    layers: list[tarfile.TarInfo]
    weights: Stream | None

    @property
    def platform(self) -> str:
        return f"{self.configuration.os}/{self.configuration.architecture}"

    def archive(self, labels: dict[str, str]) -> Iterator[bytes]:
        """The tar for the engine, in pieces."""
        document = self.configuration.model_dump(exclude_none=True)
        document["rootfs"]["type"] = "layers"
        # Podman would fill a name that has no value from its own environment.
        variables = [line for line in self.configuration.config.Env or () if "=" in line]
        document["config"] |= {"Env": variables, "Labels": labels}
        names = [f"{index}.tar" for index in range(len(self.layers))]
        manifest = [{"Config": "config.json", "Layers": names}]
        for name, content in (("manifest.json", manifest), ("config.json", document)):
            text = json.dumps(content).encode()
            yield from _tar_member(name, len(text), [text])
        for name, layer in zip(names, self.layers, strict=True):
            yield from _tar_member(name, layer.size, pieces_of(_content(self.file, layer)))
        yield bytes(2 * tarfile.BLOCKSIZE)


def _tar_member(name: str, size: int, pieces: Iterable[bytes]) -> Iterator[bytes]:
    entry = tarfile.TarInfo(name)
    entry.size = size
    yield entry.tobuf()
    yield from pieces
    if padding := -size % tarfile.BLOCKSIZE:
        yield bytes(padding)


def _content(file: SharedFile, entry: tarfile.TarInfo) -> Stream:
    return file.section(entry.offset_data, entry.size)


def _not_an_image(cause: str) -> Refused:
    message = f"{cause}. Make it with `docker save IMAGE | gzip > image.tar.gz`, for one image."
    return Refused.because("bad_image", message)


@contextmanager
def open_image(source: Stream, limits: RunLimits, scratch: Path, name: str) -> Iterator[SavedImage]:
    """Reads the whole of `source`, which can seek. A gzipped one is unpacked into `scratch`."""
    with attributed_to(name), tempfile.TemporaryFile(dir=scratch) as copy:
        file = SharedFile(source)
        if file.size > limits.image_size:
            message = f"is larger than the {limits.image_size:,} bytes that an image may have."
            raise Refused.because("too_large", message)
        if not is_tar(file.read_at(0, tarfile.BLOCKSIZE)):
            stream = inflated(file.section(0, file.size), file.size)
            for piece in _Budget(limits).counted(stream):
                if not (copy.tell() or is_tar(piece)):
                    break
                spool(io.BytesIO(piece), len(piece), copy, DEFAULT_LIMITS)
            file = SharedFile(copy)
        if not file.size:
            raise _not_an_image("is not a tar or a tar.gz")
        yield _read_image(file, _Budget(limits))


class _Budget:
    """The bytes to which an image may still unpack."""

    def __init__(self, limits: RunLimits) -> None:
        self.left = self.limit = limits.unpacked_image_size

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            message = f"unpacks to more than the {self.limit:,} bytes that an image may need."
            raise Refused.because("too_large", message)

    def counted(self, stream: Stream) -> Iterator[bytes]:
        for piece in pieces_of(stream):
            self.spend(len(piece))
            yield piece


def _read_image(file: SharedFile, budget: _Budget) -> SavedImage:
    listed = tar_entries(file.section(0, file.size), DEFAULT_LIMITS)
    entries = {name: entry for entry, name in listed}

    def find(name: str) -> tarfile.TarInfo:
        entry = entries.get(name)
        if entry and entry.issym():  # Docker saves a repeated layer as a link
            entry = entries.get(posixpath.normpath(posixpath.join(name, "..", entry.linkname)))
        if entry is None or not entry.isfile() or entry.issparse():
            raise _not_an_image(f"is not a saved image: it lacks {name[:100]}")
        return entry

    def document(name: str, parse: Callable[[bytes], T]) -> T:
        try:
            return parse(_content(file, find(name)).read(MAX_DOCUMENT_BYTES))
        except ValidationError:
            raise _not_an_image(f"has a {name[:100]} that does not describe one image") from None

    (image,) = document("manifest.json", _MANIFEST.validate_json)
    configuration = document(image.Config, _Configuration.model_validate_json)
    layers = [find(name) for name in image.Layers]
    # An engine does not read a layer whose digest it knows, and would lend another team's.
    digests = [_measure_layer(_content(file, layer), layer.size, budget) for layer in layers]
    if digests != configuration.rootfs.diff_ids:
        raise _not_an_image("is damaged: its layers do not have the digests that it lists")
    weights = _content(file, find(WEIGHTS)) if WEIGHTS in entries else None
    return SavedImage(configuration, file, layers, weights)


def _measure_layer(packed: Stream, size: int, budget: _Budget) -> str:
    """Charge the room that the layer takes on a disk, and return its digest."""
    if OTHER_COMPRESSION.match(packed.read(8)):
        raise _not_an_image("has a layer that is compressed by something other than gzip")
    packed.seek(0)
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for piece in budget.counted(inflated(packed, size)):
            digest.update(piece)
            yield piece

    layer = ForwardReader(stream_of(hashed()))
    for entry, _ in tar_entries(cast(Stream, layer), LAYER_LIMITS, with_folders=True):
        # A sparse file is written out whole, and an empty one takes a block.
        budget.spend(BYTES_PER_FILE + entry.size * entry.issparse())
    layer.seek(budget.limit + 1)  # to the end of the padding
    return f"sha256:{digest.hexdigest()}"
