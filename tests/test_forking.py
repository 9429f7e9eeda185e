"""Scoring in several processes gives what one gives, and is safe in any caller."""

import json
import os
import pty
import subprocess
import sys
import zipfile

import nibabel as nib
import numpy as np
import psutil
import pytest

from tests.processes import is_running
from tests.services import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

# It has no `__main__` guard. However cheap the cases are, it forks where that is safe.
SCRIPT = """
import json, os, sys, threading
import segboard
from segboard.scoring import parallel

parallel.SECONDS_PER_PROCESS, forks = 1e-9, []
os.register_at_fork(after_in_parent=lambda: forks.append(1))
protocol = {
    "name": "two", "crop": 8, "labels": {"a": 1, "b": 2},
    "metrics": {"dice": {}, "hd95": {}, "accuracy": {}},
}

def outcome(predictions, jobs):
    forks.clear()
    try:
        answer = segboard.score("reference", predictions, protocol, jobs=jobs).to_dict()
    except segboard.Refused as refusal:
        answer = list(map(str, refusal.problems))
    return [answer, len(forks)]

found = {name: [outcome(name, 1), outcome(name, 3)] for name in ("good", "good.zip", "bad")}
with open("good.zip", "rb") as stream:
    found["stream"] = outcome(stream, 3)
threading.Thread(target=threading.Event().wait, daemon=True).start()
found["with a thread"] = outcome("good", 3)
print(json.dumps(found))
"""
STUCK = """
import os, time
from segboard.scoring.forking import map_in_processes
list(map_in_processes(lambda case: time.sleep(60), "abcd", 2, []))
"""
ONE_THREAD = os.environ | {"OPENBLAS_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("forking"), np.random.default_rng(0)
    for side in ("reference", "good", "bad"):
        (folder / side).mkdir()
        for number in range(40):
            mask = np.pad(rng.integers(0, 3, (8, 8, 4), np.uint8), ((1,), (1,), (0,)))
            mask[4, 4, 0] = 7 if side == "bad" and number % 9 == 5 else 1
            # Values that must be rounded give a note, on either side.
            values = np.float32(mask + 0.01) if number == 30 else mask
            nib.Nifti1Image(values, np.eye(4)).to_filename(folder / side / f"c{number:02}.nii.gz")
    with zipfile.ZipFile(folder / "good.zip", "w") as archive:
        for path in (folder / "good").iterdir():
            archive.write(path, path.name)
    (folder / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py"]
    return json.loads(subprocess.check_output(command, cwd=folder, env=ONE_THREAD))


@pytest.mark.parametrize("name", ["good", "good.zip", "bad"])
def test_processes_give_the_same_values_notes_and_problems(found, name):
    (alone, forks_alone), (together, forks) = found[name]
    assert (forks_alone, forks) == (0, 3)
    assert together == alone
    if name == "bad":
        assert len(alone) == 4
    else:
        assert any(note.startswith("reference, c30") for note in alone["notes"])
        assert alone["empty_baseline"]


@pytest.mark.parametrize("name", ["stream", "with a thread"])
def test_nothing_forks_where_that_is_not_safe(found, name):
    assert found[name] == found["good"][0]


def test_the_processes_end_with_a_killed_parent():
    with psutil.Popen([sys.executable, "-c", STUCK]) as parent:
        wait_until(lambda: len(parent.children()) == 2, "two processes")
        children = parent.children()
        parent.kill()
    wait_until(lambda: not any(map(is_running, children)), "its children to end", 20)


def test_the_command_can_still_import_what_it_starts_without():
    script = (
        "import sys; from segboard.cli.start_up import UNUSED, load_engine; load_engine();"
        "assert not sys.modules.keys() & UNUSED; import pydicom, scipy.linalg"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_progress_bar_does_not_stand_in_the_way():
    script = (
        "from segboard.cli.progress import progress_bar\n"
        "from segboard.scoring.forking import is_safe_to_fork\n"
        "with progress_bar('Scoring') as show:\n"
        "    show(1, 2)\n"
        "    assert is_safe_to_fork()\n"
    )
    screen, terminal = pty.openpty()
    environment = ONE_THREAD | {"TERM": "xterm"}
    subprocess.run([sys.executable, "-c", script], stderr=terminal, env=environment, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb") as shown:
        assert b"50%" in shown.read1()
