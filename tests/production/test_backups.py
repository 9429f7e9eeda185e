import errno
import json
import os
import shutil
import stat
import zipfile

import pytest
from fastapi.testclient import TestClient

from app.core.settings import forget_cached
from app.core.storage import storage
from app.http.application import create_app
from app.workflows import backups
from app.workflows.backups import write_backup
from app.workflows.restoring import restore_backup
from segboard.problems import Refused
from tests.inline import run_queued_jobs
from tests.processes import Installation
from tests.production.contest import Contest, stored_summary

CHALLENGE = "/api/v1/challenges/test"
PHASE = f"{CHALLENGE}/phases/main"
PUBLISHED = [
    f"{PHASE}/leaderboard",
    f"{CHALLENGE}/export?format=csv",
    f"{CHALLENGE}/export?format=json",
    f"{CHALLENGE}/announcements",
    f"{CHALLENGE}/questions",
    "/api/v1/submissions/1/archive",
]


def published(site, organizer):
    return [site.http.get(path, headers=organizer).raise_for_status().content for path in PUBLISHED]


@pytest.fixture
def place(request, tmp_path):
    def installation(name, kind):
        settings = {}
        if kind == "scaled out":
            settings["database_url"] = request.getfixturevalue("postgres_server").new_database()
            settings["storage_url"] = f"{request.getfixturevalue('s3_url')}/{name}"
        return Installation(tmp_path / name, **settings)

    return installation


@pytest.mark.parametrize(
    ("source", "target"), [("one", "one"), ("one", "scaled out"), ("scaled out", "one")]
)
def test_backup_wipe_and_restore_change_nothing(place, tmp_path, source, target):
    backup, web = tmp_path / "backup.zip", TestClient(create_app())
    with place("old", source) as site:
        site.http = web
        organizer = site.add_user("organizer", may_create_challenges=True)
        contest = Contest(site, owner="organizer")
        for entry in (1, 2, 3):
            site.submit(site.add_user(f"team-{entry}"), contest.archive(entry))
        site.submit(site.add_user("team-4"), contest.archive(4, label=9))
        run_queued_jobs()
        site.submit(site.add_user("team-5"), contest.archive(5))
        for kind, message in (("announcements", {"title": "A"}), ("questions", {"text": "Q?"})):
            web.post(f"{CHALLENGE}/{kind}", json=message, headers=organizer).raise_for_status()
        before = published(site, organizer)
        expected = {entry: contest.offline(contest.archive(entry)) for entry in (1, 2, 3, 5)}
        site.command("backup", backup)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    shutil.rmtree(tmp_path / "old")

    with place("new", target) as site:
        site.http = web
        site.command("restore", backup)
        assert published(site, organizer) == before
        run_queued_jobs()
        assert {entry: stored_summary(entry) for entry in expected} == expected

        web.post(f"{PHASE}/versions", headers=organizer, files={"reason": (None, "again")})
        run_queued_jobs()
        assert site.query("SELECT status FROM versions ORDER BY id") == [("retired",), ("live",)]
        assert {entry: stored_summary(entry) for entry in expected} == expected
        assert site.submit(site.add_user("team-6"), contest.archive(6)) == 6


def test_what_arrives_during_a_backup_is_whole_or_absent(site, contest, tmp_path, monkeypatch):
    team, tables = site.add_user("team-a"), backups.reflected_tables
    snapshot = backups._snapshot

    def after_a_submission(step):
        return lambda *args, **named: site.submit(team, contest.archive(1)) and step(*args, **named)

    with monkeypatch.context() as patch:
        patch.setattr(backups, "_snapshot", after_a_submission(snapshot))
        patch.setattr(backups, "reflected_tables", after_a_submission(tables))
        write_backup(tmp_path / "backup.zip")
    assert len(site.query("SELECT id FROM submissions")) == 2
    with Installation(tmp_path / "new") as new:
        restore_backup(tmp_path / "backup.zip")
        run_queued_jobs()
        assert new.query("SELECT status FROM submissions") == [("scored",)]


def test_nothing_is_overwritten(site, contest, tmp_path):
    site.add_user("team-a")
    write_backup(tmp_path / "backup.zip")
    with pytest.raises(Refused, match="exists already"):
        write_backup(tmp_path / "backup.zip")
    with pytest.raises(Refused, match="among the files"):
        write_backup(tmp_path / "data" / "files" / "backup.zip")
    with pytest.raises(Refused, match="not empty"):
        restore_backup(tmp_path / "backup.zip")


def test_a_damaged_or_newer_backup_is_refused_and_leaves_no_rows(site, contest, tmp_path):
    good, bad = tmp_path / "good.zip", tmp_path / "bad.zip"
    write_backup(good)
    data = bytearray(good.read_bytes())
    with zipfile.ZipFile(good) as archive:
        member = archive.getinfo("tables/versions.jsonl")
    data[member.header_offset + member.compress_size] ^= 0xFF
    with Installation(tmp_path / "new") as new:
        for damaged in (data, data[:-100], contest.archive(1)):
            bad.write_bytes(damaged)
            with pytest.raises(Refused, match="damaged"):
                restore_backup(bad)
            assert not new.query("SELECT * FROM challenges")
        with zipfile.ZipFile(bad, "w") as archive:
            archive.writestr("backup.json", json.dumps({"format": 1, "migration": "future"}))
        with pytest.raises(Refused, match="newer release"):
            restore_backup(bad)
        restore_backup(good)
        assert new.query("SELECT slug FROM challenges") == [("test",)]


def test_a_backup_that_would_lack_files_is_refused(site, contest, tmp_path, monkeypatch):
    backup, scandir = tmp_path / "backup.zip", os.scandir

    def deny_references(folder):
        if str(folder).endswith("references"):
            raise PermissionError(errno.EACCES, "Permission denied", folder)
        return scandir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", deny_references)
        with pytest.raises(Refused, match="Permission denied"):
            write_backup(backup)
    monkeypatch.setenv("SEGBOARD_STORAGE_URL", str(tmp_path / "another"))
    forget_cached()
    with pytest.raises(Refused, match="does not hold this installation's files"):
        write_backup(backup)
    monkeypatch.undo()
    assert not backup.exists()


def test_a_backup_follows_a_linked_folder(site, contest, tmp_path):
    whole = write_backup(tmp_path / "whole.zip")
    references = storage().path("references")
    references.symlink_to(references.rename(tmp_path / "moved"))
    assert write_backup(tmp_path / "linked.zip") == whole


def test_a_restore_does_not_take_over_newer_files(site, contest, tmp_path):
    """No restored row would name them, so housekeeping would delete them."""
    write_backup(tmp_path / "before.zip")
    site.submit(site.add_user("team-a"), contest.archive(1))
    write_backup(tmp_path / "after.zip")
    with Installation(tmp_path / "new", storage_url=storage().path("")):
        with pytest.raises(Refused, match="not in this backup"):
            restore_backup(tmp_path / "before.zip")
        restore_backup(tmp_path / "after.zip", take_over_storage=True)
