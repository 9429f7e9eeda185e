import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import segboard

SCRIPT = """
from segboard.compiled import kernel

def double(x):
    return 2 * x

double.__module__ = "segboard.geometry.nearest"
print(kernel(double)(21))
"""


@pytest.fixture
def run(tmp_path):
    """Files stand where numba would make its folders, which stops even root from writing there."""
    for blocked in ("__pycache__", "home"):
        (tmp_path / blocked).touch()
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}

    def says_it_compiles():
        command = [sys.executable, tmp_path / "script.py"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        assert done.stdout == "42\n"
        return "compiling" in done.stderr

    return says_it_compiles


def test_a_read_only_installation_without_a_home_compiles_once(run):
    assert [run(), run()] == [True, False]


def test_a_folder_that_others_can_write_is_not_used(run, tmp_path):
    shared = tmp_path / f"segboard-kernels-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert run()
    assert list(shared.iterdir()) == []


def test_a_change_in_a_file_that_a_kernel_draws_on_compiles_again(run, tmp_path):
    """A kernel holds copies of the functions and constants that it takes from other files."""
    uncached = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(segboard.__file__).parent, tmp_path / "segboard", ignore=uncached)
    assert [run(), run()] == [True, False]
    with (copy / "geometry/bits.py").open("a") as file:
        file.write("NEW = 1\n")
    assert run()


def test_other_numba_code_may_have_no_module():
    importlib.import_module("segboard.compiled")
    namespace = {}
    exec("def double(x): return 2 * x", namespace)
    namespace["double"].__module__ = None
    assert numba.njit(namespace["double"])(21) == 42


NOT_WARMED_UP = """
import gc
import sys
import numba
import numpy as np
import segboard
from segboard.scoring.warm_up import warm_up
from tests.plain import boxes

def compiled():
    kernels = (k for k in gc.get_objects() if isinstance(k, numba.core.dispatcher.Dispatcher))
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}

warm_up()
assert "skimage" not in sys.modules
before, rng = compiled(), np.random.default_rng(0)
for shape in [(40, 30, 20), (70, 50, 1)] * 5:
    truth, mask = (boxes(rng, shape, [1, 2, 3]) for _ in range(2))
    for given in (mask, mask.astype(float, "F"), np.eye(4)[mask], np.eye(4, dtype="f2")[mask]):
        layout = rng.choice(["ijk", "-ij-k"]) + "c" * (given.ndim == 4)
        for protocol in ("acdc", "kits23", "brats2023"):
            segboard.score_arrays(truth, given, protocol, layout=layout, metrics=["soft_dice"])
    further = ["cl_dice", "boundary_iou", "aggregated_lesion_recall", "panoptic_quality"]
    segboard.score_arrays(truth, mask, "brats2024", metrics=further)
print(compiled() - before)
"""


def test_warming_up_leaves_no_kernel_for_a_submission_to_compile():
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", NOT_WARMED_UP], cwd=root) == b"set()\n"
