"""`segboard serve` with its embedded worker, and `segboard worker`, as real processes."""

import signal

import numpy as np
import pytest

from tests import hostile
from tests.processes import Installation
from tests.production.contest import Contest, stored_summary
from tests.production.faults import filled, small_disk
from tests.services import wait_until

pytestmark = pytest.mark.slow


def frozen_at_work(site, server, contest, team):
    """Score one entry, which shows that the process is warm, and stop it under the next."""
    assert site.outcome(team, site.submit(team, contest.archive(1)))["status"] == "scored"
    wait_until(lambda: len(site.logged(message="Job done", submission=1)) == 2, "both stages")
    [process] = server.job_processes()
    wait_until(lambda: process.status() == "sleeping", "it to wait for the next job")
    process.suspend()
    number = site.submit(team, contest.archive(2))
    wait_until(lambda: site.submission(team, number)["status"] == "scoring", "the claim")
    return number


def test_after_kill_9_a_restart_scores_each_submission_exactly_once(tmp_path):
    with Installation(tmp_path, lease_seconds=3) as site:
        contest, team = Contest(site), site.add_user("team-a")
        site.count_recordings()
        server = site.serve()
        frozen_at_work(site, server, contest, team)
        for entry in (3, 4):
            site.submit(team, contest.archive(entry))
        statuses = site.query("SELECT status FROM submissions ORDER BY id")
        assert statuses == [("scored",), ("scoring",), ("queued",), ("queued",)]
        server.stop(signal.SIGKILL)

        site.serve()
        for number in (1, 2, 3, 4):
            assert site.outcome(team, number)["status"] == "scored"
            assert stored_summary(number) == contest.offline(contest.archive(number))
        assert site.recordings() == [1, 2, 3, 4]


def test_sigterm_hands_back_what_cannot_be_finished(tmp_path):
    with Installation(tmp_path, shutdown_seconds=0.2) as site:
        contest, team = Contest(site), site.add_user("team-a")
        server = site.serve()
        frozen_at_work(site, server, contest, team)
        server.stop(signal.SIGTERM)
        jobs = site.query("SELECT status, failures FROM jobs WHERE lane = 'scoring'")
        assert jobs == [("queued", 0)]
        assert not site.query("SELECT * FROM workers")
        assert not list((tmp_path / "data" / "scratch").iterdir())

        about_first = {line["message"] for line in site.logged(submission=1)}
        assert about_first == {"Score queued", "Job done"}


def test_a_full_disk_refuses_uploads_and_loses_nothing(tmp_path):
    with (
        small_disk(tmp_path / "disk") as disk,
        Installation(tmp_path, data_dir=disk / "data", limits__disk_reserve_bytes=2**20) as site,
    ):
        contest, team = Contest(site), site.add_user("team-a")
        site.serve()
        before = site.submit(team, contest.archive(1))
        with filled(disk):
            assert site.upload(team, contest.archive(2)).status_code in (503, 507)
            assert not site.http.get("/readyz").json()["disk_space"]
            assert site.http.get("/api/v1/challenges/test/phases/main/leaderboard").is_success
            # What a dead process left may be the very thing that fills the disk.
            abandoned = disk / "data" / "scratch" / ("0" * 32)
            abandoned.mkdir()
            wait_until(lambda: not abandoned.exists(), "the sweep", 20)
        after = site.submit(team, contest.archive(2))
        assert [site.outcome(team, n)["status"] for n in (before, after)] == ["scored"] * 2
        assert site.query("SELECT count(*) FROM submissions") == [(2,)]


def test_hostile_archives_are_rejected_within_2_gib_and_scoring_goes_on(tmp_path):
    archives = [
        hostile.inflating_member("case_000", (32, 32, 32), np.diag([2, 2, 3, 1])),
        hostile.giant_header("case_000"),
        hostile.many_members(),
    ]
    with Installation(tmp_path, process_memory="2GiB", case_seconds=5) as site:
        contest, team = Contest(site, cases=1), site.add_user("team-a")
        server = site.serve()
        codes, processes = [], set()
        for entry, archive in enumerate(archives, 1):
            bad, good = site.submit(team, archive), site.submit(team, contest.archive(entry))
            rejected = site.outcome(team, bad)
            assert rejected["status"] == "rejected"
            codes += [problem["code"] for problem in rejected["problems"]]
            assert site.outcome(team, good)["status"] == "scored"
            processes.update(server.job_processes())
        # The reader refused each by itself: the process never had to be killed for a limit.
        assert codes == ["too_large", "wrong_shape", "too_many_members"]
        assert len(processes) == 1
