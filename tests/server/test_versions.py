import pytest

import segboard
from app.core.storage import storage
from app.submissions.models import Submission
from app.workflows.corrections import rescore_after_upgrade
from app.workflows.deletion import delete_refused_files
from tests.server.site import CASES, archive, masks
from worker.execution import execute
from worker.leases import claim_next

OWN_PROTOCOL = """
name = "whole"
[labels]
a = 1
b = 2
c = 3
[regions]
heart = [1, 2, 3]
[metrics.iou]
[ranking]
metrics = ["iou"]
"""


@pytest.fixture
def owner(site):
    return site.person("organizer")


def revise(owner, phase, reference=None, **fields):
    parts = {name: (None, value) for name, value in fields.items()}
    if reference:
        parts["file"] = ("masks.zip", archive(reference))
    return owner.api.post(f"{phase.url}/versions", files=parts)


def version(owner, phase, number):
    return owner.api.get(f"{phase.url}/versions/{number}").json()


def ranking(site, phase, **choice):
    entries = site.api.get(f"{phase.url}/leaderboard", params=choice).json()["entries"]
    return [(entry["team"], entry["summary"]) for entry in entries if entry["rank"]]


def step(lane):
    execute(claim_next(lane, "test"))


def score_next():
    for _stage in ("check", "public"):
        step("scoring")


def test_a_correction_rescores_behind_live_uploads_and_switches_at_once(site, owner):
    phase = site.phase(owner=owner, total_quota=2)
    teams = {name: site.person(name) for name in ("team-a", "team-b", "team-c")}
    site.submit(teams["team-a"], phase, masks(0))
    site.submit(teams["team-b"], phase, masks(1))
    before = ranking(site, phase)
    assert [team for team, _ in before] == ["team-a", "team-b"]

    assert revise(owner, phase, masks(1), reason="Redrawn").status_code == 202
    assert revise(owner, phase, masks(2)).status_code == 409
    while version(owner, phase, 2)["status"] == "preparing":
        step("background")
    late = site.upload(teams["team-c"], phase, masks(2)).json()
    score_next()
    assert teams["team-c"].api.get(late["url"]).json()["status"] == "scored"
    old_board = ranking(site, phase)
    assert [row for row in old_board if row[0] != "team-c"] == before

    for _ in range(2):
        score_next()
        assert ranking(site, phase) == old_board
        assert teams["team-a"].api.get("/submissions/1").json()["version"] == 1
    score_next()
    after = ranking(site, phase)
    assert (len(after), after[0][0], after[0][1]["dice"]["mean"]) == (3, "team-b", 1)
    assert ranking(site, phase, version=1) == old_board
    assert [version(owner, phase, number)["status"] for number in (1, 2)] == ["retired", "live"]
    assert teams["team-a"].api.get(f"{phase.url}/quota").json()["total_left"] == 1


def test_a_new_protocol_uses_the_kept_masks_and_drops_the_old_crop(site, owner):
    phase = site.phase(owner=owner, crop="20", private_cases=CASES[:2])
    site.submit(site.person("team-a"), phase, masks())
    revise(owner, phase, protocol="\ufeff" + OWN_PROTOCOL.replace("\n", "\r\n"))
    site.work()
    scoring = version(owner, phase, 2)["scoring"]
    assert (scoring["crop"], scoring["private_cases"]) == (None, CASES[:2])
    assert ranking(site, phase)[0][1] == {"iou": {"heart": 1, "mean": 1}}


def test_refused_masks_get_a_report_and_change_nothing(site, owner):
    phase = site.phase(owner=owner)
    revise(owner, phase, masks() | {CASES[0]: masks()[CASES[0]] * 9}, private_cases="case_05")
    site.work()
    assert "case_05</textarea>" in owner.browser.get(f"{phase.url}/versions?retry=2").text
    refused = version(owner, phase, 2)
    assert (refused["status"], refused["problems"][0]["file"]) == ("refused", "case_01.nii.gz")
    assert site.submit(site.person("team-a"), phase, masks())["version"] == 1
    assert version(owner, phase, 1)["report"]["label_cases"] == {"RV": 6, "MYO": 6, "LV": 6}


