"""Load the engine without the packages that its libraries import only in case they are needed."""

import importlib
import sys

# nibabel imports pydicom for a kind of header extension, and numba imports SciPy's BLAS for
# `np.correlate`. segboard uses neither, and the two are a fifth of a short command.
UNUSED = ("pydicom", "scipy.linalg")


def load_engine() -> None:
    """For a command, which has its process to itself. Both packages can be imported afterwards."""
    hidden = [name for name in UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None fails an import
    try:
        importlib.import_module("nibabel")
        from segboard.masks.runs import Runs

        Runs.empty((1, 1, 1)).binary()  # numba loads the rest of itself with its first kernel
    finally:
        for name in hidden:
            del sys.modules[name]
