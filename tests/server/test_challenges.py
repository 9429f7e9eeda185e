import re
from datetime import timedelta
from pathlib import Path

import pytest

from app.core.orm import now
from app.core.storage import storage
from app.teams.registration import create_team
from tests.server.site import archive, masks

MANUAL = Path(__file__).parents[2] / "docs" / "challenges.md"


@pytest.fixture
def owner(site):
    return site.person("organizer", may_create_challenges=True)


def test_the_manuals_definition_makes_a_challenge_that_exports_and_applies_unchanged(site, owner):
    text = re.search(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    as_windows_saves_it = text.replace("\n", "\r\n").encode("utf-8-sig")
    url = owner.api.post("/challenge-definitions", content=as_windows_saves_it).json()["url"]
    test = owner.api.get(f"{url}/phases/test").json()
    assert (test["closes_at"], test["daily_quota"]) == ("2027-08-16T11:59:00Z", None)
    assert (test["feedback"], test["state"]) == ("none", "upcoming")

    owner.api.post(f"{url}/phases/validation/versions", files={"file": archive(masks())})
    site.work()
    (version,) = owner.api.get(f"{url}/phases/validation/versions").json()["items"]
    assert (version["number"], version["status"]) == (1, "live")

    exported = owner.api.get(f"{url}/definition").text
    events = owner.api.get(f"{url}/audit").json()["total"]
    assert owner.api.put(f"{url}/definition", content=exported).status_code == 200
    assert owner.api.get(f"{url}/definition").text == exported
    assert owner.api.get(f"{url}/audit").json()["total"] == events


def test_what_a_definition_leaves_out_keeps_its_value(site, owner):
    phase = site.phase(owner=owner, feedback="none", members_only=True, private_cases=["case_01"])
    text = 'slug = "hearts"\n[[phases]]\nslug = "main"\ndecimals = 2\nscoring.missing = "worst"'
    assert owner.api.put("/challenges/hearts/definition", content=text).json()["members_only"]
    site.work()
    changed = owner.api.get(phase.url).json()
    assert (changed["feedback"], changed["decimals"]) == ("none", 2)
    scoring = owner.api.get(f"{phase.url}/versions/2").json()["scoring"]
    assert (scoring["missing"], scoring["private_cases"]) == ("worst", ["case_01"])


@pytest.mark.parametrize(
    ("phase", "named"),
    [
        ("quota = 3", "phases.0.quota"),
        ("closes_at = 2027-08-01T00:00:00", "time zone"),
        ("opens_at = 2027-08-02T00:00:00Z\ncloses_at = 2027-08-01T00:00:00Z", "closes_at"),
        ('scoring.reference = "masks"', "scoring.reference"),
        ('scoring.protocol = "acdc.toml"', "presets"),
        ('scoring.protocol = {name = "x", labls = {a = 1}}', "labls"),
        ('[[phases]]\nslug = "main"', "same slug"),
        ("title = ", "line 4"),
    ],
)
def test_a_mistaken_definition_names_its_key_and_creates_nothing(owner, phase, named):
    text = f'slug = "new"\n[[phases]]\nslug = "main"\n{phase}\n'
    answer = owner.api.post("/challenge-definitions", content=text)
    assert (answer.status_code, named in answer.text) == (422, True)
    assert owner.api.get("/challenges").json()["total"] == 0


def test_a_refused_form_keeps_what_was_typed(site, owner):
    site.phase(owner=owner)
    answer = owner.browser.post("/new-challenge", data={"slug": "hearts", "title": "Second <try>"})
    assert answer.status_code == 409
    assert "is taken" in answer.text
    assert 'value="Second &lt;try&gt;"' in answer.text


def test_markdown_is_rendered_without_anything_that_runs(site, owner):
    site.phase(owner=owner)
    body = "**Rules** <script>alert(1)</script> <img src=x onerror=alert(1)> [a](javascript:go())"
    owner.api.put("/challenges/hearts/pages/rules", json={"title": "<i>Rules", "body": body})
    answer = site.browser.get("/challenges/hearts/pages/rules")
    assert "<strong>Rules</strong>" in answer.text
    assert not re.search(r'alert\(|href="javascript|<i>', answer.text)
    assert "default-src 'self'" in answer.headers["Content-Security-Policy"]


def test_drafts_and_members_only_challenges_are_listed_only_for_their_own(site, owner, db):
    member = site.person("member")
    site.phase("open")
    for slug, hidden in (("draft", {"is_draft": True}), ("closed", {"members_only": True})):
        create_team(db, site.phase(slug, owner, **hidden).challenge, "team-a", [member.user])
        db.commit()

    def listed(client):
        return [challenge["slug"] for challenge in client.get("/challenges").json()["items"]]

    assert listed(site.api) == listed(site.person("outsider").api) == ["open"]
    assert listed(member.api) == ["closed", "open"]
    assert listed(owner.api) == ["closed", "draft", "open"]


def test_organizers_add_and_remove_each_other_but_one_stays(site, owner):
    site.phase(owner=owner)
    helper, url = site.person("helper"), "/challenges/hearts/organizers"
    assert owner.api.delete(f"{url}/organizer").status_code == 409
    owner.api.put(f"{url}/helper")
    assert helper.api.delete(f"{url}/organizer").status_code == 204
    assert helper.api.get(url).json()["items"] == ["helper"]
    assert owner.api.get(url).status_code == 403


def test_downloads_open_to_approved_teams_at_their_time_and_are_logged(site, owner, db):
    phase, member = site.phase(owner=owner), site.person("member")
    create_team(db, phase.challenge, "team-a", [member.user])
    db.commit()
    url, link = f"{phase.url}/downloads", "https://example.org/hidden-scans"
    later = (now() + timedelta(hours=1)).isoformat()
    owner.api.post(url, data={"title": "Scans"}, files={"file": ("scans é.zip", b"scans")})
    owner.api.post(url, data={"title": "Test", "released_at": later}, files={"link": (None, link)})
    script = owner.api.post(url, data={"title": "Bad"}, files={"link": (None, "javascript:go()")})
    assert script.status_code == 422

    assert link not in member.api.get(url).text + member.browser.get(phase.url).text
    assert member.api.get(f"{url}/2").status_code == 403
    assert owner.api.get(f"{url}/2").headers["Location"] == link
    fetched = member.api.get(f"{url}/1")
    assert fetched.content == b"scans"
    assert fetched.headers["Content-Disposition"].endswith("scans%20%C3%A9.zip")
    event = owner.api.get("/challenges/hearts/audit").json()["items"][0]
    assert (event["user"], event["action"]) == ("member", "download.fetched")


def test_tasks_of_one_stage_get_an_overall_ranking(site, owner):
    tasks = {"heart": "iac-acdc", "kidney": "iac-kits"}
    phases = [{"slug": task, "task": task, "scoring": {"protocol": p}} for task, p in tasks.items()]
    owner.api.post("/challenges", json={"slug": "iac", "phases": phases})
    twin = owner.api.post("/challenges/iac/phases", json={"slug": "again", "task": "heart"})
    assert twin.status_code == 422
    teams = [site.person("team-a"), site.person("team-b")]
    for task in tasks:
        url = f"/challenges/iac/phases/{task}"
        owner.api.post(f"{url}/versions", files={"file": archive(masks(1))})
        site.work()
        for seed, team in enumerate(teams):
            team.api.post(f"{url}/submissions", content=archive(masks(seed)))
    site.work()
    page = site.browser.get("/challenges/iac/overall").text
    assert 0 < page.index("team-b") < page.index("team-a")


def test_errors_have_one_shape_in_the_api_and_are_pages_elsewhere(site, owner):
    answers = [
        site.api.get("/nowhere"),
        site.api.delete("/challenges"),
        site.api.get("/challenges?page=0"),
        site.api.get("/submissions/1"),
        owner.api.get(f"/submissions/{2**70}"),
        owner.api.post("/challenges", content=b"{", headers={"Content-Type": "application/json"}),
    ]
    assert [answer.status_code for answer in answers] == [404, 405, 422, 401, 422, 422]
    for answer in answers:
        assert [set(problem) for problem in answer.json()["problems"]] == [
            {"file", "code", "message"}
        ]
    assert "<h1>There is no such page</h1>" in site.browser.get("/nowhere").text
    assert (
        site.browser.get("/submissions/1").headers["Location"] == "/sign-in?next=%2Fsubmissions%2F1"
    )


def test_only_what_no_team_has_used_can_be_deleted_and_its_files_go_too(site, owner):
    used = site.phase("used", owner)
    site.submit(site.person("team-a"), used)
    assert owner.api.delete(used.url).status_code == 409
    assert owner.api.delete("/challenges/used").status_code == 409
    kept = {file.key for file in storage().files()}

    for url in ("/challenges/one/phases/main", "/challenges/two"):
        phase = site.phase(url.split("/")[2], owner)
        owner.api.post(f"{phase.url}/downloads", data={"title": "Scans"}, files={"file": b"scans"})
        owner.api.post(f"{phase.url}/scans", files={"file": archive(masks())})
        owner.api.post(f"{phase.url}/versions", files={"file": archive(masks(1))})
        assert [owner.api.delete(url).status_code for _ in range(2)] == [204, 404]
    site.work()
    assert {file.key for file in storage().files()} == kept


def test_a_phases_form_saves_what_it_shows_and_reads_times_as_utc(site, owner):
    phase = site.phase(owner=owner, asks_paper=True)
    form = {"closes_at": "2030-01-31T23:59", "daily_quota": "", "questions": "Commit\r\n\r\nData"}
    assert owner.browser.post(f"{phase.url}/settings", data=form).status_code == 303
    saved = owner.api.get(phase.url).json()
    assert (saved["closes_at"], saved["daily_quota"]) == ("2030-01-31T23:59:00Z", None)
    assert (saved["questions"], saved["asks_paper"]) == (["Commit", "Data"], False)
    assert 'value="2030-01-31T23:59"' in owner.browser.get(f"{phase.url}/settings").text
    assert "2030-01-31 23:59 UTC" in site.browser.get(phase.url).text
