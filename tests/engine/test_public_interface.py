"""Each public name is documented, and the examples in the docstrings run."""

import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import segboard
from segboard.metrics.registry import METRICS
from tests import plain

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text(encoding="utf-8")
DOCUMENTED = [name for name in segboard.__all__ if callable(getattr(segboard, name))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files that the examples name: a cube, and predictions that miss it by a few voxels."""
    folder, cube = tmp_path_factory.mktemp("examples"), np.pad(np.ones((10, 10, 10), np.uint8), 5)
    for number in (1, 2, 3):
        volumes = {
            "references": cube,
            "predictions": np.roll(cube, number, axis=0),
            "better": np.roll(cube, number - 1, axis=0),
            "scans": cube + np.float32(1),
        }
        for name, volume in volumes.items():
            plain.save(folder / name / f"case_{number}.nii.gz", volume, np.diag([1.0, 1, 2, 1]))
    return folder


@pytest.mark.parametrize("name", DOCUMENTED)
def test_each_public_name_has_an_example_that_runs(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    before, names = set(METRICS), {"np": np, "segboard": segboard, "__name__": "example"}
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(getattr(segboard, name)), names, name, None, 0
    )
    try:
        outcome = doctest.DocTestRunner().run(example)
    finally:
        for added in set(METRICS) - before:
            del METRICS[added]
    assert outcome.attempted
    assert not outcome.failed


def test_importing_and_asking_for_help_load_nothing_heavy():
    program = (
        "import sys, segboard; from segboard.cli import main; dir(segboard)\n"
        "for command in 'score', 'compare': main([command, '--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'numba', 'pydantic', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def sections():
    """Each heading of the reference, with the code in the first column of its table."""
    parts = re.split(r"^## (.+)$", PAGE, flags=re.MULTILINE)[1:]
    return {
        title: re.findall(r"`(.+?)`", "".join(re.findall(r"^\| (`.+?) \|", text, re.MULTILINE)))
        for title, text in zip(parts[::2], parts[1::2], strict=True)
    }


def as_written(name, function):
    signature = inspect.signature(function)
    own = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    text = str(signature.replace(parameters=own, return_annotation=signature.empty))
    return name + re.sub(r"Limits\(.*?\)", "...", text).replace("'", '"')


def test_the_reference_lists_the_public_names_with_their_signatures():
    listed = set()
    for title, entries in sections().items():
        owner = getattr(segboard, title) if title in segboard.__all__ else segboard
        names = {entry.partition("(")[0]: entry for entry in entries}
        for name, entry in names.items():
            assert entry in (name, "(" in entry and as_written(name, getattr(owner, name)))
        if owner is segboard:
            listed |= names.keys()
        else:
            listed.add(title)
            members = {name for name in vars(owner) if not name.startswith("_")}
            assert members <= names.keys() <= members | getattr(owner, "__annotations__", {}).keys()
    assert listed == set(segboard.__all__)
    assert as_written("Accumulator", segboard.Accumulator) in PAGE
