"""Announcements, questions and answers."""

import pytest
from sqlalchemy import func, select

from app.messages import announcements
from app.messages.models import Announcement, Question
from tests.server.accounts.helpers import refusal

URL = "/challenges/hearts"
SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def organizer(site):
    person = site.person("organizer", may_create_challenges=True)
    assert person.api.post("/challenges", json={"slug": "hearts"}).status_code == 201
    return person


def announce(organizer, title="News", body=""):
    return organizer.api.post(f"{URL}/announcements", json={"title": title, "body": body})


def ask(person, text="Which data?", **more):
    return person.api.post(f"{URL}/questions", json={"text": text, **more})


def answer(organizer, question, text="Any.", **more):
    given = {"answer": text, **more}
    return organizer.api.put(f"{URL}/questions/{question['id']}/answer", json=given)


def questions(person):
    return person.api.get(f"{URL}/questions").json()["items"]


def test_an_announcement_is_posted_edited_and_deleted_on_the_pages(site, organizer):
    organizer.browser.post(f"{URL}/announcements", data={"title": SCRIPT, "body": f"**A**{SCRIPT}"})
    for path in (URL, f"{URL}/announcements"):
        page = site.browser.get(path).text
        assert "<strong>A</strong>" in page
        assert SCRIPT not in page
    organizer.browser.post(f"{URL}/announcements/1", data={"title": "Later", "body": "B"})
    [edited] = site.api.get(f"{URL}/announcements").json()["items"]
    assert (edited["title"], edited["body"], bool(edited["edited_at"])) == ("Later", "B", True)
    organizer.browser.post(f"{URL}/announcements/1/delete")
    assert "Later" not in site.browser.get(URL).text


def test_a_question_is_private_until_it_is_published_and_then_nameless(site, organizer):
    asker, other = site.person("user-a"), site.person("user-b")
    asker.browser.post(f"{URL}/questions", data={"text": f"{SCRIPT} [a](https://example.org)"})
    [question] = questions(organizer)
    assert "1 question waits" in organizer.browser.get(URL).text
    answer(organizer, question)
    assert questions(other) == questions(site) == []
    assert questions(asker)[0]["answer"] == "Any."

    published = {"answer": "*Public* data.", "is_public": "true"}
    organizer.browser.post(f"{URL}/questions/{question['id']}/answer", data=published)
    names = [questions(person)[0]["asked_by"] for person in (site, other, asker, organizer)]
    assert names == [None, None, "user-a", "user-a"]
    page = other.browser.get(f"{URL}/questions").text
    assert "<em>Public</em>" in page
    assert not any(text in page for text in (SCRIPT, 'href="https://example.org', "user-a"))
    assert other.api.delete(f"{URL}/questions/{question['id']}").status_code == 403


def test_a_confidential_question_cannot_be_published(site, organizer):
    question = ask(site.person("user-a"), is_confidential=True).json()
    assert answer(organizer, question, is_public=True).status_code == 409
    assert answer(organizer, question).status_code == 200
    assert questions(site) == []


def test_an_answer_from_a_stale_page_does_not_replace_another(site, organizer):
    question = ask(site.person("user-a")).json()
    path = f"{URL}/questions/{question['id']}/answer"
    shown = organizer.browser.get(path).text.partition('name="shown" value="')[2].partition('"')[0]
    answer(organizer, question, "First.")
    refused = organizer.browser.post(path, data={"answer": "Second.", "shown": shown})
    assert (refused.status_code, "Second." in refused.text) == (409, True)


def test_questions_are_bounded(site, organizer):
    person = site.person("user-a")
    assert [ask(person, text).status_code for text in (" ", "x" * 2001, "\0")] == [422] * 3
    for _ in range(2):
        asked = [ask(person).json() for _ in range(5)]
        assert refusal(ask(person)) == (409, "too_many_questions")
        assert answer(organizer, asked[0], "x" * 5001).status_code == 422
        for question in asked:
            answer(organizer, question)
    assert ask(person).status_code == 429


def test_announcements_are_bounded(organizer, monkeypatch):
    assert announce(organizer, body="x" * 5001).status_code == 422
    assert announce(organizer, "two\nlines").status_code == 422
    assert [announce(organizer).status_code for _ in range(11)] == [201] * 10 + [429]
    monkeypatch.setattr(announcements, "MAX_ANNOUNCEMENTS", 10)
    assert refusal(announce(organizer)) == (409, "too_many_announcements")


def test_they_go_with_their_account_or_challenge(site, db, organizer):
    a, b = site.person("user-a"), site.person("user-b")
    answer(organizer, ask(a, "I am A. Person.").json(), is_public=True)
    ask(b)
    announce(organizer)
    a.api.post("/account/delete", json={})
    assert [each["asked_by"] for each in questions(organizer)] == ["user-b"]
    assert "A. Person" not in organizer.api.get(f"{URL}/audit").text
    assert organizer.api.delete(URL).status_code == 204
    assert [db.scalar(select(func.count(table.id))) for table in (Question, Announcement)] == [0, 0]
