from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.accounts.helpers import refusal

URL = "/challenges/hearts"


@pytest.fixture
def people(site):
    return [site.person(name) for name in ("organizer", "user-a", "user-b", "user-c")]


def register(person, **given):
    return person.api.post(f"{URL}/team", json=given)


def invite(person, name, path="team/invitations"):
    answer = person.api.post(f"{URL}/{path}", json={"user": name})
    assert answer.status_code == 201, answer.text
    return f"{URL}/invitations/{answer.json()['id']}"


def accept(person, invitation, **given):
    return person.api.post(f"{invitation}/accept", json=given)


def decide(organizer, team, status, reason=""):
    decision = {"status": status, "reason": reason}
    return organizer.api.put(f"{URL}/teams/{team['id']}/status", json=decision)


def test_teammates_share_submissions_and_one_quota(site, people):
    _, a, b, c = people
    phase = site.phase(daily_quota=2)
    register(a, name="Team A")
    invitation = invite(a, "USER-B")
    assert invite(a, "user-b") == invitation
    assert [each["team"] for each in b.api.get("/account/invitations").json()["items"]] == [
        "Team A"
    ]
    assert accept(c, invitation).status_code == c.api.delete(invitation).status_code == 404
    assert [each["name"] for each in accept(b, invitation).json()["members"]] == [
        "user-a",
        "user-b",
    ]
    assert accept(b, invitation).status_code == 404

    first = site.upload(a, phase).json()
    assert b.api.get(first["url"]).json()["team"] == "Team A"
    assert [site.upload(person, phase).status_code for person in (b, a, b)] == [202, 429, 429]


def test_changing_teams_gives_no_fresh_quota(site, people):
    organizer, a, b, _ = people
    phase = site.phase(owner=organizer, daily_quota=1)
    entry = site.upload(a, phase).json()
    a.api.post(f"{entry['url']}/withdraw")
    register(b)
    assert refusal(a.api.post(f"{URL}/team/leave")) == (409, "team_has_submitted")
    assert refusal(register(a, name="Fresh")) == (409, "already_in_team")
    assert refusal(accept(a, invite(b, "user-a"))) == (409, "already_in_team")
    team = a.api.put(f"{URL}/team", json={"name": "Fresh"}).json()
    assert site.upload(a, phase).status_code == 429

    organizer.api.delete(f"{URL}/teams/{team['id']}/members/{a.user.id}")
    assert a.api.get(entry["url"]).status_code == 404
    assert organizer.api.get(entry["url"]).json()["team"] == "Fresh"
    assert "team.member_removed" in organizer.api.get(f"{URL}/audit").text


def test_an_empty_team_goes_with_its_name_and_invitations(site, people):
    _, a, b, c = people
    site.phase()
    register(a, name="Team A")
    invitation = invite(a, "user-b")
    assert refusal(register(c, name=" team  a")) == (409, "name_taken")
    assert a.api.post(f"{URL}/team/leave").status_code == 204
    assert accept(b, invitation).status_code == 404
    assert register(c, name="Team A").status_code == 201


def test_a_team_of_one_gets_a_number_if_its_name_is_taken(site, people):
    _, a, b, _ = people
    phase = site.phase()
    register(a, name="User-B")
    assert b.api.get(site.upload(b, phase).json()["url"]).json()["team"] == "user-b 2"


def test_approval(site, people):
    organizer, a, *_ = people
    phase = site.phase(owner=organizer, registration="approval")
    assert refusal(site.upload(a, phase)) == (403, "not_registered")
    team = register(a).json()
    assert refusal(site.upload(a, phase)) == (403, "team_pending")
    assert decide(a, team, "approved").status_code == 403

    decide(organizer, team, "declined", "Name your affiliation.")
    assert a.api.get(f"{URL}/team").json()["status_reason"] == "Name your affiliation."
    assert refusal(site.upload(a, phase)) == (403, "team_declined")
    assert refusal(a.api.post(f"{URL}/team/leave")) == (403, "team_declined")
    decide(organizer, team, "approved")
    assert site.upload(a, phase).status_code == 202


def test_another_challenges_team_is_out_of_an_organizers_reach(site, people):
    organizer, a, *_ = people
    site.phase(registration="approval")
    site.phase("own", owner=organizer)
    team = register(a).json()
    approval = {"status": "approved"}
    answer = organizer.api.put(f"/challenges/own/teams/{team['id']}/status", json=approval)
    assert answer.status_code == 404


