"""Mail about results, corrections, announcements and questions, through a loopback server."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.challenges.access import Actor
from app.core import mail
from app.messages.announcements import AnnouncementContent, announce
from app.submissions import recording
from app.teams.registration import create_team
from tests.server.site import CASES, masks

URL = "/challenges/hearts"


@pytest.fixture
def arrived(mailbox, monkeypatch):
    """`arrived()` is every mail that was sent since the last call."""
    with ThreadPoolExecutor(1) as outbox:
        monkeypatch.setattr(mail, "_outbox", outbox)
        monkeypatch.setattr(mail, "_bulk_outbox", outbox)

        def take():
            outbox.submit(int).result()
            return [mailbox.messages.get() for _ in range(mailbox.messages.qsize())]

        yield take


@pytest.fixture
def people(site):
    return [site.person(name, email=f"{name}@example.org") for name in ("organizer", *"abc")]


def with_teams(site, people, **settings):
    organizer, a, b, c = people
    phase = site.phase(owner=organizer, **settings)
    create_team(site.db, phase.challenge, "Team A", [a.user, b.user])
    create_team(site.db, phase.challenge, "Team C", [c.user])
    site.db.commit()
    return phase


def readers(messages):
    return sorted(message["To"].partition("@")[0] for message in messages)


def numbers(message):
    return [float(number) for number in re.findall(r"\d+\.\d+", message.get_content())]


@pytest.mark.parametrize("feedback", ["none", "summary"])
def test_a_result_goes_once_to_its_team_and_holds_only_their_feedback(
    site, people, arrived, feedback
):
    phase = with_teams(site, people, feedback=feedback, decimals=2, private_cases=CASES[4:])
    entry = site.submit(people[1], phase)
    messages = arrived()
    assert readers(messages) == ["a", "b"]
    assert messages[0]["Subject"] == f"hearts: submission {entry['id']} is scored"
    assert numbers(messages[0]) == [each["mean"] for each in (entry["summary"] or {}).values()]
    assert bool(numbers(messages[0])) == (feedback == "summary")


@pytest.mark.parametrize(("feedback", "hidden"), [("none", "public"), ("summary", "private")])
def test_the_mail_has_left_before_hidden_cases_are_scored(
    site, people, arrived, monkeypatch, feedback, hidden
):
    phase = with_teams(site, people, feedback=feedback, private_cases=CASES[4:])
    record_part, before = recording.record_part, {}

    def watch(db, score, part, cases):
        before[part] = readers(arrived())
        record_part(db, score, part, cases)

    monkeypatch.setattr(recording, "record_part", watch)
    site.submit(people[1], phase)
    assert before[hidden] == ["a", "b"]
    assert arrived() == []


def test_a_rejection_lists_its_problems(site, people, arrived):
    entry = site.submit(people[3], with_teams(site, people), masks(1, CASES[1:]))
    [message] = arrived()
    assert "was rejected" in message["Subject"]
    assert entry["problems"][0]["message"] in message.get_content()


def test_a_correction_and_the_reveal_are_told_once_each(site, people, arrived):
    organizer, a, *_ = people
    phase = with_teams(site, people)
    site.submit(a, phase)
    arrived()
    parts = {"missing": (None, "worst"), "reason": (None, "case_02 has no label 3")}
    organizer.api.post(f"{phase.url}/versions", files=parts)
    assert arrived() == []
    site.work()
    messages = arrived()
    assert readers(messages) == ["a", "b", "c"]
    assert "version 2" in messages[0].get_content()
    assert "case_02" not in messages[0].get_content()
    for step in ("close", "reveal", "reveal"):
        organizer.api.post(f"{phase.url}/{step}")
    assert readers(arrived()) == ["a", "b", "c"]


def test_an_announcement_goes_to_approved_teams_that_want_it(site, people, arrived):
    organizer, a, b, c = people
    with_teams(site, people)
    b.browser.post("/account/mail", data={"results": "true"})
    assert b.api.patch("/account/mail", json={"questions": True}).json() == {
        "results": True,
        "corrections": False,
        "announcements": False,
        "questions": True,
    }
    team = c.api.get(f"{URL}/team").json()
    organizer.api.put(f"{URL}/teams/{team['id']}/status", json={"status": "declined"})
    arrived()
    news = {"title": "=?utf-8?q?x=0ABcc:_b@example.org?=", "body": "A <b> & c"}
    organizer.api.post(f"{URL}/announcements", json=news)
    [message] = arrived()
    assert (message["To"], message["Bcc"]) == (a.user.email, None)
    assert "A <b> & c" in message.get_content()
    assert "/account#mail" in message.get_content()

    organizer.api.put(f"{URL}/announcements/1", json={"title": "Edited"})
    organizer.api.patch(URL, json={"is_draft": True})
    assert organizer.api.post(f"{URL}/announcements", json=news).status_code == 201
    assert arrived() == []


def test_nothing_is_sent_before_the_commit_or_after_a_rollback(site, db, people, arrived):
    challenge = with_teams(site, people).challenge
    announce(db, Actor(challenge, None), AnnouncementContent(title="Draft"))
    assert arrived() == []
    db.rollback()
    db.commit()
    assert arrived() == []


def test_a_refused_address_costs_the_others_nothing(site, people, arrived, mailbox):
    async def refuse_a(_server, _session, envelope, address, _options):
        if address.startswith("a@"):
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    mailbox.handle_RCPT = refuse_a
    with_teams(site, people)
    people[0].api.post(f"{URL}/announcements", json={"title": "News"})
    assert readers(arrived()) == ["b", "c"]


def test_a_question_and_its_first_answer_are_mailed(site, people, arrived):
    organizer, a, *_ = people
    with_teams(site, people)
    a.api.post(f"{URL}/questions", json={"text": "Which data?"})
    assert readers(arrived()) == ["organizer"]
    for text in ("Public data.", "Any data."):
        organizer.api.put(f"{URL}/questions/1/answer", json={"answer": text})
    [message] = arrived()
    assert (message["To"], "Public data." in message.get_content()) == (a.user.email, True)
