import os
import subprocess
import sys

import pytest

SCRIPT = """
from segboard.compiled import kernel

def double(x):
    return 2 * x

double.__module__ = "segboard.problems"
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