def test_invitation_opens_a_members_only_challenge(site, people):
    organizer, a, b, _ = people
    phase = site.phase(owner=organizer, registration="invitation", members_only=True)
    assert register(a).status_code == 404
    first, second = (invite(organizer, name, "invitations") for name in ("user-a", "user-b"))
    assert a.api.get(f"{phase.url}/leaderboard").status_code == 404
    assert accept(a, first).json()["status"] == "approved"
    assert a.api.get(f"{phase.url}/leaderboard").status_code == 200
    organizer.api.delete(second)
    assert register(b).status_code == 404


def test_nobody_registers_uninvited(site, people):
    site.phase(registration="invitation")
    assert refusal(register(people[1])) == (403, "not_invited")


def test_each_member_accepts_the_terms_and_the_words_are_kept(site, people):
    organizer, a, b, _ = people
    phase = site.phase(owner=organizer, terms="No outside data.")
    assert refusal(site.upload(a, phase)) == (403, "not_registered")
    assert refusal(register(a)) == (422, "terms_not_accepted")
    register(a, accept_terms=True)
    invitation = invite(a, "user-b")
    assert refusal(accept(b, invitation)) == (422, "terms_not_accepted")
    accept(b, invitation, accept_terms=True)

    phase.challenge.terms = "No outside data or weights."
    site.db.commit()
    b.api.post(f"{URL}/team/terms")
    members = organizer.api.get(f"{URL}/teams").json()["items"][0]["members"]
    assert [each["accepted_terms"] for each in members] == [
        "No outside data.",
        phase.challenge.terms,
    ]
    assert all(each["terms_accepted_at"] for each in members)


def test_terms_added_later_must_be_accepted(site, people):
    a, phase = people[1], site.phase()
    register(a)
    phase.challenge.terms = "No outside data."
    site.db.commit()
    assert refusal(site.upload(a, phase)) == (403, "terms_not_accepted")
    a.api.post(f"{URL}/team/terms")
    assert site.upload(a, phase).status_code == 202


def test_only_organizers_see_addresses(site):
    organizer, a = site.person("organizer"), site.person("user-a", email="a@example.org")
    site.phase(owner=organizer)
    assert "a@example.org" not in register(a).text
    assert "a@example.org" in organizer.api.get(f"{URL}/teams").text


def test_simultaneous_acceptances_never_overfill_a_team(site, people):
    a, others = people[1], [site.person(f"other-{number}") for number in range(6)]
    site.phase(max_team_size=3)
    register(a)
    invitations = [invite(a, other.user.name) for other in others]
    with ThreadPoolExecutor(6) as pool:
        statuses = sorted(answer.status_code for answer in pool.map(accept, others, invitations))
    assert statuses == [200, 200, 409, 409, 409, 409]


def test_simultaneous_first_submissions_make_one_team(site, people):
    organizer, a, *_ = people
    phase = site.phase(owner=organizer, daily_quota=3)
    with ThreadPoolExecutor(6) as pool:
        statuses = sorted(pool.map(lambda _: site.upload(a, phase).status_code, range(6)))
    assert statuses == [202, 202, 202, 429, 429, 429]
    assert [team["name"] for team in organizer.api.get(f"{URL}/teams").json()["items"]] == [
        "user-a"
    ]


@pytest.mark.parametrize("registration", ["approval", "invitation"])
def test_an_approved_team_cannot_let_others_in(site, people, registration):
    organizer, a, b, c = people
    phase = site.phase(owner=organizer, registration=registration, members_only=True)
    for person in (c, a):
        team = accept(person, invite(organizer, person.user.name, "invitations")).json()
    invitation = invite(a, "user-b")
    assert refusal(accept(b, invitation)) == (403, "invitation_pending")
    assert b.api.get(f"{phase.url}/leaderboard").status_code == 404
    assert "once the organizers approve" in b.browser.get(f"{URL}/team").text
    first = organizer.api.get(f"{URL}/teams").json()["items"][0]
    assert [each["awaits_approval"] for each in first["invitations"]] == [True]
    assert organizer.browser.get(f"{URL}/teams").text.count(">Approve<") == 1

    decide(organizer, team, "approved")
    assert accept(b, invitation).status_code == 200
    assert b.api.get(f"{phase.url}/leaderboard").status_code == 200


def test_approval_covers_those_invited_before_it(site, people):
    organizer, a, b, c = people
    site.phase(owner=organizer, registration="approval")
    team = register(a).json()
    before = invite(a, "user-b")
    decide(organizer, team, "approved")
    after = invite(a, "user-c")
    assert (accept(b, before).status_code, accept(c, after).status_code) == (200, 403)
