"""Storage that drops out, or that belongs to another installation."""

import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from app.core.storage import StorageUnavailable, storage
from app.http.application import create_app
from tests.processes import Installation
from tests.production.contest import Contest
from tests.services import wait_until

RELEASED = Path(__file__).parents[1] / "releases" / "0.1.0" / "data.zip"


@contextmanager
def unmounted(folder):
    """An empty folder takes its place, as a mount point does. Nothing may be written there."""
    aside = folder.rename(folder.with_name("aside"))
    folder.mkdir()
    yield
    folder.rmdir()
    aside.rename(folder)


def keys():
    return {file.key for file in storage().files()}


def test_work_waits_for_a_folder_that_dropped_out(tmp_path, database_url):
    with Installation(tmp_path, database_url=database_url) as site:
        contest, team = Contest(site, cases=2), site.add_user("team-a")
        over_the_network, site.http = site.http, TestClient(create_app())
        number = site.submit(team, contest.archive(1))
        site.query("UPDATE jobs SET run_after = '2200-01-01' RETURNING id")
        site.http = over_the_network
        site.serve()
        with unmounted(storage().root):
            assert site.upload(team, contest.archive(2)).status_code == 503
            assert site.http.get("/readyz").status_code == 503
            download = site.http.get(f"/api/v1/submissions/{number}/archive", headers=team)
            assert download.status_code == 503
            site.query("UPDATE jobs SET run_after = '2000-01-01' RETURNING id")
            tried = "SELECT failures FROM jobs WHERE error != '' AND score_id IS NOT NULL"
            assert wait_until(lambda: site.query(tried), "an attempt") == [(0,)]
            assert "mount it" in site.refusal("backup", tmp_path / "backup.zip")
        assert site.outcome(team, number)["status"] == "scored"
        assert site.http.get("/readyz").status_code == 200
        assert not (tmp_path / "backup.zip").exists()


def test_a_file_that_was_being_written_as_the_folder_dropped_out_is_not_taken(site, contest):
    draft = storage().draft("archives/a")
    draft.write(b"1")
    with unmounted(storage().root), pytest.raises(StorageUnavailable):
        draft.publish()
    draft.close()


def test_a_backup_names_every_file_that_a_row_lacks(tmp_path):
    """On the data of a release, which has a file of every kind, before it is migrated."""
    shutil.unpack_archive(RELEASED, tmp_path / "data")
    files = tmp_path / "data" / "files"
    stored = [path for path in files.rglob("*") if path.is_file()]
    lost = {path.relative_to(files).as_posix() for path in stored}
    lost -= {key for key in lost if key.startswith("uploads/")}  # their senders send them again
    for key in lost:
        (files / key).unlink()
    site = Installation(tmp_path)
    command = [sys.executable, "-m", "segboard", "backup", tmp_path / "backup.zip"]
    result = subprocess.run(command, env=site.environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert {key for key in lost if key not in result.stderr} == set()
    assert "the archive of submission 17" in result.stderr
    with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
        assert "tables/scores.jsonl" in backup.namelist()


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_a_restored_copy_cannot_use_the_live_storage(request, tmp_path, kind):
    shared = request.getfixturevalue("s3_url") if kind == "s3" else tmp_path / "shared"
    live, copy = (Installation(tmp_path / name, storage_url=shared) for name in ("live", "copy"))
    backup = tmp_path / "backup.zip"
    with live:
        Contest(live, cases=1)
        live.command("backup", backup)
        before = keys()
    with copy:
        for command in (["restore", backup], ["serve", "--port", copy.port], ["worker"]):
            assert "another installation" in copy.refusal(*command)
    with live:
        assert keys() == before
    with copy:
        copy.command("restore", "--take-over-storage", backup)
        assert keys() == before
    with live:
        for change in (lambda: storage().delete(min(before)), lambda: storage().write("a", b"")):
            with pytest.raises(StorageUnavailable, match="another installation"):
                change()


def test_storage_of_a_release_that_named_no_owner_is_not_taken_either(tmp_path):
    shutil.unpack_archive(RELEASED, tmp_path / "live" / "data")
    with Installation(tmp_path / "live") as live:
        live.command("backup", tmp_path / "backup.zip")
    copy = Installation(tmp_path / "copy", storage_url=tmp_path / "live" / "data" / "files")
    with copy:
        assert "another installation" in copy.refusal("restore", tmp_path / "backup.zip")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_what_a_killed_backup_wrote_does_not_stay(site, contest, tmp_path, number):
    folder = tmp_path / "backups"
    folder.mkdir()
    killed = f"""
import os, segboard.cli, app.workflows.backups as backups
backups.reflected_tables = lambda *_, **__: os.kill(os.getpid(), {number})
segboard.cli.main(["backup", "{folder}/first.zip"])
"""
    assert subprocess.run([sys.executable, "-c", killed]).returncode
    assert any(folder.iterdir()) == (number == signal.SIGKILL)
    site.command("backup", folder / "second.zip")
    assert [path.name for path in folder.iterdir()] == ["second.zip"]
