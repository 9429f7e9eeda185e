"""An image's way through the server, on a real engine."""

import io
import zipfile
from datetime import timedelta

from sqlalchemy import update

import segboard
from app.containers.models import ContainerRun
from app.core.orm import now
from app.core.storage import storage
from app.operations.stored_files import named_files
from app.submissions.models import Submission
from app.workflows.retention import delete_old_archives
from segboard.containers.limits import FAILURES
from tests.containers.engine import COPY_SCANS
from tests.server.site import CASES, archive, masks
from worker.execution import attempt, execute
from worker.images import unload_image
from worker.leases import JobFailure, claim_next, settle

COPY = COPY_SCANS["flare"]
TIMED = """
name = "timed"
labels = { RV = 1, MYO = 2, LV = 3 }
largest_component = 26
metrics = { dice = {}, wall_time = {}, peak_memory = {} }
ranking = { metrics = ["dice"], tie_break = "wall_time/mean" }
"""


def stored(folder):
    return [file.key for file in storage().files(folder)]


def test_an_image_is_scored_and_rescored_from_an_archive_that_its_team_never_gets(site, contest):
    run = contest(tryout=CASES[:1], protocol="acdc", reference_public=True)
    own, full = run.submit(f"ls inputs; {COPY}")
    expected = segboard.score(site.folder / "masks/hearts", run.scans, "acdc")
    assert (own["status"], full["summary"]) == ("scored", expected.summary)
    assert [one["log"] for one in own["container"]["runs"]] == ["case_01_0000.nii.gz\n"]
    assert [one["cases"] for one in full["container"]["runs"]] == [[case] for case in run.cases]
    for path in ("archive", "viewer/errors.nii.gz?case=case_02", "viewer/scan.nii.gz?case=case_02"):
        assert run.team.api.get(f"{own['url']}/{path}").status_code == 403
    kept = zipfile.ZipFile(io.BytesIO(run.organizer.api.get(f"{own['url']}/archive").content))
    assert kept.namelist() == [f"{case}.nii.gz" for case in run.cases]
    assert len(stored("outputs")) == 1

    run.organizer.api.post(
        f"{run.phase.url}/versions", files={"file": archive(masks(1, run.cases))}
    )
    site.work()
    again = run.organizer.api.get(own["url"]).json()
    assert (again["version"], again["summary"]["dice"]["mean"]) == (2, 1)
    assert again["container"] == full["container"]


def test_a_tryout_or_an_image_is_refused_in_full_and_for_free(contest):
    run = contest(tryout=CASES[:1])
    crashed, _ = run.submit("echo no weights; exit 7")
    assert crashed["problems"][0]["file"] == "case_01"
    assert "exit code was 7" in crashed["problems"][0]["message"]
    assert crashed["container"]["runs"][0]["log"] == "no weights\n"
    unreadable, _ = run.submit("echo text >outputs/case_01.nii.gz")
    assert unreadable["problems"][0]["file"] == "case_01.nii.gz"
    no_image, _ = run.submit(archive(masks()))
    assert "docker save" in no_image["problems"][0]["message"]
    assert {one["status"] for one in (crashed, unreadable, no_image)} == {"rejected"}
    assert run.quota_used() == 0


def test_time_breaks_a_tie_and_passes_through_the_feedback_policy(site, contest):
    run = contest("folder", protocol=TIMED, decimals=1)
    holding = "dd if=/dev/zero bs=30M count=1 2>/dev/null | sleep 3"
    own, full = run.submit(f"{holding}; {COPY_SCANS['folder']}")
    (whole,) = full["container"]["runs"]
    assert full["cases"]["case_02"]["wall_time"]["all"] == whole["seconds"] / 3 > 0.5
    assert full["summary"]["peak_memory"]["mean"] > 30
    assert own["summary"]["wall_time"]["mean"] == round(whole["seconds"] / 3, 1)
    assert (own["cases"], own["container"]["runs"]) == ({}, [])
    run.upload(COPY_SCANS["folder"], site.person("quick"))
    site.work()
    board = site.api.get(f"{run.phase.url}/leaderboard").json()["entries"]
    assert [(entry["team"], entry["rank"]) for entry in board] == [("quick", 1), ("team", 2)]


