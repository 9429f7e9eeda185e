import csv
import io
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import delete, select, update
from sqlalchemy.exc import DBAPIError

from app.challenges.models import AuditEvent
from app.core.database import engine, migrate
from app.core.orm import Base
from app.core.storage import storage
from app.submissions.models import Submission
from tests.server.site import CASES, archive, masks
from tests.server.test_versions import OWN_PROTOCOL
from worker.service import queue_hourly_tasks


@pytest.fixture
def owner(site):
    return site.person("organizer")


def ranked(site, phase):
    entries = site.api.get(f"{phase.url}/leaderboard").json()["entries"]
    return [(entry["team"], entry["method"]) for entry in entries if entry["rank"]]


def an_hour_passes(site):
    site.db.commit()
    queue_hourly_tasks()
    site.work()


def dice(reference, prediction):
    overlaps = [((reference == label), (prediction == label)) for label in (1, 2, 3)]
    return np.mean([2 * (y & p).sum() / (y.sum() + p.sum()) for y, p in overlaps])


@pytest.mark.parametrize("feedback", ["none", "summary", "per_case"])
def test_a_team_sees_what_the_policy_allows_and_private_cases_only_after_the_reveal(
    site, owner, feedback
):
    public, private = CASES[:4], CASES[4:]
    phase = site.phase(owner=owner, feedback=feedback, decimals=2, private_cases=private)
    team = site.person("team-a")
    expected = {case: dice(masks()[case], masks(1)[case]) for case in CASES}
    means = [np.mean([expected[case] for case in part]) for part in (public, private)]

    def seen(person):
        entry = person.api.get("/submissions/1").json()
        parts = [
            entry[part] and entry[part]["dice"]["mean"] for part in ("summary", "private_summary")
        ]
        return parts, {case: values["dice"]["mean"] for case, values in entry["cases"].items()}

    def rounded(cases):
        return {case: round(expected[case], 2) for case in cases if feedback == "per_case"}

    site.submit(team, phase)
    assert seen(owner) == (pytest.approx(means, rel=1e-12), pytest.approx(expected, rel=1e-12))
    assert seen(team) == (
        [None if feedback == "none" else round(means[0], 2), None],
        rounded(public),
    )
    assert owner.api.post(f"{phase.url}/reveal").status_code == 409
    owner.api.post(f"{phase.url}/close")
    owner.api.post(f"{phase.url}/reveal")
    assert seen(team) == ([round(mean, 2) for mean in means], rounded(CASES))
    assert owner.api.patch(phase.url, json={"closes_at": None}).status_code == 409


def test_a_team_chooses_its_entry_until_the_reveal(site, owner):
    phase, team = site.phase(owner=owner), site.person("team-a")
    best, second, third = (site.submit(team, phase, masks(n), method=str(n)) for n in range(3))
    assert ranked(site, phase) == [("team-a", "0")]
    for entry in (second, third):
        team.api.post(f"{entry['url']}/final")
        assert ranked(site, phase) == [("team-a", entry["method"])]
    team.api.post(f"{third['url']}/withdraw")
    assert ranked(site, phase) == [("team-a", "0")]
    assert team.api.post(f"{third['url']}/final").status_code == 409

    owner.api.post(f"{phase.url}/close")
    owner.api.post(f"{phase.url}/reveal")
    assert team.api.post(f"{second['url']}/final").status_code == 409
    assert team.api.post(f"{best['url']}/withdraw").status_code == 409


def test_only_its_team_learns_why_an_entry_was_disqualified(site, owner):
    phase, team = site.phase(owner=owner), site.person("team-a")
    url = site.submit(team, phase)["url"]
    assert owner.api.post(f"{url}/disqualify", json={"reason": " "}).status_code == 422
    owner.api.post(f"{url}/disqualify", json={"reason": "Trained on the test set"})
    assert ranked(site, phase) == []
    assert "Trained on the test set" in team.browser.get(url).text
    assert "Trained" not in site.api.get(f"{phase.url}/leaderboard").text
    owner.api.post(f"{url}/restore")
    assert ranked(site, phase) == [("team-a", "")]


