"""Nothing that a team sees of its submission, nor when it sees it, depends on a private mask."""

import pytest
from sqlalchemy import select

from app.core.storage import storage
from app.jobs.models import Job
from segboard.scoring.predictions import Predictions
from tests.server.site import CASES, masks
from worker.execution import execute
from worker.leases import JobFailure, claim_next, settle
from worker.references import References

PUBLIC, PRIVATE = CASES[:4], CASES[4:]
OVERRUN = JobFailure("limit", "It needs more than the 120 s.", subject="case_06")
CRASH = JobFailure("crash", "The process crashed.")


@pytest.fixture
def opened(monkeypatch):
    """The cases whose masks scoring has opened."""
    cases, get = [], References.get

    def noting(self, key):
        reference = get(self, key)
        cases.append(reference.case)
        return reference

    monkeypatch.setattr(References, "get", noting)
    return cases


@pytest.fixture
def organizer(site):
    return site.person("organizer", is_operator=True)


@pytest.fixture
def team(site):
    return site.person("team-a")


def work_until_decided(team, number):
    while (seen := team.api.get(f"/submissions/{number}").json())["status"] in (
        "queued",
        "scoring",
    ):
        execute(claim_next("scoring", "test"))
    return seen


@pytest.mark.parametrize("code", ["missing_case", "unknown_label"])
def test_a_rejection_opens_no_mask(site, team, opened, code):
    phase, sent = site.phase(private_cases=PRIVATE), masks(1)
    if code == "missing_case":
        del sent["case_01"]
    else:
        sent["case_06"][0, 0, 0] = 9
    assert [problem["code"] for problem in site.submit(team, phase, sent)["problems"]] == [code]
    assert opened == []


@pytest.mark.parametrize("failure", [None, OVERRUN, CRASH])
@pytest.mark.parametrize(("feedback", "shown"), [("per_case", PUBLIC), ("none", [])])
def test_a_team_has_its_last_word_before_a_hidden_mask_is_opened(
    site, organizer, team, opened, feedback, shown, failure
):
    phase = site.phase(
        owner=organizer, private_cases=PRIVATE, feedback=feedback, missing="worst", total_quota=1
    )
    number = site.upload(team, phase, masks(1, CASES[:-1])).json()["id"]
    address = f"/submissions/{number}"

    def all_that_the_team_sees():
        api = [address, phase.url, f"{phase.url}/submissions", f"{phase.url}/leaderboard"]
        return [team.api.get(url).text for url in api], team.browser.get(address).text

    first = work_until_decided(team, number)
    assert (first["status"], opened) == ("scored", shown)
    assert "case_06: there is no prediction" in first["notes"][0]
    before = all_that_the_team_sees()
    assert organizer.api.get(address).json()["status"] == "scoring"

    while claim := claim_next("scoring", "test"):
        if failure:
            settle(site.db, claim, failure)
            site.db.commit()
        else:
            execute(claim)
    assert all_that_the_team_sees() == before
    assert site.upload(team, phase).status_code == 429

    if failure:
        assert failure.reason in organizer.api.get(address).json()["failure"]
        assert failure.reason in organizer.browser.get(address).text
        assert organizer.api.get(f"{phase.challenge.url}/export?cases=true&format=json").is_success
        viewer = organizer.api.get(f"{address}/viewer/errors.nii.gz?case=case_06")
        assert viewer.status_code == 404
        job = site.db.scalars(select(Job).filter_by(status="failed")).one()
        assert organizer.browser.post(f"/operations/jobs/{job.id}/retry").is_redirect
        assert all_that_the_team_sees() == before
        site.work()
    whole = organizer.api.get(address).json()
    assert (whole["status"], whole["failure"], list(whole["cases"])) == ("scored", None, CASES)


def test_private_cases_do_not_count_in_a_place_in_the_queue(site, team):
    phase = site.phase(private_cases=PRIVATE)
    work_until_decided(team, site.upload(team, phase).json()["id"])
    number = site.upload(team, phase, masks(2)).json()["id"]
    assert team.api.get(f"/submissions/{number}").json()["progress"]["place"] == 1


def test_an_overrun_on_a_public_mask_is_not_the_teams_fault(site, team):
    number = site.upload(team, site.phase()).json()["id"]
    execute(claim_next("scoring", "test"))
    settle(site.db, claim_next("scoring", "test"), OVERRUN)
    site.db.commit()
    assert team.api.get(f"/submissions/{number}").json()["status"] == "failed"


def test_the_reveal_waits_for_the_private_cases(site, organizer, team):
    phase = site.phase(owner=organizer, private_cases=PRIVATE)
    work_until_decided(team, site.upload(team, phase).json()["id"])
    organizer.api.post(f"{phase.url}/close").raise_for_status()
    assert organizer.api.post(f"{phase.url}/reveal").status_code == 409
    site.work()
    organizer.api.post(f"{phase.url}/reveal").raise_for_status()
    assert [row["rank"] for row in team.api.get(f"{phase.url}/leaderboard").json()["entries"]] == [
        1
    ]


def test_an_accepted_upload_of_labels_is_opened_and_decoded_once(site, team, monkeypatch):
    phase, decoded, archives = site.phase(private_cases=PRIVATE), [], []
    decode, open_file = Predictions.decode, storage().open
    monkeypatch.setattr(Predictions, "decode", lambda *a: decoded.append(a[1]) or decode(*a))
    monkeypatch.setattr(storage(), "open", lambda key: archives.append(key) or open_file(key))
    assert site.submit(team, phase)["status"] == "scored"
    assert decoded == CASES
    assert sum(key.startswith("archives/") for key in archives) == 1
