"""Getting into the right team, and out of the ranking."""

import pytest

from tests.server.accounts.helpers import refusal
from tests.server.accounts.test_teams import URL, accept, decide, invite, register
from tests.server.site import masks

ADDRESS = "b@example.org"
INCOMPLETE = {"case_01": masks()["case_01"]}


def received(person):
    return person.api.get("/account/invitations").json()["items"]


def test_a_rejected_upload_binds_nobody_to_a_team(site):
    a, b, phase = site.person("user-a"), site.person("user-b"), site.phase()
    assert site.submit(b, phase, INCOMPLETE)["status"] == "rejected"
    register(a, name="Team A")
    invitation = invite(a, "user-b")
    assert "Leave this team" in b.browser.get(f"{URL}/team").text
    assert b.api.post(f"{URL}/team/leave").status_code == 204
    assert accept(b, invitation).status_code == 200
    assert site.submit(b, phase)["team"] == "Team A"
    assert a.api.put(f"{URL}/team", json={"name": "user-b"}).status_code == 200


def test_a_new_team_brings_no_new_rejections_and_keeps_no_old_archives(site, configure):
    configure(rejections_per_hour=1)
    organizer, person = site.person("organizer"), site.person("user-a")
    phase = site.phase(owner=organizer)
    entry = site.submit(person, phase, INCOMPLETE)
    assert person.api.post(f"{URL}/team/leave").status_code == 204
    assert refusal(site.upload(person, phase)) == (429, "too_many_rejections")
    assert organizer.api.get(f"{entry['url']}/archive").status_code == 404


def test_an_upload_does_not_answer_an_open_invitation(site):
    a, b, phase = site.person("user-a"), site.person("user-b"), site.phase()
    register(a, name="Team A")
    invitation = invite(a, "user-b")
    answer = site.upload(b, phase)
    assert refusal(answer) == (403, "invitation_open")
    assert "Team A" in answer.text
    assert "Answer the invitation" in b.browser.get(f"{phase.url}/submit").text
    b.api.delete(invitation)
    assert site.upload(b, phase).status_code == 202


@pytest.mark.parametrize("is_verified", [True, False])
def test_inviting_by_address_works_and_tells_nobody_whose_it_is(site, is_verified):
    site.phase()
    a, b = site.person("user-a"), site.person("user-b", email=ADDRESS if is_verified else None)
    if not is_verified:
        b.api.put("/account/email", json={"email": ADDRESS})
    register(a)
    invitation = invite(a, "B@example.org")
    assert invite(a, ADDRESS) == invitation
    invite(a, "nobody@example.org")
    known, unknown = a.api.get(f"{URL}/team").json()["invitations"]
    assert (known["user"], unknown["user"]) == (ADDRESS, "nobody@example.org")
    assert "user-b" not in a.browser.get(f"{URL}/team").text
    joined = accept(b, invitation).json()
    assert [each["name"] for each in joined["members"]] == ["user-a", "user-b"]
    assert received(b) == []


def test_an_invitation_waits_for_whoever_verifies_the_address(site, mailbox):
    organizer, b = site.person("organizer"), site.person("user-b")
    site.phase(owner=organizer, registration="invitation", members_only=True)
    invitation = invite(organizer, ADDRESS, "invitations")
    assert f"{URL}/team" in mailbox.next_text(ADDRESS)
    b.api.put("/account/email", json={"email": ADDRESS})
    assert accept(b, invitation).status_code == 404
    b.api.post("/verify-email", json={"code": mailbox.next_code(ADDRESS, "verify-email")})
    assert accept(b, invitation).json()["status"] == "approved"

    b.api.post("/account/delete", json={})
    assert ADDRESS not in organizer.api.get(f"{URL}/audit").text


def test_without_mail_a_typed_address_alone_opens_no_closed_challenge(site):
    organizer, early, late = (site.person(name) for name in ("organizer", "user-b", "user-c"))
    site.phase(owner=organizer, members_only=True)
    early.api.put("/account/email", json={"email": ADDRESS})
    invitation = invite(organizer, ADDRESS, "invitations")
    late.api.put("/account/email", json={"email": ADDRESS})
    assert received(late) == []
    assert accept(early, invitation).json()["status"] == "pending"


def test_a_declined_team_loses_its_rank_until_it_is_approved_again(site):
    def ranks():
        entries = site.api.get(f"{phase.url}/leaderboard").json()["entries"]
        return {entry["team"]: entry["rank"] for entry in entries}

    organizer, a, b = (site.person(name) for name in ("organizer", "user-a", "user-b"))
    phase = site.phase(owner=organizer)
    site.submit(a, phase, masks())
    cheat = site.submit(a, phase)
    site.submit(b, phase)
    organizer.api.post(f"{cheat['url']}/disqualify", json={"reason": "Its own reason."})
    team = a.api.get(f"{URL}/team").json()
    assert "lose their ranks" in organizer.browser.get(f"{URL}/teams").text
    decide(organizer, team, "declined")
    assert ranks() == {"user-a": None, "user-b": 1}
    decide(organizer, team, "approved")
    assert ranks() == {"user-a": 1, "user-b": 2}
    assert "Its own reason." in a.api.get(cheat["url"]).text

    kept = {"status": "declined", "keep_ranks": True}
    assert organizer.api.put(f"{URL}/teams/{team['id']}/status", json=kept).status_code == 200
    assert ranks() == {"user-a": 1, "user-b": 2}


def test_typing_an_address_and_leaving_does_not_rewrite_the_audit_log(site):
    organizer, person = site.person("organizer"), site.person("user-b")
    site.phase(owner=organizer)
    invite(organizer, ADDRESS, "invitations")
    person.api.put("/account/email", json={"email": ADDRESS})
    person.api.post("/account/delete", json={})
    assert ADDRESS in organizer.api.get(f"{URL}/audit").text
