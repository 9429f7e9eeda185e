"""Take the predictions from the tar of a container's output folder."""

import errno
import glob
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import cast

from segboard.containers.engine import EngineUnavailable
from segboard.containers.interface import Interface
from segboard.containers.limits import RunFailed
from segboard.io import names
from segboard.io.archives.member import spool
from segboard.io.archives.tars import ForwardReader, tar_entries
from segboard.io.limits import DEFAULT_LIMITS
from segboard.io.streams import Stream
from segboard.problems import Refused


def unpack_files(tar: Stream, max_bytes: int, folder: Path) -> list[Path]:
    """Raises `RunFailed` for a link or a device, or once `max_bytes` are passed."""
    stream, written = cast(Stream, ForwardReader(tar)), []
    left = max_bytes
    try:
        for entry, name in tar_entries(stream, DEFAULT_LIMITS):
            if not entry.isfile() or entry.issparse():
                raise RunFailed("output", f"{name} is a link or a device.")
            if (left := left - entry.size) < 0:
                raise RunFailed("output", f"The limit is {max_bytes:,} bytes.")
            path = folder / name
            if ".." in PurePosixPath(name).parts or not path.is_relative_to(folder):
                raise RunFailed("output", f"{name} leads out of its folder.")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                spool(stream, entry.size, file, DEFAULT_LIMITS)
            written.append(path)
    except Refused as refusal:
        (problem,) = refusal.problems
        if problem.code == "no_disk_space":
            raise EngineUnavailable("The disk has no room for a container's files.") from None
        raise RunFailed("output", f"It {problem.message}") from None
    except (IsADirectoryError, NotADirectoryError, FileExistsError):
        raise RunFailed("output", "A file and a folder have the same name.") from None
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        raise RunFailed("output", "A file's name is too long.") from None
    return written


def name_predictions(
    files: list[Path], output: Path, interface: Interface, case: str | None
) -> dict[str, Path]:
    """Each prediction under its name in an ordinary archive. `case` is a run's only one."""
    pattern = interface.output_name.replace("{id}", glob.escape(case or ""))
    written = {path.relative_to(output).as_posix(): path for path in files}
    found = {name: path for name, path in written.items() if fnmatchcase(name, pattern)}
    if not found:
        expected = f"{interface.output_folder}/{pattern}"
        raise RunFailed(
            "no_output", f"Expected {expected}, found {names.listing(written) or 'nothing'}."
        )
    if case is None:
        return found
    if len(found) > 1:
        return {f"{case}/{name}": path for name, path in found.items()}
    ((name, path),) = found.items()
    return {case + name.rpartition("/")[2].removeprefix(names.stem(name)): path}
