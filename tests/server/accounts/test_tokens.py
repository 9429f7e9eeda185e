import re

from fastapi.routing import iter_route_contexts

from app.accounts.scopes import SUBMITTING_ROUTES
from tests.server.accounts.helpers import PASSWORD, bearer, refusal, sign_in, sign_up
from tests.server.site import archive, masks


def test_a_token_is_named_listed_and_revoked_by_its_owner_alone(site):
    person, other = site.person("user-a"), site.person("user-b")
    token = person.api.post("/account/tokens", json={"name": "cluster"}).json()["token"]
    assert person.api.get("/account/tokens").json()["items"][0]["last_used_at"] is None
    assert site.api.get("/account", headers=bearer(token)).json()["name"] == "user-a"
    listing = person.api.get("/account/tokens")
    newest = listing.json()["items"][0]
    assert newest["name"] == "cluster"
    assert newest["last_used_at"]
    assert token not in listing.text

    assert other.api.delete(f"/account/tokens/{newest['id']}").status_code == 404
    assert person.api.delete(f"/account/tokens/{newest['id']}").status_code == 204
    assert refusal(site.api.get("/challenges", headers=bearer(token))) == (401, "bad_token")


def limited_token(person, slug):
    answer = person.api.post("/account/tokens", json={"name": "cluster", "challenge": slug})
    return bearer(answer.json()["token"])


def test_a_limited_token_submits_to_its_challenge_and_follows_its_own_entries(site):
    organizer, other = site.person("organizer"), site.person("user-b")
    phase, elsewhere = site.phase(owner=organizer), site.phase("other", owner=organizer)
    token, content = limited_token(organizer, "hearts"), archive(masks(1))

    own = site.api.post(f"{phase.url}/submissions", content=content, headers=token).json()
    assert site.api.get(own["url"], headers=token).status_code == 200
    wrong = site.api.post(f"{elsewhere.url}/submissions", content=content, headers=token)
    assert refusal(wrong) == (403, "token_scope")
    for foreign in (site.upload(other, phase), site.upload(organizer, elsewhere)):
        assert refusal(site.api.get(foreign.json()["url"], headers=token)) == (403, "token_scope")


def test_a_limited_token_opens_no_other_route_even_for_an_organizer(site):
    organizer = site.person("organizer")
    site.upload(organizer, site.phase(owner=organizer))
    token = limited_token(organizer, "hearts")
    opened = set()
    for route in iter_route_contexts(site.app.routes):
        for method in route.methods or ():
            path = route.path.replace("{slug}", "hearts").replace("{phase}", "main")
            answer = site.browser.request(method, re.sub(r"{.*?}", "1", path), headers=token)
            if answer.status_code != 403:
                opened.add((method, route.path))
    assert opened == {(method, f"/api/v1{path}") for method, path in SUBMITTING_ROUTES}


def test_a_token_tells_nothing_of_a_hidden_challenge(site):
    site.phase(members_only=True)
    person = site.person("user-a")
    hidden, absent = (
        person.api.post("/account/tokens", json={"name": "x", "challenge": slug})
        for slug in ("hearts", "absent")
    )
    assert (hidden.status_code, hidden.text) == (404, absent.text)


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