def test_a_whole_team_is_disqualified_and_restored_at_once(site, owner):
    phase, team = site.phase(owner=owner), site.person("team-a")
    url = site.submit(team, phase, masks())["url"]
    site.submit(team, phase, method="second best")
    site.submit(site.person("team-b"), phase, masks(2))
    owner.browser.post(f"{url}/disqualify", data={"reason": "Two teams", "whole_team": "true"})
    assert ranked(site, phase) == [("team-b", "")]
    owner.api.post(f"{url}/restore", json={"whole_team": True})
    entries = team.api.get(f"{phase.url}/submissions").json()["items"]
    assert [entry["unranked_reason"] for entry in entries] == [None, None]


def test_the_same_masks_from_two_teams_are_flagged_however_they_are_saved(site, owner):
    phase = site.phase(owner=owner)
    first, second, third = (site.person(f"team-{letter}") for letter in "abc")
    resaved = {case: mask.astype(np.float32) for case, mask in masks(1).items()}
    for team, sent in ((first, masks(1)), (second, resaved), (third, masks(2)), (third, masks(2))):
        site.submit(team, phase, sent)
    groups = owner.api.get(f"{phase.url}/identical").json()["items"]
    assert [[entry["team"] for entry in group] for group in groups] == [["team-a", "team-b"]]
    assert "identical" in owner.browser.get(f"{phase.url}/submissions").text
    assert "identical" not in first.browser.get(f"{phase.url}/submissions").text


def test_the_export_holds_every_case_in_full_and_no_formula(site, owner, monkeypatch):
    monkeypatch.setattr("app.leaderboards.export.SUBMISSIONS_PER_BATCH", 1)
    phase = site.phase(owner=owner, private_cases=CASES[:1], questions=["Commit"])
    team, answers = site.person("team-a"), '{"Commit": "@é"}'
    site.submit(team, phase, method="=HYPERLINK(1)", answers=answers)
    site.submit(team, phase, masks(1, CASES[:1]), answers=answers)
    expected = {case: dice(masks()[case], masks(1)[case]) for case in CASES}

    text = owner.api.get("/challenges/hearts/export").content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    values = {row["case"]: float(row["dice/mean"]) for row in rows if row["case"]}
    assert values == pytest.approx(expected, rel=1e-12)
    assert [row["case"] for row in rows if row["part"] == "private"] == ["", "case_01"]
    assert (rows[0]["method"], rows[0]["answer/Commit"]) == ("'=HYPERLINK(1)", "'@é")
    assert (len(rows), rows[-1]["status"]) == (9, "rejected")

    scored, _ = owner.api.get("/challenges/hearts/export?format=json").json()["submissions"]
    private = scored["scores"][0]["parts"]["private"]
    assert private["cases"]["case_01"]["dice"]["mean"] == values["case_01"]


