"""A page says what is wrong in the words of its own form."""

import html
import re

import pytest
from sqlalchemy import select

from app.challenges.models import Challenge, Phase, TextPage
from tests.server.site import masks

JARGON = re.compile(r"Unprocessable|Not Found|Input should|String should|body\.|query\.|\w_\w+:")


def alert(answer):
    assert answer.status_code >= 400
    (found,) = re.findall(r'role="alert">(.*?)</div>', answer.text, re.DOTALL)
    heading = re.search(r"<h1>(.*?)</h1>", answer.text)[1]
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", found)).split())
    assert not JARGON.search(f"{heading} {text}")
    return text


@pytest.fixture
def owner(site):
    owner = site.person("owner", may_create_challenges=True)
    site.phase(owner=owner, task="Heart")
    return owner


def test_a_wrong_field_is_named_by_its_label(owner):
    phase, dates = "/challenges/hearts/phases/main", {"opens_at": "2030-01-02T00:00"}
    for url, form, said in [
        (f"{phase}/settings", {"closes_at": "soon"}, "Closes (UTC): must be a date and a time"),
        (f"{phase}/settings", dates | {"closes_at": "2030-01-01T00:00"}, "Closes (UTC): a phase"),
        (f"{phase}/settings", {"daily_quota": "0"}, "In any 24 hours: must be at least 1."),
        (f"{phase}/settings", {"decimals": "x"}, "Decimals: must be a whole number."),
        (f"{phase}/settings", {"questions": "a\n" + "b" * 300}, "must answer: line 2 may have"),
        ("/challenges/hearts/manage", {"max_team_size": "-1"}, "Largest team: must be at least 1"),
        ("/new-challenge", {"slug": "a b"}, "Short name: use only letters"),
        (
            "/new-challenge",
            {"definition": 'slug = "a"\n[[phases]]\nslug = "b"\ncloses_at = "x"'},
            "Phase 1, closes at: must be a date",
        ),
    ]:
        assert said in alert(owner.browser.post(url, data=form))


def test_a_page_without_a_form_has_plain_words_too(owner):
    phase = "/challenges/hearts/phases/main"
    assert alert(owner.browser.get("/?per_page=0")) == "Per page: must be at least 1."
    assert "Check how it is spelt" in alert(owner.browser.get("/nowhere"))
    answer = owner.browser.post(f"{phase}/versions", files={"drop_cases": (None, "x")})
    assert alert(answer) == "Drop cases: this phase has no case x."
    answer = owner.api.post(f"{phase}/uploads", json={"answers": {"Commit": 1}})
    assert "answers.Commit: must be text" in [p["message"] for p in answer.json()["problems"]]


def test_names_that_differ_only_in_letter_case_are_one_name(owner):
    hearts = "/challenges/hearts"
    assert owner.api.put(f"{hearts}/pages/rules", json={"title": "Rules"}).is_success
    for answer in (
        owner.api.post("/challenges", json={"slug": "Hearts"}),
        owner.api.post(f"{hearts}/phases", json={"slug": "MAIN"}),
        owner.api.put(f"{hearts}/pages/Rules", json={"title": "Rules"}),
    ):
        assert answer.json()["problems"][0]["code"] == "slug_taken"
    for spelling in ({"task": "heart", "stage": "test"}, {"task": "Lung", "stage": "Main"}):
        answer = owner.api.post(f"{hearts}/phases", json={"slug": "next"} | spelling)
        assert "Spell it the same" in answer.text


def test_stored_names_that_differ_only_in_letter_case_stay_apart(site, owner):
    hearts = site.db.scalar(select(Challenge))
    other = site.phase("other", owner)
    other.challenge.slug = "Hearts"
    settings = {"grace_minutes": 0, "feedback": "none", "decimals": 4, "stage": "Main"}
    hearts.phases.append(Phase(slug="Main", title="Capital", task="heart", **settings))
    hearts.pages += [TextPage(slug=slug, title=slug, body="") for slug in ("faq", "FAQ")]
    site.db.commit()
    assert owner.api.get("/challenges/Hearts").json()["title"] == "other"
    assert owner.api.get("/challenges/hearts/phases/Main").json()["title"] == "Capital"
    definition = owner.browser.get("/challenges/hearts/manage/definition").text
    text = html.unescape(re.search(r"<textarea.*?>(.*?)</textarea>", definition, re.DOTALL)[1])
    form = {"definition": text.replace("Capital", "Renamed")}
    assert owner.browser.post("/challenges/hearts/manage/definition", data=form).status_code == 303
    assert owner.api.get("/challenges/hearts/phases/Main").json()["title"] == "Renamed"


def test_a_page_names_the_field_where_the_api_names_the_option(site):
    person, phase = site.person("team-a"), site.phase("lungs")
    other_labels = {case: mask + 7 for case, mask in masks(1).items()}
    entry = site.submit(person, phase, other_labels)
    assert "--label-map" in entry["problems"][0]["message"]
    page = person.browser.get(entry["url"]).text
    assert ("“Label map”" in page, "--label-map" in page) == (True, False)


def test_the_database_refuses_a_name_whose_twin_came_after_the_check(owner, monkeypatch):
    monkeypatch.setattr("app.challenges.editing.require_free_slug", lambda *_: None)
    answer = owner.api.post("/challenges", json={"slug": "Hearts"})
    assert answer.json()["problems"][0]["code"] == "slug_taken"
