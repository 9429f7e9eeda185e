"""What needs `segboard serve` as a process: the manual's examples, and a crash."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from segboard.client import Client
from tests.processes import Installation
from tests.server.accounts.helpers import padded_archive
from tests.server.site import archive, masks, write_folder

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture
def installation(tmp_path):
    with Installation(tmp_path) as site:
        reference = write_folder(tmp_path / "reference", masks())
        site.command(
            "challenge", "create", "hearts", "--protocol=iac-acdc", "--reference", reference
        )
        site.user = site.add_user("user-a")
        os.environ["SEGBOARD_TOKEN"] = site.user["Authorization"].split()[1]
        yield site


def test_the_examples_run(installation, tmp_path):
    installation.serve()
    write_folder(tmp_path / "predictions", masks(1))
    (tmp_path / "predictions.zip").write_bytes(archive(masks(1)))
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    programs = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
    for page in ("api.md", "participants.md", "accounts.md"):
        for language, code in re.findall(
            r"```(sh|python)\n(.*?)```", (DOCS / page).read_text(), re.S
        ):
            code = code.replace("https://HOST", installation.url)
            subprocess.run([*programs[language], code], cwd=tmp_path, check=True)
    outcomes = [installation.outcome(installation.user, number) for number in (1, 2, 3)]
    assert {(each["status"], each["method"]) for each in outcomes} == {("scored", "U-Net")}


def test_an_upload_outlives_the_process_that_began_it(installation, tmp_path, monkeypatch):
    monkeypatch.setattr("segboard.client.PART_BYTES", 10**6)
    servers, reported = [installation.serve()], []

    def kill_halfway(sent, size):
        reported.append(sent)
        if sent > size / 2 and len(servers) == 1:
            servers[0].stop()
            servers.append(installation.serve())
            reported.clear()

    path = padded_archive(tmp_path / "large.zip", 5 * 10**6)
    with Client(f"{installation.url}/challenges/hearts/phases/main") as phase:
        submission = phase.submit(path, on_progress=kill_halfway)
        assert phase.wait(submission["id"])["status"] == "scored"
    assert len(servers) == 2
    assert min(reported) > 2 * 10**6
