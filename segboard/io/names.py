"""What a file's name says about it. Names are relative, with forward slashes."""

import re
from collections.abc import Iterable

VOLUME = re.compile(r"\.(nii(\.gz)?|(hdr|img)(\.gz)?|(seg\.)?n(rrd|hdr)|mh[ad]|np[yz])$", re.I)
ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz|zst)|7z|rar)$", re.I)
FORMATS = ".nii.gz, .nii, .hdr with .img, .nrrd, .seg.nrrd, .mha, .npy or .npz"


def is_junk(name: str) -> bool:
    """What systems and tools leave behind, often under the name of a real file."""
    *folders, file = name.split("/")
    return file.startswith("._") or bool(
        {"__MACOSX", ".ipynb_checkpoints", ".git"}.intersection(folders)
    )


def is_volume(name: str) -> bool:
    return bool(VOLUME.search(name)) and not is_junk(name)


def is_compressed(name: str) -> bool:
    return name.lower().endswith((".gz", ".npz"))


def suffix(name: str) -> str:
    """A volume's ending, in lower case and without `.gz`."""
    found = VOLUME.search(name)
    return found[0].lower().removesuffix(".gz") if found else ""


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
