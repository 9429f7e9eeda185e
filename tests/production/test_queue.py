"""Claims, leases, slices and turns, stepped through in one process."""

import io
import itertools
import tarfile
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import pytest
from sqlalchemy import select, update

import segboard
from app.accounts.users import create_user, find_user
from app.core.database import session
from app.core.orm import now
from app.core.storage import StorageUnavailable, storage
from app.jobs.models import Job, WorkerRecord
from app.jobs.tasks import enqueue, is_pending, task
from app.submissions.models import Batch, DecodedMask, Score
from app.submissions.queueing import Progress, enqueue_score, progress_of
from segboard.scoring.predictions import Predictions
from tests.hostile import zipped
from tests.inline import run_queued_jobs
from tests.production.contest import Contest, mask_file, stored_summary
from worker.execution import attempt, execute
from worker.leases import JobFailure, claim_next, reclaim_expired, renew, settle, startable_tasks
from worker.service import _pass_on
from worker.tasks import TASKS

CRASH = JobFailure("crash", "The process crashed.", "operators' detail")


def claim(queue="scoring"):
    return claim_next(queue, "test")


def in_transaction(function, *arguments, **named):
    with session() as db:
        result = function(db, *arguments, **named)
        db.commit()
        return result


def rows(model):
    with session() as db:
        return db.scalars(select(model)).all()


def expire_leases():
    past = update(Job).values(lease_ends_at=now() - timedelta(seconds=1))
    in_transaction(lambda db: db.execute(past))


def add_idle_worker(processes, name="idle"):
    record = WorkerRecord(
        name=name,
        release="",
        processes={"scoring": processes},
        started_at=now(),
        alive_until=now() + timedelta(hours=1),
    )
    in_transaction(lambda db: db.add(record))


@pytest.fixture
def one_case_a_slice(monkeypatch):
    slow_clock = SimpleNamespace(monotonic=itertools.count(0, 1000).__next__)
    monkeypatch.setattr("worker.scoring.time", slow_clock)


@pytest.fixture
def team(site):
    return site.add_user("team-a")


def test_a_job_is_claimed_once(site, contest, team):
    number = site.submit(team, contest.archive(1))
    assert claim().submission_id == number
    assert claim() is None
    assert site.submission(team, number)["status"] == "scoring"


def test_a_worker_that_lost_its_lease_cannot_record(site, contest, team):
    site.count_recordings()
    number = site.submit(team, contest.archive(1))
    stale = claim()
    expire_leases()
    assert in_transaction(reclaim_expired) == 1
    fresh = claim()
    execute(stale)
    in_transaction(settle, stale, JobFailure("limit", "Too slow."))
    assert site.submission(team, number)["status"] == "scoring"
    for again in (fresh, fresh, stale):
        execute(again)
    scoring = claim()
    assert claim() is None
    for again in (scoring, scoring, stale):
        execute(again)
    assert site.recordings() == [number]
    assert stored_summary(number) == contest.offline(contest.archive(1))


def test_a_heartbeat_keeps_the_lease(site, contest, team):
    site.submit(team, contest.archive(1))
    held = claim()
    expire_leases()
    in_transaction(renew, [held.lease])
    assert in_transaction(reclaim_expired) == 0


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_idle_workers_share_a_submission(site, contest, team, order):
    add_idle_worker(processes=4)
    number = site.submit(team, contest.archive(1))
    claims = [claim(), claim()]
    assert claim() is None  # 16 cases are worth no more than two shares
    execute(claims[order[0]])
    assert in_transaction(progress_of, 1) == Progress(None, 8, 16)
    execute(claims[order[1]])
    claims = [claim(), claim()]
    execute(claims[order[0]])
    assert in_transaction(progress_of, 1) == Progress(None, 8, 16, "public")
    execute(claims[order[1]])
    assert stored_summary(number) == contest.offline(contest.archive(1))
    assert not rows(Batch)
    assert not rows(DecodedMask)


