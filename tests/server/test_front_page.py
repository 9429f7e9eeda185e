import random
from datetime import timedelta

from sqlalchemy import event

from app.challenges.models import Challenge, Organizer
from app.core.database import engine
from app.core.orm import now
from app.leaderboards import open_phases
from app.teams.access import access_to, listed_challenges, visible_challenges
from app.teams.models import Invitation
from app.teams.registration import create_team
from tests.server.site import CASES, masks


def open_now(person):
    return person.browser.get("/").text.partition("Open now")[2].partition("All challenges")[0]


def test_it_shows_open_phases_by_deadline_with_the_leaders_that_teams_may_see(site):
    organizer, a, b = (site.person(name) for name in ("organizer", "user-a", "user-b"))
    soon, later = (now() + timedelta(days=days) for days in (1, 2))
    blind = site.phase("blind", organizer, closes_at=later, feedback="none")
    phase = site.phase(owner=organizer, closes_at=soon, decimals=2, private_cases=CASES[4:])
    site.phase("over", closes_at=now())
    site.phase("upcoming", opens_at=later)
    site.submit(a, phase)
    site.submit(b, phase, masks())
    site.submit(a, blind)
    shown = open_now(site)
    assert shown == open_now(organizer)
    assert shown.index("user-b") < shown.index("user-a") < shown.index("/challenges/blind")
    assert (
        f">{site.api.get(f'{phase.url}/leaderboard').json()['entries'][1]['score']:.2f}<" in shown
    )
    assert f"{soon:%Y-%m-%d %H:%M} UTC" in shown
    assert shown.count("user-a") == 1
    assert not any(f"/challenges/{slug}" in shown for slug in ("over", "upcoming"))


def test_an_invitation_is_shown_and_opens_no_members_leaderboard(site):
    organizer, person = site.person("organizer"), site.person("user-a")
    site.phase(owner=organizer, members_only=True)
    organizer.api.post("/challenges/hearts/invitations", json={"user": "user-a"})
    assert "hearts" not in site.browser.get("/").text
    assert "The organizers invite" in person.browser.get("/").text
    assert open_now(person) == ""
    person.api.post("/challenges/hearts/team", json={})
    assert "hearts" in open_now(person)


def test_more_challenges_take_no_more_queries(site, monkeypatch):
    monkeypatch.setattr(open_phases, "MAX_PHASES", 1)
    statements, counts = [], []
    event.listen(engine(), "before_cursor_execute", lambda *call: statements.append(call))
    for slugs in ("a", "bcd"):
        for slug in slugs:
            site.phase(slug)
        statements.clear()
        assert site.browser.get("/").status_code == 200
        counts.append(len(statements))
    assert counts[0] == counts[1]


def test_the_lists_of_challenges_agree_with_the_check_of_each(site, db):
    choose, user = random.Random(0).choice, site.person("user-a").user
    challenges = []
    for number in range(80):
        hidden = {name: choose((False, True)) for name in ("is_draft", "members_only")}
        challenges.append(challenge := Challenge(slug=f"c{number}", title="C", **hidden))
        db.add(challenge)
        db.flush()
        if status := choose((None, "pending", "approved", "declined")):
            create_team(db, challenge, "Team", [user], status)
        if role := choose((None, None, Organizer, Invitation)):
            db.add(role(challenge_id=challenge.id, user_id=user.id))
    for reader in (user, None):
        standings = [access_to(db, challenge, reader) for challenge in challenges]
        seen = {each.challenge for each in standings if each.may_see}
        awaited = {e.challenge for e in standings if e.is_invited and not e.challenge.is_draft}
        assert set(db.scalars(visible_challenges(reader))) == seen
        assert set(db.scalars(listed_challenges(reader))) == seen | awaited
