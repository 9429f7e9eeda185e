import os
import time
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select, text, update

from app.challenges.models import Version
from app.core.database import session
from app.core.orm import now
from app.core.settings import forget_cached
from app.core.storage import storage
from app.jobs.models import Job
from app.submissions.models import Submission
from tests.inline import run_queued_jobs
from tests.processes import Installation
from tests.production.contest import Contest
from tests.services import HOST, free_ports
from worker.references import DiskCache, References
from worker.service import queue_hourly_tasks
from worker.tasks import HOURLY_TASKS


def samples(page):
    families = text_string_to_metric_families(page)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


@pytest.mark.parametrize("path", ["/metrics", "/operations"])
def test_only_operators_look_inside(site, path):
    organizer = site.add_user("organizer", may_create_challenges=True)
    assert site.http.get(path).status_code == 303
    assert site.http.get(path, headers=organizer).status_code == 403
    assert site.http.get(path, headers=site.add_user("operator", is_operator=True)).is_success


def test_metrics_show_the_queue(site, contest):
    operator = site.add_user("operator", is_operator=True)
    site.submit(operator, contest.archive(1))
    found = samples(site.http.get("/metrics", headers=operator).text)
    assert found["segboard_jobs", "scoring", "queued"] == 1
    assert found["segboard_submissions", "queued"] == 1
    assert found["segboard_workers",] == 0
    assert found["segboard_longest_wait_seconds",] > 0


def test_readiness_needs_the_database_but_not_the_broker(site, contest, monkeypatch):
    team, [closed] = site.add_user("team-a"), free_ports(1)
    monkeypatch.setenv("SEGBOARD_BROKER_URL", f"redis://{HOST}:{closed}")
    forget_cached()
    answer = site.http.get("/readyz")
    assert answer.status_code == 200
    assert [name for name, passes in answer.json().items() if not passes] == ["broker", "workers"]
    site.submit(team, contest.archive(1))

    monkeypatch.setenv("SEGBOARD_DATABASE_URL", f"postgresql://nobody@{HOST}:{closed}/none")
    forget_cached()
    assert site.http.get("/readyz").status_code == 503
    assert site.http.get("/healthz").status_code == 200
    assert site.upload(team, contest.archive(2)).status_code == 503
    monkeypatch.undo()


def test_hourly_tasks_run_and_delete_only_this_installations_stray_files(site, contest):
    site.submit(site.add_user("team-a"), contest.archive(1))
    [named] = [file.key for file in storage().files("archives")]
    days_old = {named: 3, "archives/stray": 3, "archives/arriving": 0, "archives/foreign": 9}
    for key, days in days_old.items():
        if key != named:
            storage().write(key, b"1")
        os.utime(storage().path(key), (time.time() - days * 86400,) * 2)
    with session() as db:
        db.execute(update(Submission).values(created_at=now() - timedelta(days=5)))
        db.commit()
    for _worker in range(2):
        queue_hourly_tasks()
    assert site.query("SELECT count(*) FROM jobs") == [(len(HOURLY_TASKS) + 1,)]
    run_queued_jobs()
    assert {file.key for file in storage().files("archives")} == days_old.keys() - {
        "archives/stray"
    }


def test_reference_caches_keep_to_their_limits(site, contest, tmp_path):
    with session() as db:
        version = db.get_one(Version, 1)
        keys = [version.reference_key(case) for case in version.grids]
    limit = 4 * max(len(storage().read(key)) for key in keys)
    disk = DiskCache(tmp_path / "cache", limit)
    references = References(limit, disk)
    for key in keys:
        last = references.get(key)
        assert sum(copy.size for copy in disk.copies.files()) <= limit
    assert 1 <= len(references.loaded) < len(keys)
    storage().delete_folder("references")
    assert References(limit, disk).get(keys[-1]).case == last.case
    with pytest.raises(FileNotFoundError):
        References(limit, disk).get(keys[0])


def test_a_set_too_large_for_the_memory_cache_keeps_a_part_and_yields_to_the_next(site, contest):
    Contest(site, "other")
    with session() as db:
        versions = db.scalars(select(Version)).all()
        sets = [[version.reference_key(case) for case in version.grids] for version in versions]
    references = References(sum(len(storage().read(key)) for key in sets[0][:12]), None)
    for keys in sets:
        first = [references.get(key) for key in keys]
        kept = [references.get(key) is earlier for key, earlier in zip(keys, first, strict=True)]
        assert kept == [True] * 12 + [False] * 4


def test_postgresql_ends_a_silent_writer_but_not_a_reader(tmp_path, postgres_url):
    limit = text("SHOW idle_in_transaction_session_timeout")
    with Installation(tmp_path, database_url=postgres_url), session() as db:
        for _ in range(2):
            assert db.scalar(limit) == "0"
            db.execute(update(Job).values(error=""))
            assert db.scalar(limit) == "1min"
            db.commit()


def test_other_users_can_read_nothing_in_a_folder_that_they_can_enter(tmp_path):
    data = tmp_path / "data"
    (data / "files").mkdir(parents=True)
    with Installation(tmp_path) as site:
        Contest(site, cases=1)
        modes = {path.name: path.stat().st_mode for path in data.rglob("*") if path.is_file()}
    assert {"segboard.db", "segboard.db-wal", "example.zip"} < modes.keys()
    assert [name for name, mode in modes.items() if mode & 0o077] == []