@pytest.mark.parametrize("private", ["case_99", "\n".join(CASES)])
def test_a_private_list_must_name_some_of_the_cases_but_not_all(site, owner, private):
    phase = site.phase(owner=owner)
    revise(owner, phase, private_cases=private)
    site.work()
    assert version(owner, phase, 2)["status"] == "refused"


def test_private_cases_typed_side_by_side_are_refused_not_published(site, owner):
    answer = revise(owner, site.phase(owner=owner), private_cases="case_01, case_02")
    assert answer.json()["problems"][0]["code"] == "several_ids"


def test_cases_added_to_a_split_reference_start_private(site, owner):
    phase = site.phase(owner=owner, private_cases=CASES[:1])
    revise(owner, phase, masks(0, [*CASES, "case_07"]))
    site.work()
    assert version(owner, phase, 2)["scoring"]["private_cases"] == ["case_01", "case_07"]


@pytest.mark.parametrize("decision", ["switch", "discard"])
def test_no_entry_drops_off_the_board_unless_an_organizer_says_so(site, owner, decision):
    phase, team = site.phase(owner=owner, total_quota=1), site.person("team-a")
    entry = site.submit(team, phase)
    revise(owner, phase, masks(0, [*CASES, "case_07"]))
    site.work()
    assert version(owner, phase, 2)["scores"] == {"rejected": 1}
    assert "would drop off" in owner.browser.get(f"{phase.url}/versions/2").text
    assert team.api.get(entry["url"]).json() == entry

    assert owner.api.post(f"{phase.url}/versions/2/{decision}").status_code == 204
    status = team.api.get(entry["url"]).json()["status"]
    expected = {"switch": ("rejected", 0), "discard": ("scored", 1)}
    assert (status, len(ranking(site, phase))) == expected[decision]
    assert team.api.get(f"{phase.url}/quota").json()["total_left"] == 0


def test_a_protocol_sent_over_http_is_never_a_path(site, owner, tmp_path):
    (tmp_path / "own.toml").write_text(OWN_PROTOCOL)
    answer = revise(owner, site.phase(owner=owner), protocol=str(tmp_path / "own.toml"))
    assert (answer.status_code, "presets" in answer.text) == (422, True)


def test_a_release_that_scores_differently_never_mixes_its_numbers_in(site, owner, db, monkeypatch):
    phase = site.phase(owner=owner)
    site.submit(site.person("team-a"), phase)
    site.upload(site.person("team-b"), phase)
    monkeypatch.setattr(segboard, "SCORING_VERSION", 999)
    for _ in range(2):
        rescore_after_upgrade(db)
        db.commit()
    site.upload(site.person("team-c"), phase)
    site.work()
    assert [team for team, _ in ranking(site, phase, version=1)] == ["team-a"]
    assert len(ranking(site, phase)) == 3
    listed = owner.api.get(f"{phase.url}/versions").json()["items"]
    assert [(each["number"], each["status"]) for each in listed] == [(2, "live"), (1, "retired")]
    entries = owner.api.get(f"{phase.url}/submissions").json()["items"]
    assert [entry["status"] for entry in entries] == ["scored"] * 3


def test_an_upgrade_leaves_a_finished_phase_as_it_is(site, owner, db, monkeypatch):
    phase = site.phase(owner=owner)
    site.submit(site.person("team-a"), phase)
    owner.api.post(f"{phase.url}/close")
    monkeypatch.setattr(segboard, "SCORING_VERSION", 999)
    db.expire_all()
    rescore_after_upgrade(db)
    db.commit()
    assert owner.api.get(f"{phase.url}/versions").json()["total"] == 1
    assert "new version" in site.upload(owner, phase, team="team-a").text

    revise(owner, phase, reason="Upgrade")
    assert site.submit(owner, phase, team="team-a")["version"] == 2


