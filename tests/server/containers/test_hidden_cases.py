"""A phase that takes containers names no hidden case, and keeps the images that count.

These tests need no engine: each ends an entry's runs as a runner would.
"""

from datetime import timedelta

import pytest
from sqlalchemy import update

from app.containers.models import ContainerEntry
from app.containers.queueing import end_entry
from app.core.files import new_key
from app.core.orm import now
from app.core.storage import storage
from app.submissions.models import Submission
from app.workflows.retention import delete_old_archives
from segboard.problems import Problem, Refused
from segboard.scoring.checking import check
from segboard.scoring.manifest import Manifest
from tests.server.containers.conftest import Contest
from tests.server.routes import ALLOWED
from tests.server.site import CASES, archive, masks
from worker.execution import execute
from worker.leases import claim_next


def end_runs(site, number, predictions=None):
    """With these predictions or, without any, on a try-out case."""
    entry = site.db.get_one(ContainerEntry, number)
    if predictions:
        storage().write(key := new_key("outputs"), archive(predictions))
        entry.reached_hidden, entry.output_key = True, key
    end_entry(site.db, entry, [] if predictions else [Problem("", "crashed", "It crashed.")])
    site.db.commit()


@pytest.fixture
def scored(site):
    contest = Contest(site, tryout=CASES[:1], private_cases=CASES[2:3], reference_public=True)
    contest.upload(b"an image")
    end_runs(site, 1, masks(1, contest.cases))
    site.work()
    return contest


def answers(contest, **query):
    names = {"slug": "hearts", "phase": "main", "submission_id": 1}
    for method, path in ALLOWED:
        if method == "GET" and path.count("{") == sum(f"{{{name}}}" in path for name in names):
            client = contest.team.api if path.startswith("/api/") else contest.team.browser
            yield path, client.get("http://testserver" + path.format(**names), params=query)


def test_no_answer_names_a_hidden_case(scored):
    def naming():
        hidden = [case.encode() for case in CASES[1:4]]
        return [path for path, got in answers(scored) if any(c in got.content for c in hidden)]

    assert naming() == []
    organizer, url = scored.organizer, scored.phase.url
    for address in ("manifest", "example"):
        assert b"case_03" in organizer.api.get(f"{url}/{address}").content

    # A case that has a mask and no scan yet.
    organizer.api.post(f"{url}/versions", files={"file": archive(masks(0, CASES[:4]))})
    scored.site.work()
    assert "case_04" in organizer.browser.get(f"{url}/containers").text
    assert "case_04" not in scored.team.api.post(f"{url}/submissions", content=b"image").text
    assert naming() == []


def test_a_hidden_cases_name_cannot_be_guessed(scored):
    public, private, unknown = (
        {path: got.status_code for path, got in answers(scored, case=case) if "{sub" in path}
        for case in ("case_02", "case_03", "case_99")
    )
    assert public == private == unknown


@pytest.mark.parametrize("tryout", [[], CASES[:1]])
def test_a_teams_manifest_checks_the_tryout_cases(site, tryout):
    contest = Contest(site, tryout=tryout)
    manifest = Manifest.model_validate(site.api.get(f"{contest.phase.url}/manifest").json())
    assert list(manifest.grids) == tryout
    if tryout:
        assert list(check(contest.scans / "case_01.nii.gz", manifest).cases) == tryout
    else:
        with pytest.raises(Refused, match="no try-out cases"):
            check(contest.scans, manifest)


def test_the_check_of_a_containers_predictions_shows_only_in_quarters(site, monkeypatch):
    monkeypatch.setattr("worker.scoring._is_time_up", lambda *_: True)
    cases = [f"case_{number:02}" for number in range(8)]
    contest = Contest(site, cases=cases)
    url, seen = contest.upload(b"an image"), set()
    end_runs(site, 1, masks(1, cases))
    while claim := claim_next("scoring", "test"):
        execute(claim)
        if progress := contest.team.api.get(url).json()["progress"]:
            seen.add(progress["cases_done"])
    assert seen == {0, 2, 4, 6}


def test_a_second_run_that_is_rejected_keeps_the_ranked_entrys_image(scored, db):
    api, site = scored.organizer.api, scored.site
    api.post("/submissions/1/run-again").raise_for_status()
    end_runs(site, 2)
    site.work()
    api.delete(f"{scored.phase.url}/rejected-archives").raise_for_status()
    api.put("/challenges/hearts/retention", json={"days": 1, "confirm": True})
    db.execute(update(Submission).values(created_at=now() - timedelta(days=9)))
    delete_old_archives(db)
    db.commit()
    assert api.get("/submissions/2").json()["status"] == "rejected"
    assert api.get("/submissions/2/image").content == b"an image"


def test_the_reveal_waits_for_a_container_that_the_server_failed_on(site, db):
    contest = Contest(site)
    url, api, phase = contest.upload(b"an image"), contest.organizer.api, contest.phase.url
    db.get_one(ContainerEntry, 1).server_fault = "The runner died."
    end_runs(site, 1)
    site.work()
    api.post(f"{phase}/close")
    assert "scoring_failed" in api.post(f"{phase}/reveal").text
    api.post(f"{url}/withdraw")
    assert "keeps its quota" not in contest.team.browser.get(url).text
    assert api.post(f"{phase}/reveal").json()["revealed_at"]