def test_a_busy_worker_passes_a_message_on_only_while_another_is_idle(site, contest, team):
    def is_passed_on(retries=0):
        message = mock.Mock(request=SimpleNamespace(retries=retries))
        _pass_on(message, "scoring")
        return message.retry.called

    add_idle_worker(1, "first")
    for entry in (1, 2):
        site.submit(team, contest.archive(entry))
    claim()
    assert not is_passed_on()
    add_idle_worker(1, "second")
    assert is_passed_on()
    assert not is_passed_on(retries=2)
    claim()
    assert not is_passed_on()


def tar_gz(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def test_a_tar_gz_scores_the_same_in_slices(site, contest, team, one_case_a_slice):
    number = site.submit(team, tar_gz(contest.files(1)))
    run_queued_jobs()
    assert stored_summary(number) == contest.offline(contest.archive(1))


@pytest.mark.parametrize(("opening_seconds", "shares"), [(0, 2), (60, 1)])
def test_a_large_upload_is_shared_only_once_it_proves_quick_to_open(
    site, team, one_case_a_slice, monkeypatch, opening_seconds, shares
):
    monkeypatch.setattr("app.submissions.queueing.SHARED_UNOPENED_BYTES", 0)
    add_idle_worker(processes=4)
    site.submit(team, Contest(site, cases=20).archive(1))
    assert len(rows(Job)) == 1
    clock = SimpleNamespace(monotonic=iter([0, opening_seconds]).__next__)
    monkeypatch.setattr("worker.archives.time", clock)
    execute(claim())
    assert len(rows(Job)) == shares


def test_a_full_disk_does_not_reject_a_tar_gz(site, contest, team, monkeypatch):
    number = site.submit(team, tar_gz(contest.files(1)))
    job = claim()
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
        failure = attempt(job)
    assert failure.wait_seconds > 0
    in_transaction(settle, job, replace(failure, wait_seconds=0))
    run_queued_jobs()
    assert site.submission(team, number)["status"] == "scored"


def test_slices_list_every_problem_once(site, contest, team, one_case_a_slice):
    files = contest.files(1)
    del files["case_003.nii.gz"]
    files["case_001.nii.gz"] = mask_file(1, label=7)
    files["case_015.nii.gz"] = mask_file(1, side=30)
    number = site.submit(team, zipped(files))
    run_queued_jobs()
    with pytest.raises(ValueError, match="case_003") as offline:
        contest.offline(zipped(files))
    listed = site.outcome(team, number)["problems"]
    assert len(listed) == 3
    assert [problem["code"] for problem in listed] == [p.code for p in offline.value.problems]


def test_teams_take_turns_and_rescoring_comes_last(site, contest, team, one_case_a_slice):
    rescored = site.submit(site.add_user("team-c"), contest.archive(9))
    in_transaction(lambda db: enqueue_score(db, db.get_one(Score, 1), background=True))
    many = [site.submit(team, contest.archive(entry)) for entry in range(1, 5)]
    other = site.submit(site.add_user("team-b"), contest.archive(5))
    assert in_transaction(progress_of, other) == Progress(3, 0, 16)
    order = []
    while job := claim():
        order.append(job.submission_id)
        execute(job)
    # Team B needs 32 turns, and team A gets one for each of them, however much it has queued.
    finished_at = len(order) - order[::-1].index(other)
    assert finished_at <= 2 * 32 + 2
    assert set(order[:finished_at]) == {*many, other}
    assert order[-32:] == [rescored] * 32


def test_a_small_upload_is_scored_right_after_its_check(site, contest):
    numbers = [site.submit(site.add_user(f"team-{n}"), contest.archive(n)) for n in (1, 2)]
    order = []
    while job := claim():
        order.append(job.submission_id)
        execute(job)
    assert order == [numbers[0]] * 2 + [numbers[1]] * 2


@pytest.mark.parametrize("processes", [1, 2])
def test_each_file_is_decoded_once(site, contest, team, processes):
    add_idle_worker(processes)
    number = site.submit(team, contest.archive(1))
    counting = {"autospec": True, "side_effect": Predictions.decode}
    with mock.patch.object(Predictions, "decode", **counting) as decode:
        execute(claim())
        # Only a check that is shared puts its masks where other processes find them.
        assert len(rows(DecodedMask)) == (8 if processes == 2 else 0)
        run_queued_jobs()
    assert decode.call_count == 16
    assert stored_summary(number) == contest.offline(contest.archive(1))


def test_a_mask_that_is_too_large_to_keep_is_decoded_again(site, contest, team, monkeypatch):
    monkeypatch.setattr("worker.decoded_masks.MAX_RUNS", 1)
    number = site.submit(team, tar_gz(contest.files(1)))
    execute(claim())
    assert not rows(DecodedMask)
    run_queued_jobs()
    assert stored_summary(number) == contest.offline(contest.archive(1))


def test_crashes_are_capped_cost_no_quota_and_can_be_retried(site, contest, team):
    add_idle_worker(processes=2)
    number = site.submit(team, contest.archive(1))
    execute(claim())
    for _ in range(5):
        assert site.submission(team, number)["status"] == "scoring"
        in_transaction(settle, claim(), CRASH)
    failed = site.submission(team, number)
    assert failed["status"] == "failed"
    assert "crashed" in failed["problems"][0]["message"]
    assert "operators' detail" not in str(failed)
    assert site.query("SELECT id FROM submissions WHERE uses_quota") == []
    assert claim() is None

    operator = site.add_user("operator", is_operator=True)
    assert "operators&#39; detail" in site.http.get("/operations", headers=operator).text
    retry = f"/operations/jobs/{rows(Job)[0].id}/retry"
    assert site.http.post(retry, headers=team).status_code == 403
    assert site.http.post(retry, headers=operator).status_code == 303
    assert site.http.post(retry, headers=operator).status_code == 404
    run_queued_jobs()
    assert site.submission(team, number)["status"] == "scored"
    assert stored_summary(number) == contest.offline(contest.archive(1))


@pytest.mark.parametrize("has_switched", [False, True])
def test_a_retry_reaches_the_board_of_a_version_made_since_the_failure(site, team, has_switched):
    organizer = site.add_user("organizer", may_create_challenges=True, is_operator=True)
    contest, phase = Contest(site, owner="organizer"), "/api/v1/challenges/test/phases/main"
    site.submit(site.add_user("team-b"), contest.archive(2))
    run_queued_jobs()
    number = site.submit(team, contest.archive(1))
    while job := claim():
        in_transaction(settle, job, CRASH)
    [failed] = rows(Job)
    site.http.post(f"{phase}/versions", headers=organizer, files={"reason": (None, "again")})
    execute(claim("background"))
    if has_switched:
        run_queued_jobs()
    assert site.http.post(f"/operations/jobs/{failed.id}/retry", headers=organizer).is_redirect
    assert site.submission(team, number)["status"] == "queued"
    run_queued_jobs()
    assert site.query("SELECT status FROM versions ORDER BY id") == [("retired",), ("live",)]
    board = site.http.get(f"{phase}/leaderboard").json()
    assert {entry["team"] for entry in board["entries"]} == {"team-a", "team-b"}
    assert site.submission(team, number)["status"] == "scored"
    assert not rows(Job)


def test_a_limit_rejects_at_once_and_ends_the_other_shares(site, contest, team):
    add_idle_worker(processes=2)
    number = site.submit(team, contest.archive(1))
    first, second = claim(), claim()
    in_transaction(settle, first, JobFailure("limit", "Too slow.", subject="case_002"))
    execute(second)
    problems = site.submission(team, number)["problems"]
    assert problems == [{"file": "case_002", "code": "limit", "message": "Too slow."}]
    assert not rows(Job)
    assert not rows(Batch)
    assert not rows(DecodedMask)


def test_an_outage_at_any_read_is_nobodys_fault(site, contest, team, monkeypatch):
    class Failing(io.BytesIO):
        def count(self):
            if next(reads) == failing_read:
                raise StorageUnavailable

        def read(self, *size):
            self.count()
            return super().read(*size)

        def readinto(self, buffer):
            self.count()
            return super().readinto(buffer)

    archive = contest.archive(1)
    number = site.submit(team, archive)
    real_open = storage().open
    monkeypatch.setattr(
        storage(), "open", lambda key: Failing(archive) if "archives" in key else real_open(key)
    )
    for failing_read in itertools.count():  # noqa: B007 - read by Failing
        reads = itertools.count()
        job = claim()
        if not (failure := attempt(job)):
            break
        assert failure.kind == "pause"
        in_transaction(settle, job, replace(failure, wait_seconds=0))
    assert failing_read > 16
    run_queued_jobs()
    assert stored_summary(number) == contest.offline(archive)


def note_failure(db, reason, name):
    create_user(db, f"{name}-failed")


@task("tests.add_user", on_failure=note_failure)
def add_user(db, name):
    create_user(db, name)
    if name == "broken":
        raise RuntimeError("after a write")


@pytest.fixture(autouse=True)
def known_task(monkeypatch):
    monkeypatch.setitem(TASKS, add_user.name, add_user)


def test_a_waiting_job_is_not_queued_twice_and_twins_never_run_together(site):
    in_transaction(enqueue, add_user, delay=3600, name="later")
    assert claim("background") is None
    in_transaction(enqueue, add_user, name="later")
    assert len(rows(Job)) == 1
    running = claim("background")
    in_transaction(enqueue, add_user, name="later")
    assert claim("background") is None
    execute(running)
    assert in_transaction(is_pending, add_user, name="later")
    assert not in_transaction(is_pending, add_user, name="other")
    assert claim("background")


def test_a_failing_job_writes_nothing_but_its_failure(site):
    in_transaction(enqueue, add_user, name="broken")
    while job := claim("background"):
        in_transaction(settle, job, attempt(job))
    assert in_transaction(find_user, "broken") is None
    assert in_transaction(find_user, "broken-failed")
    assert "after a write" in rows(Job)[0].error


def test_a_job_of_a_newer_releases_task_waits_and_holds_nothing_up(site, contest, team):
    add_idle_worker(processes=1)
    in_transaction(lambda db: db.add(Job(lane="scoring", task="newer", arguments={}, key="")))
    site.submit(team, contest.archive(1))
    assert in_transaction(startable_tasks, "scoring") == ["segboard.score_submission"]
    run_queued_jobs()
    assert [(job.task, job.status) for job in rows(Job)] == [("newer", "queued")]


def test_a_reference_set_that_does_not_fit_is_not_prepared_again_and_again(site, monkeypatch):
    organizer = site.add_user("organizer", may_create_challenges=True)
    Contest(site, cases=1, owner="organizer")
    versions = "/api/v1/challenges/test/phases/main/versions"
    site.http.post(versions, headers=organizer, files={"reason": (None, "again")})
    monkeypatch.setattr(storage(), "reserve", 2**60)
    failure = attempt(claim("background"))
    assert (failure.kind, failure.reason) == ("pause", "The storage is full.")
    assert failure.wait_seconds >= 60


def test_a_worker_left_over_from_an_older_release_leaves_the_score_to_a_newer_one(
    site, contest, team, monkeypatch
):
    number = site.submit(team, contest.archive(1))
    job = claim()
    with monkeypatch.context() as patch:
        patch.setattr(segboard, "SCORING_VERSION", segboard.SCORING_VERSION - 1)
        failure = attempt(job)
    assert site.query("SELECT status FROM scores") == [("scoring",)]
    in_transaction(settle, job, replace(failure, wait_seconds=0))
    run_queued_jobs()
    assert stored_summary(number) == contest.offline(contest.archive(1))
