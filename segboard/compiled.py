"""The one way to compile a loop."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from (segboard[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


class _FirstCompilation(event.Listener):
    """Explains the pause of a first run; loading from the cache raises no such event."""

    announced = False

    def on_start(self, compilation: event.Event) -> None:
        is_ours = str(compilation.data["dispatcher"].py_func.__module__).startswith("segboard.")
        if is_ours and not self.announced:
            self.announced = True
            print(
                "segboard: compiling the kernels for this kind of job, only once", file=sys.stderr
            )

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


@cache
def _sources(module: str) -> frozenset[bytes]:
    """The text of one of the library's modules, and of those that it imports, however deep."""
    file = _ROOT / f"{module.replace('.', '/')}.py"
    if not file.is_file():
        return frozenset()
    source = file.read_bytes()
    imported = []
    for parent, names in _IMPORT.findall(source):
        imported += [parent, *(parent + b"." + name for name in re.findall(rb"\w+", names))]
    return frozenset([source]).union(*(_sources(name.decode()) for name in imported))


@cache
def _source_digest(module: str) -> str:
    return hashlib.sha256(b"".join(sorted(_sources(module)))).hexdigest()[:16]


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use. Kernels release the GIL, which lets threads score cases side by side.

    numba keeps the machine code beside the source or, where that is read-only, in the user's
    cache folder. A user without a home gets a temporary folder.
    """
    # numba watches only a kernel's own file. After an upgrade, it would go on running the old form
    # of whatever the kernel takes from other files. It files the code under this name.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    try:
        dispatcher = numba.njit(nogil=True, cache=True, **options)(function)
    except RuntimeError:  # numba can write to neither place
        if folder := _private_temporary_folder():
            numba.config.CACHE_DIR = folder  # type: ignore[attr-defined]
        dispatcher = numba.njit(nogil=True, cache=bool(folder), **options)(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """For a function that only kernels call: it becomes part of each of them.

    If it branches, numba may count references to its arrays at every call, which is slow.
    """
    return cast(Function, numba.njit(forceinline=True)(function))


def _instruction(name: str) -> Callable[[np.uint64], int]:
    """One of LLVM's operations on a word's bits, for use in kernels."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        zero_is_undefined = (
            [] if name == "ctpop" else [context.get_constant(numba.types.boolean, False)]
        )
        return getattr(builder, name)(*args, *zero_is_undefined)

    def define(_context: Any, _word: Any) -> Any:
        return numba.types.int64(numba.types.uint64), generate

    return cast(Callable[[np.uint64], int], intrinsic(define))


count_bits = _instruction("ctpop")
trailing_zeros = _instruction("cttz")
leading_zeros = _instruction("ctlz")


def _private_temporary_folder() -> str:
    """A folder that later runs find again, or "" if another user could have put code in it."""
    try:
        folder = Path(tempfile.gettempdir(), f"segboard-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return ""
    return str(folder) if status.st_uid == os.getuid() and not status.st_mode & 0o077 else ""
