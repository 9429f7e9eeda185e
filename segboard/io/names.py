"""What a file's name says about it. Names are relative, with forward slashes."""

import re
from collections.abc import Iterable
from functools import lru_cache

from segboard.io.format_table import BY_ENDING, DATA_ENDINGS, Format

# An .img counts by itself, so that one without its .hdr is refused and not overlooked.
VOLUME = re.compile(f"({'|'.join(map(re.escape, [*BY_ENDING, '.img', '.img.gz']))})$", re.I)
DATASET_JSON = "dataset.json"  # nnU-Net's
ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz|zst)|7z|rar)$", re.I)


def is_junk(name: str) -> bool:
    """What systems and tools leave behind, often under the name of a real file."""
    *folders, file = name.split("/")
    return file.startswith("._") or bool(
        {"__MACOSX", ".ipynb_checkpoints", ".git"}.intersection(folders)
    )


def is_volume(name: str) -> bool:
    return bool(VOLUME.search(name)) and not is_junk(name)


def is_data(name: str) -> bool:
    """Whether it may hold the voxels of a detached header."""
    return name.lower().endswith(DATA_ENDINGS)


@lru_cache(maxsize=64)
def format_of(name: str) -> Format | None:
    found = VOLUME.search(name)
    return BY_ENDING.get(found[0].lower()) if found else None


def is_compressed(name: str) -> bool:
    row = format_of(name)
    return name.lower().endswith(".gz") or bool(row and row.is_compressed)


@lru_cache(maxsize=64)
def suffix(name: str) -> str:
    """A volume's ending, in lower case and without `.gz`."""
    found = VOLUME.search(name)
    return found[0].lower().removesuffix(".gz") if found else ""


@lru_cache(maxsize=64)
def stem(name: str) -> str:
    return VOLUME.sub("", name.rpartition("/")[2])


def folder(name: str) -> str:
    return name.rpartition("/")[0].rpartition("/")[2]


def printable(name: str) -> str:
    """A name from outside, safe to store, log and print."""
    return name if name.isprintable() else "".join(c if c.isprintable() else "?" for c in name)


def listing(items: Iterable[object], most: int = 10) -> str:
    words = [str(item) for item in items]
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more
