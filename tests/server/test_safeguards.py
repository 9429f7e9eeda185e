"""What organizers and teams do by mistake loses nothing, and pages say what is so."""

import re
from datetime import timedelta

import pytest
from alembic import command
from sqlalchemy import delete, select, update

from app.core.database import changing_tables
from app.core.orm import now
from app.jobs.models import Job
from app.submissions.models import Score, Submission
from app.workflows.retention import delete_old_archives
from migrations import configuration
from tests.server.routes import ALLOWED
from tests.server.site import CASES, archive, masks
from tests.server.test_versions import revise, version
from tests.server.world import World
from worker.execution import execute
from worker.leases import JobFailure, claim_next, settle

COUNTS = "This is the entry that counts"


@pytest.fixture
def owner(site):
    return site.person("organizer")


def code(answer):
    return answer.json()["problems"][0]["code"]


def test_a_final_entry_is_said_to_count_only_while_it_does(site, owner):
    phase, team = site.phase(owner=owner, asks_paper=True), site.person("team-a")
    url = site.submit(team, phase)["url"]
    team.api.post(f"{url}/final")
    assert COUNTS not in team.browser.get(url).text
    team.api.put(f"{url}/paper", content=b"%PDF-1.7")
    assert COUNTS in team.browser.get(url).text
    owner.api.post(f"{url}/disqualify", json={"reason": "Copied"})
    assert COUNTS not in team.browser.get(url).text


def test_the_reveal_waits_for_a_correction(site, owner):
    phase = site.phase(owner=owner)
    site.submit(site.person("team-a"), phase)
    owner.api.post(f"{phase.url}/close")
    revise(owner, phase, masks(0, [*CASES, "case_07"]))
    for status in ("preparing", "rescoring"):
        assert version(owner, phase, 2)["status"] == status
        assert code(owner.api.post(f"{phase.url}/reveal")) == "correction_waits"
        site.work()
    owner.api.post(f"{phase.url}/versions/2/discard")
    assert owner.api.post(f"{phase.url}/reveal").json()["revealed_at"]


def test_the_reveal_waits_for_an_entry_that_is_in_the_queue(site, owner):
    phase = site.phase(owner=owner)
    url = site.upload(site.person("team-a"), phase).json()["url"]
    owner.api.post(f"{phase.url}/close")
    assert code(owner.api.post(f"{phase.url}/reveal")) == "still_scoring"
    owner.api.post(f"{url}/withdraw")
    assert owner.api.post(f"{phase.url}/reveal").json()["revealed_at"]


def fail_at(db, stage):
    while (claim := claim_next("scoring", "test")).arguments["stage"] != stage:
        execute(claim)
    settle(db, claim, JobFailure("limit", "It needs more time."))
    db.commit()


@pytest.mark.parametrize("stage", ["public", "private"])
def test_the_reveal_names_an_entry_that_the_server_failed_on(site, owner, db, stage):
    phase = site.phase(owner=owner, private_cases=CASES[4:])
    url = site.upload(site.person("team-a"), phase).json()["url"]
    fail_at(db, stage)
    owner.api.post(f"{phase.url}/close")
    refused = owner.api.post(f"{phase.url}/reveal")
    assert "submission 1" in refused.text
    assert code(refused) == "scoring_failed"
    assert f"{url}/withdraw" in owner.browser.get(url).text
    owner.browser.post(f"{url}/withdraw")
    assert owner.api.post(f"{phase.url}/reveal").json()["revealed_at"]


@pytest.mark.parametrize("loss", [delete(Job), update(Submission).values(archive_key=None)])
def test_the_reveal_does_not_wait_for_an_entry_that_cannot_be_retried(site, owner, db, loss):
    phase = site.phase(owner=owner)
    url = site.upload(site.person("team-a"), phase).json()["url"]
    fail_at(db, "public")
    assert "revealed. Have an operator retry" in owner.browser.get(url).text
    db.execute(loss)
    db.commit()
    assert ("cannot be tried again" in owner.browser.get(url).text) == loss.is_update
    owner.api.post(f"{phase.url}/close")
    assert owner.api.post(f"{phase.url}/reveal").json()["revealed_at"]


def test_a_file_that_is_no_pdf_spends_no_submission(site, live, open_page, db):
    phase = site.phase(asks_paper=True)
    page = open_page(live, site.person("team-a"))
    page.goto(f"{phase.url}/submit")
    for label, content in (("Predictions", archive(masks(1))), ("Paper (PDF)", b"PK a docx")):
        page.get_by_label(label).set_input_files({"name": "a", "mimeType": "", "buffer": content})
    page.get_by_role("button", name="Upload and score").click()
    page.get_by_text("is not a PDF").wait_for()
    assert db.scalar(select(Submission.id)) is None
    assert page.get_by_role("button", name="Upload and score").is_enabled()


def test_nothing_is_removed_with_one_click(site):
    world, found = World(site), set()
    world.people["organizer"].api.post("/challenges/hearts/team", json={})
    removing = re.compile(r'action="[^"]*/(delete|remove|revoke|leave|withdraw)"|name="(remove)"')
    confirmation = re.compile(
        r"<details>\s*<summary>[^<]*</summary>\s*<p>[^<]+</p>\s*<form.*?</form>", re.S
    )
    for method, path in ALLOWED:
        if method == "GET" and not path.startswith("/api/"):
            html = world.call("organizer", method, path).text
            found.update(map("".join, removing.findall(html)))
            # Deleting an account asks for the password instead.
            rest = confirmation.sub("", html).replace("/account/delete", "")
            assert not removing.search(rest), path
    assert found == {"delete", "remove", "revoke", "leave", "withdraw"}