def test_retention_warns_first_then_deletes_old_archives_and_keeps_their_scores(site, owner, db):
    phase, team = site.phase(owner=owner), site.person("team-a")
    old, recent = site.submit(team, phase, masks(), method="old"), site.submit(team, phase)
    db.get(Submission, old["id"]).created_at -= timedelta(days=31)
    db.commit()
    team.api.post(f"{recent['url']}/final")
    url = "/challenges/hearts/retention"
    (loss,) = owner.api.get(url, params={"days": 30}).json()
    assert (loss["archives"], loss["scored"], loss["size"]) == (1, 1, old["size"])
    warning = owner.api.put(url, json={"days": 30})
    assert (warning.status_code, "no longer be rescored" in warning.text) == (409, True)
    assert (
        "Archives deleted now"
        in owner.browser.post("/challenges/hearts/manage/results", data={"days": 30}).text
    )
    an_hour_passes(site)
    assert len(list(storage().files("archives"))) == 2

    owner.api.put(url, json={"days": 30, "confirm": True})
    an_hour_passes(site)
    assert len(list(storage().files("archives"))) == 1
    assert [team.api.get(f"{e['url']}/archive").status_code for e in (old, recent)] == [404, 200]
    team.api.post(f"{old['url']}/final")
    assert ranked(site, phase) == [("team-a", "old")]

    correction = {"url": f"{phase.url}/versions", "files": {"file": archive(masks(2))}}
    assert owner.api.post(**correction).json()["problems"][0]["code"] == "archives_deleted"
    owner.api.post(**correction, data={"drop_deleted": "true"})
    site.work()
    assert ranked(site, phase) == [("team-a", "")]
    assert team.api.get(old["url"]).json()["summary"] == old["summary"]


def test_the_audit_log_records_changes_and_cannot_be_changed(site, db):
    # The triggers have to come from the migration, as they do on a real server.
    Base.metadata.drop_all(engine())
    migrate()
    owner = site.person("organizer")
    phase = site.phase(owner=owner)
    owner.api.patch(phase.url, json={"daily_quota": 9, "decimals": 4})
    event = db.scalar(select(AuditEvent).order_by(AuditEvent.id.desc()))
    assert (event.user, event.details) == (owner.user, {"phase": "main", "daily_quota": 9})
    edit = update(AuditEvent).values
    for change in (delete(AuditEvent), edit(action="nothing"), edit(details={})):
        with pytest.raises(DBAPIError, match="append-only"):
            db.execute(change)
        db.rollback()


def test_a_copy_is_flagged_although_some_of_its_cases_differ(site, owner):
    cases = [f"case_{number:02}" for number in range(20)]
    phase = site.phase(owner=owner, reference=masks(0, cases))
    for team, seed, changed in (("team-a", 1, 0), ("team-b", 2, 3), ("team-c", 3, 13)):
        site.submit(site.person(team), phase, masks(1, cases) | masks(seed, cases[:changed]))
    groups = owner.api.get(f"{phase.url}/identical").json()["items"]
    assert [[entry["team"] for entry in group] for group in groups] == [["team-a", "team-b"]]


def test_a_method_has_one_final_entry_however_its_name_is_capitalized(site, owner):
    phase, team = site.phase(owner=owner, row_per_method=True), site.person("team-a")
    entries = [site.submit(team, phase, method=method) for method in ("UNet", "unet", "other")]
    for entry in reversed(entries):
        team.api.post(f"{entry['url']}/final")
    assert sorted(ranked(site, phase)) == [("team-a", "UNet"), ("team-a", "other")]


def test_undefined_values_are_counted_only_for_those_who_may_see_each_case(site, owner):
    def without_lv(by_case):
        return by_case | {case: np.minimum(by_case[case], 2) for case in CASES[:3]}

    protocol = OWN_PROTOCOL.replace("heart = [1, 2, 3]", "heart = [1, 2, 3]\nLV = [3]")
    protocol = protocol.replace("[metrics.iou]", '[metrics.iou]\nboth_empty = "undefined"')
    settings = {"protocol": protocol, "private_cases": CASES[:1]}
    phase = site.phase(owner=owner, reference=without_lv(masks()), **settings)
    team = site.person("team-a")
    entry = site.submit(team, phase, without_lv(masks(1)))
    url, public = entry["url"], {"public": {"iou": {"LV": 2}}}
    assert (entry["undefined"], "undefined in" in team.browser.get(url).text) == ({}, False)
    assert owner.api.get(url).json()["undefined"] == public | {"private": {"iou": {"LV": 1}}}
    owner.api.patch(phase.url, json={"feedback": "per_case"})
    assert team.api.get(url).json()["undefined"] == public
    assert "undefined in 2 cases" in team.browser.get(url).text
