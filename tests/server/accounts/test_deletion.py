from app.core.storage import storage
from tests.server.accounts.helpers import PASSWORD, count_submissions, refusal, sign_in, sign_up

URL = "/challenges/hearts"


def test_deleting_an_account_erases_the_person_and_keeps_the_result(site):
    person = site.person("user-a", password=PASSWORD, email="a@example.org")
    phase = site.phase()
    site.submit(person, phase)
    [before] = site.api.get(f"{phase.url}/leaderboard").json()["entries"]
    assert refusal(person.api.post("/account/delete", json={})) == (403, "wrong_password")
    assert person.api.post("/account/delete", json={"password": PASSWORD}).status_code == 204

    [after] = site.api.get(f"{phase.url}/leaderboard").json()["entries"]
    assert (before["team"], after["team"]) == ("user-a", f"deleted user {person.user.id}")
    assert after["summary"] == before["summary"]
    assert person.api.get("/account").status_code == 401
    assert person.browser.get("/account").status_code == 303
    assert sign_in(site, "a@example.org").status_code == 401
    assert sign_up(site, "user-a", "a@example.org").status_code == 201


def test_the_last_organizer_cannot_leave_a_challenge_behind(site):
    organizer = site.person("organizer")
    site.phase(owner=organizer)
    assert refusal(organizer.api.post("/account/delete", json={})) == (409, "only_organizer")


def test_the_audit_log_keeps_its_events_and_loses_only_that_name(site):
    organizer, a, b = (site.person(name) for name in ("organizer", "user-a", "user-b"))
    phase = site.phase(owner=organizer)
    b.api.post(f"{URL}/team", json={"name": "user-a"})
    b.api.put(f"{URL}/team", json={"name": "Team B"})
    organizer.api.post(f"{URL}/invitations", json={"user": "user-a"})
    site.upload(a, phase)
    a.api.put(f"{URL}/team", json={"name": "Team A"})
    before = organizer.api.get(f"{URL}/audit").json()["items"]
    assert a.api.post("/account/delete", json={}).status_code == 204

    _left, *after = organizer.api.get(f"{URL}/audit").json()["items"]
    assert [event["action"] for event in after] == [event["action"] for event in before]
    assert after[0]["details"] == {"team": "Team A", "was": f"deleted user {a.user.id}"}
    # The other team's own history is untouched.
    assert [event["user"] for event in after if "user-a" in str(event)] == ["user-b", "user-b"]


def test_a_new_account_with_the_same_address_brings_no_new_quota(site):
    organizer, first = site.person("organizer"), site.person("user-a", email="a@example.org")
    phase, untouched = site.phase(owner=organizer), site.phase("other")
    site.upload(first, phase)
    first.api.post("/account/delete", json={})

    second = site.person("user-b", email="A@example.org")
    assert refusal(site.upload(second, phase)) == (403, "not_registered")
    assert refusal(second.api.post(f"{URL}/team", json={})) == (403, "former_entrant")
    assert site.upload(second, untouched).status_code == 202
    organizer.api.post(f"{URL}/invitations", json={"user": "user-b"})
    assert second.api.post(f"{URL}/team", json={}).status_code == 201
    assert site.upload(second, phase).status_code == 202
    assert second.api.post("/account/delete", json={}).status_code == 204


def test_an_upload_that_outlives_its_account_starts_no_new_team(site, db, monkeypatch):
    person, phase = site.person("user-a"), site.phase()
    site.upload(person, phase)

    def delete_meanwhile(*_):
        person.api.post("/account/delete", json={})

    monkeypatch.setattr(storage(), "require_room", delete_meanwhile)
    assert refusal(site.upload(person, phase)) == (403, "account_deleted")
    assert count_submissions(db) == 1
