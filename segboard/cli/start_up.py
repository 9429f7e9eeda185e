"""Load the engine without the packages that its libraries import only in case they are needed."""

import gc
import importlib
import sys
from functools import cache

# nibabel imports pydicom for a kind of header extension, and numba imports SciPy's BLAS for
# `np.correlate`. segboard uses neither, and the two are a fifth of a short command.
UNUSED = ("pydicom", "scipy.linalg")


@cache
def load_engine() -> None:
    """For a command, which has its process to itself. Both packages can be imported afterwards."""
    hidden = [name for name in UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None fails an import
    gc.disable()  # these imports make many objects, and hardly any garbage
    try:
        importlib.import_module("nibabel")
        from segboard.masks.runs import Runs

        Runs.empty((1, 1, 1)).binary()  # numba loads the rest of itself with its first kernel
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