def test_an_upgrade_scores_a_closed_phase_again_before_its_reveal(site, owner, db, monkeypatch):
    phase = site.phase(owner=owner, private_cases=CASES[:2])
    site.submit(site.person("team-a"), phase)
    owner.api.post(f"{phase.url}/close")
    monkeypatch.setattr(segboard, "SCORING_VERSION", 999)
    db.expire_all()
    rescore_after_upgrade(db)
    db.commit()
    site.work()
    listed = owner.api.get(f"{phase.url}/versions").json()["items"]
    assert [(each["number"], each["status"]) for each in listed] == [(2, "live"), (1, "retired")]


def test_an_old_version_hides_its_scores_once_one_of_its_cases_is_private(site, owner):
    phase, team = site.phase(owner=owner, feedback="per_case"), site.person("team-a")
    url = site.submit(team, phase)["url"]
    revise(owner, phase, masks(0, [*CASES, "case_07"]), private_cases=CASES[0])
    site.db.get(Submission, 1).archive_key = None
    site.work()
    entry = team.api.get(url).json()
    assert (entry["version"], entry["summary"], entry["cases"]) == (1, None, {})
    assert ranking(site, phase, version=1) == []


@pytest.mark.parametrize("first", ["live", "next"])
def test_an_upload_that_only_the_next_version_accepts_gets_no_free_score(site, owner, db, first):
    phase, team = site.phase(owner=owner, total_quota=1), site.person("team-a")
    site.submit(site.person("team-b"), phase)
    revise(owner, phase, missing="worst")
    while version(owner, phase, 2)["status"] == "preparing":
        step("background")
    url = site.upload(team, phase, masks(1, CASES[1:])).json()["url"]
    if first == "next":
        live, rescoring = (claim_next("scoring", "test") for _ in range(2))
        score_next()
        assert version(owner, phase, 2)["scores"]["scored"] == 1
        execute(live)
        execute(rescoring)
    site.work()
    entry, quota = team.api.get(url).json(), team.api.get(f"{phase.url}/quota").json()
    outcome = entry["status"], bool(entry["summary"]), bool(entry["problems"]), quota["total_left"]
    assert outcome == ("rejected", False, True, 1)
    assert [name for name, _ in ranking(site, phase, version=2)] == ["team-b"]


def test_private_cases_become_public_only_when_an_organizer_confirms_it(site, owner):
    phase = site.phase(owner=owner)
    definition = "/challenges/hearts/definition"
    stale = owner.api.get(definition).content
    revise(owner, phase, private_cases="case_01\ncase_02")
    site.work()
    for answer in (
        owner.api.put(definition, content=stale),
        revise(owner, phase, private_cases="case_01"),
    ):
        (problem,) = answer.json()["problems"]
        assert (problem["code"], "case_02" in problem["message"]) == ("private_cases_dropped", True)
    revise(owner, phase, private_cases="case_01", publish_private="true")
    site.work()
    assert version(owner, phase, 3)["private_count"] == 1


def test_files_of_refused_versions_are_swept_unless_another_version_needs_them(site, owner, db):
    def stored():
        db.expire_all()
        delete_refused_files(db)
        db.commit()
        return [len(list(storage().files(folder))) for folder in ("sources", "references")]

    phase = site.phase(owner=owner)
    site.submit(site.person("team-a"), phase)
    before = stored()
    revise(owner, phase, private_cases="case_99")
    site.work()
    revise(owner, phase, masks(0, [*CASES, "case_07"]))
    site.work()
    assert stored() == [2, 2 * before[1] + 1]
    owner.api.post(f"{phase.url}/versions/3/discard")
    assert stored() == before

    # Before any version is live, the next attempt starts from the last one's masks.
    owner.api.post("/challenges/hearts/phases", json={"slug": "test"})
    db.expire_all()
    test = phase.challenge.phases[1]
    revise(owner, test, masks(), protocol="iac-acdc", private_cases="case_99")
    site.work()
    assert stored() == [2, before[1]]
    revise(owner, test, private_cases="")
    site.work()
    assert version(owner, test, 2)["status"] == "live"