def test_a_case_without_output_is_a_missing_one_where_the_phase_allows_it(contest):
    run = contest(cases=CASES[:2], protocol=TIMED, missing="worst", limits={"case_seconds": 90})
    own, full = run.submit(f"test -e inputs/case_02* || {{ {COPY}; }}")
    assert (own["status"], own["notes"]) == ("scored", [])
    skipped = full["cases"]["case_02"]
    assert (skipped["dice"]["mean"], skipped["wall_time"]["mean"]) == (0, 90)


def test_a_hidden_failure_costs_quota_and_an_organizer_can_run_it_again(site, contest):
    run = contest("folder", limits={"case_seconds": 0.1})
    own, full = run.submit(f"ls /input; sleep 1; {COPY_SCANS['folder']}")
    assert own["problems"] == [{"file": "", "code": "time", "message": FAILURES["time"]}]
    assert (own["status"], run.quota_used(), own["container"]["runs"]) == ("rejected", 1, [])
    assert "0.3 s" in full["container"]["runs"][0]["failure"]
    assert run.team.api.get(f"{own['url']}/logs").text == ""
    assert "case_03.nii.gz" in run.organizer.api.get(f"{own['url']}/logs").text

    run.organizer.api.patch(run.phase.url, json={"containers": {"interface": "folder"}})
    second = run.organizer.api.post(f"{own['url']}/run-again").json()["url"]
    assert run.organizer.api.post(f"{own['url']}/run-again").status_code == 409
    site.work()
    run.team.api.post(f"{second}/final")
    third = run.organizer.api.post(f"{second}/run-again").json()["url"]
    assert run.team.api.get(second).json()["unranked_reason"] is None
    site.work()
    earlier, latest = (run.team.api.get(url).json() for url in (second, third))
    assert (earlier["unranked_reason"], latest["is_final"]) == ("withdrawn", True)
    assert (latest["status"], latest["created_at"]) == ("scored", own["created_at"])
    assert (run.quota_used(), len(stored("images"))) == (1, 1)

    assert {*stored("images"), *stored("outputs")} <= dict(named_files(site.db)).keys()
    run.team.api.post(f"{third}/withdraw")
    site.db.execute(update(Submission).values(created_at=now() - timedelta(days=9)))
    site.db.commit()
    run.organizer.api.put("/challenges/hearts/retention", json={"days": 1, "confirm": True})
    site.db.expire_all()
    delete_old_archives(site.db)
    site.db.commit()
    assert stored("images") + stored("outputs") == []


def test_teams_take_turns_and_see_hidden_progress_only_in_quarters(site, contest):
    run = contest(cases=[f"case_{number:02}" for number in range(1, 9)])
    urls = [run.upload(image) for image in ("exit 1", b"no image", b"no image")]
    urls.append(run.upload(b"no image", site.person("rival")))
    entries = [run.organizer.api.get(url).json() for url in urls]
    assert [entry["progress"]["place"] for entry in entries] == [1, 2, 4, 3]
    assert entries[0]["container"]["waits_for_runner"]
    execute(claim_next("containers", "test"))
    site.db.execute(update(ContainerRun).where(ContainerRun.id <= 4).values(is_done=True))
    site.db.commit()
    own, full = (person.api.get(urls[0]).json() for person in (run.team, run.organizer))
    assert (own["status"], own["progress"]["stage"]) == ("running", "hidden")
    assert (own["progress"]["cases_done"], full["progress"]["cases_done"]) == (2, 3)
    assert run.organizer.api.get(urls[1]).json()["progress"]["place"] == 1
    site.work()
    assert [run.organizer.api.get(url).json()["status"] for url in urls] == ["rejected"] * 4


def test_an_entry_waits_for_a_machine_that_can_run_it(
    site, contest, configure, podman, monkeypatch
):
    monkeypatch.setattr("worker.containers.REST_SECONDS", 0)
    run = contest("folder")
    url = run.upload(COPY_SCANS["folder"])
    configure(container_engine=f"unix://{site.folder}/absent.sock")
    failure = attempt(claim := claim_next("containers", "test"))
    assert (failure.kind, "absent.sock" in failure.detail) == ("pause", True)
    configure(container_engine=podman.url)
    execute(claim)

    # A fault that a container may have caused on hidden scans must not be a free way out.
    settle(site.db, claim_next("containers", "test"), JobFailure("limit", "It met case_02."))
    site.work()
    own, full = (person.api.get(url).json() for person in (run.team, run.organizer))
    assert (own["status"], run.quota_used()) == ("failed", 1)
    assert ("case_02" in str(own), "case_02" in str(full["hints"])) == (False, True)
    unload_image()
