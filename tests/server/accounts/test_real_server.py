"""What needs `segboard serve` as a process: a crash during an upload, and a worker's mail."""

import os

import pytest

from app.core.mail import mail_settings
from segboard.client import Client
from tests.processes import Installation
from tests.server.accounts.helpers import padded_archive
from tests.server.site import archive, masks, write_folder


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


def test_a_scoring_process_mails_its_result(mailbox, request):
    mail = mail_settings().model_dump(
        include={"smtp_host", "smtp_port", "smtp_security", "mail_from"}
    )
    site = request.getfixturevalue("installation")
    site.serve(public_url=site.url, **mail)
    number = site.submit(
        site.add_user("user-b", email="b@example.org"), archive(masks(1)), "hearts"
    )
    assert f"{site.url}/submissions/{number}" in mailbox.next_text("b@example.org")