def test_a_teams_disqualification_leaves_its_entries_own_reasons_alone(site, owner):
    phase, team = site.phase(owner=owner), site.person("team-a")
    first, second = (site.submit(team, phase)["url"] for _ in range(2))

    def reasons():
        return [team.api.get(url).json()["disqualified_reason"] for url in (first, second)]

    owner.api.post(f"{first}/disqualify", json={"reason": "Own"})
    for reason in ("Team", "Team, reworded"):
        owner.api.post(f"{second}/disqualify", json={"reason": reason, "whole_team": True})
        assert reasons() == ["Own", reason]
    owner.api.post(f"{second}/restore", json={"whole_team": True})
    assert reasons() == ["Own", None]


def test_retention_keeps_the_archives_of_the_entries_on_the_leaderboard(site, owner, db):
    phase, team = site.phase(owner=owner), site.person("team-a")
    entries = [site.submit(team, phase, masks(seed)) for seed in (0, 1)]
    db.execute(update(Submission).values(created_at=now() - timedelta(days=9)))
    db.commit()
    (loss,) = owner.api.get("/challenges/hearts/retention?days=1").json()
    assert (loss["archives"], loss["final"], loss["kept"]) == (1, 0, 1)
    owner.api.put("/challenges/hearts/retention", json={"days": 1, "confirm": True})
    delete_old_archives(db)
    db.commit()
    assert [team.api.get(f"{e['url']}/archive").status_code for e in entries] == [200, 404]


@pytest.mark.parametrize("private", [[], CASES[4:]])
@pytest.mark.parametrize(
    ("feedback", "kept"), [("summary", [True, True, False]), ("none", [True, True, True])]
)
def test_retention_keeps_each_entry_that_may_yet_count(site, owner, db, private, feedback, kept):
    """Or the archive that stays would tell which entry is the best on the hidden masks."""
    phase = site.phase(owner=owner, feedback=feedback, private_cases=private, decimals=2)
    team, nearly = site.person("team-a"), masks(0)
    nearly["case_01"][-1, -1, -1] ^= 1
    urls = [site.submit(team, phase, sent)["url"] for sent in (nearly, masks(0), masks(1))]
    assert archives_after_retention(db, owner, team, urls) == kept
    for action in ("close", "reveal"):
        owner.api.post(f"{phase.url}/{action}").raise_for_status()
    assert archives_after_retention(db, owner, team, urls) == [False, True, False]


def archives_after_retention(db, owner, team, urls):
    db.execute(update(Submission).values(created_at=now() - timedelta(days=9)))
    db.commit()
    owner.api.put("/challenges/hearts/retention", json={"days": 1, "confirm": True})
    db.expire_all()
    delete_old_archives(db)
    db.commit()
    return [team.api.get(f"{url}/archive").is_success for url in urls]


@pytest.mark.parametrize("terms", [["dice/*"], ["dice/a", "dice/b", "dice/c"]])
def test_retention_keeps_an_entry_that_is_behind_only_by_rounding(site, owner, db, terms):
    protocol = (
        'name = "three"\nlabels = { a = 1, b = 2, c = 3 }\nmetrics = { dice = {} }\n'
        f'ranking = {{ scheme = "mean", metrics = {terms} }}'
    )
    phase, team = site.phase(owner=owner, protocol=protocol, decimals=2), site.person("team-a")
    # They show 0.80, 0.81 and 0.79, and the first has the best mean.
    values = [(0.804, 0.804, 0.804), (0.806, 0.806, 0.796), (0.794, 0.794, 0.794)]
    urls = [site.submit(team, phase)["url"] for _ in values]
    for score, own in zip(db.scalars(select(Score).order_by(Score.id)), values, strict=True):
        score.public_summary = {"dice": dict(zip("abc", own, strict=True), mean=sum(own) / 3)}
    assert archives_after_retention(db, owner, team, urls) == [True, True, False]
    for action in ("close", "reveal"):
        owner.api.post(f"{phase.url}/{action}").raise_for_status()
    assert archives_after_retention(db, owner, team, urls) == [True, False, False]


def test_retention_does_not_tell_a_team_that_its_private_cases_failed(site, owner, db):
    phase, team = site.phase(owner=owner, private_cases=CASES[4:]), site.person("team-a")
    site.submit(team, phase, masks(0))
    url = site.upload(team, phase).json()["url"]
    fail_at(db, "private")
    assert archives_after_retention(db, owner, team, [url]) == [False]


def test_the_migration_finds_the_teams_that_were_disqualified_before_it(site, owner, db):
    phase, team = site.phase(owner=owner), site.person("team-a")
    first, second = (site.submit(team, phase)["url"] for _ in range(2))
    owner.api.post(f"{first}/disqualify", json={"reason": "Team", "whole_team": True})
    owner.api.post(f"{second}/disqualify", json={"reason": "Own"})
    db.close()
    with changing_tables() as connection:
        connection.exec_driver_sql("ALTER TABLE submissions DROP COLUMN disqualified_with_team")
        command.stamp(configuration(connection), "0007")
        command.upgrade(configuration(connection), "0008")
    marks = select(Submission.disqualified_with_team).order_by(Submission.id)
    assert db.scalars(marks).all() == [True, False]
    assert team.api.get("/account").status_code == 200
