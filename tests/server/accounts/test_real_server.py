"""What needs `segboard serve` as a process: a crash during an upload."""

import os

import pytest

from segboard.client import Client
from tests.processes import Installation
from tests.server.accounts.helpers import padded_archive
from tests.server.site import masks, write_folder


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
