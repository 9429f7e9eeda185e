"""The one way to compile a loop."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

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


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use. Kernels release the GIL, which lets threads score cases side by side.

    numba keeps the machine code beside the source or, where that is read-only, in the user's
    cache folder.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))
