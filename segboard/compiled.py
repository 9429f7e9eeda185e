"""The one way to compile a loop."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


class _FirstCompilation(event.Listener):
    """Explains the pause of a first run; loading from the cache raises no such event."""

    announced = False

    def on_start(self, compilation: event.Event) -> None:
        is_ours = compilation.data["dispatcher"].py_func.__module__.startswith("segboard.")
        if is_ours and not self.announced:
            self.announced = True
            print(
                "segboard: compiling the kernels for this kind of job, only once", file=sys.stderr
            )

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


@cache
def _source_digest() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).digest()


class _KernelCache(FunctionCache):
    """numba's cache, with two changes that lean on its internals, and so pin its minor version."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        # numba watches only a kernel's own file. After an upgrade, it would go on running the old
        # form of whatever the kernel takes from other files.
        self._cache_file._source_stamp = self._cache_file._source_stamp, _source_digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Without loading the whole compiler first, which is a third of a one-case command.
        rtsys.initialize(context)
        return self._load_overload(signature, context)  # type: ignore[no-untyped-call]


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use. Kernels release the GIL, which lets threads score cases side by side.

    numba keeps the machine code beside the source or, where that is read-only, in the user's
    cache folder. A user without a home gets a temporary folder.
    """
    dispatcher: Any = numba.njit(nogil=True, **options)(function)
    try:
        dispatcher._cache = _KernelCache(function)
    except RuntimeError:  # numba can write to neither place
        if folder := _private_temporary_folder():
            numba.config.CACHE_DIR = folder  # type: ignore[attr-defined]
            dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """For a function that only kernels call: it becomes part of each of them.

    It cannot make arrays, and so does not count references to those that it is given.
    """
    options: Any = {"forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(**options)(function))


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
