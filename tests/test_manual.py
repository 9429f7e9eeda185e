"""The manual's links lead somewhere, and its offline examples run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from app.cli import main
from tests import plain

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """The folders and the archive that the examples name."""
    rng, affine = np.random.default_rng(0), np.diag([1.0, 1, 2, 1])
    for case in ("brain_1", "brain_2"):
        mask = plain.boxes(rng, (30, 24, 6), [1, 2, 4])
        plain.save(tmp_path / f"references/{case}.nii.gz", mask, affine)
        plain.save(tmp_path / f"predictions/{case}.nii.gz", np.roll(mask, 1, 0), affine)
        for ending in ("t1", "t1ce", "t2", "flair"):
            plain.save(tmp_path / f"scans/{case}_{ending}.nii.gz", rng.random(mask.shape), affine)
    monkeypatch.chdir(tmp_path)
    shutil.make_archive("predictions", "zip", "predictions")


@pytest.mark.usefixtures("workplace")
def test_the_library_pages_examples(capsys):
    page = (ROOT / "docs/library.md").read_text(encoding="utf-8")
    examples = re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 5
    for language, code in examples:
        if language == "python":
            exec(code, {})
        else:
            outcome = CliRunner().invoke(main, shlex.split(code)[1:], catch_exceptions=False)
            assert outcome.exit_code == 0, outcome.output
    scored, accumulated = capsys.readouterr().out.splitlines()
    assert "['brain_1', 'brain_2']" in scored
    assert 0.3 < float(accumulated) < 1
