"""The one way to compile a loop."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _FirstCompilation(event.Listener):
    """Explains the pause of a first run; loading from the cache raises no such event."""

    announced = False

    def on_start(self, compilation: event.Event) -> None:
        is_ours = compilation.data["dispatcher"].py_func.__module__.startswith("segboard.")
        if is_ours and not self.announced:
            self.announced = True
            print("segboard: compiling its kernels, once for this installation", file=sys.stderr)

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


class _QuickCache(FunctionCache):
    """numba's cache, less the loading of its whole compiler before a hit.

    That loading is a third of a one-case command, and a miss still does it. This leans on numba's
    internals, which is why the project pins numba's minor version.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)  # type: ignore[no-untyped-call]


_cache_of: Callable[[object], object] = _QuickCache


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use. Kernels release the GIL, which lets threads score cases side by side.

    numba keeps the machine code beside the source or, where that is read-only, in the user's
    cache folder. A user without a home gets a temporary folder.
    """
    dispatcher: Any = numba.njit(nogil=True, **options)(function)
    try:
        dispatcher._cache = _cache_of(function)
    except RuntimeError:  # numba can write to neither place
        if folder := _private_temporary_folder():
            numba.config.CACHE_DIR = folder  # type: ignore[attr-defined]
            dispatcher._cache = _cache_of(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """For a function that only kernels call: it becomes part of each of them."""
    return cast(Function, numba.njit(forceinline=True)(function))


def _private_temporary_folder() -> str:
    """A folder that later runs find again, or "" if another user could have put code in it."""
    try:
        folder = Path(tempfile.gettempdir(), f"segboard-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return ""
    return str(folder) if status.st_uid == os.getuid() and not status.st_mode & 0o077 else ""
