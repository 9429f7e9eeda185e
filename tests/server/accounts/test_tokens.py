import re

from fastapi.routing import iter_route_contexts

from tests.server.accounts.helpers import bearer, refusal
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
    phase, entry = "/api/v1/challenges/{slug}/phases/{phase}", "/api/v1/submissions/{submission_id}"
    assert opened == {
        *(("GET", f"{phase}/{name}") for name in ("manifest", "quota", "leaderboard")),
        ("POST", f"{phase}/submissions"),
        *((method, f"{phase}/uploads") for method in ("OPTIONS", "POST")),
        *((method, f"{phase}/uploads/{{upload_id}}") for method in ("HEAD", "PATCH", "DELETE")),
        ("GET", entry),
        ("PUT", f"{entry}/paper"),
    }


def test_a_token_tells_nothing_of_a_hidden_challenge(site):
    site.phase(members_only=True)
    person = site.person("user-a")
    hidden, absent = (
        person.api.post("/account/tokens", json={"name": "x", "challenge": slug})
        for slug in ("hearts", "absent")
    )
    assert (hidden.status_code, hidden.text) == (404, absent.text)


def test_an_organizers_limited_token_reads_only_what_a_team_may(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer, feedback="none")
    whole = site.submit(organizer, phase, baseline=True, method="U-Net")
    token, board = limited_token(organizer, "hearts"), f"{phase.url}/leaderboard"
    limited = site.api.get(whole["url"], headers=token).json()
    assert limited["status"] == "scored"
    for secret in ("summary", "cases", "empty_baseline"):
        assert (bool(whole[secret]), bool(limited[secret])) == (True, False)
    assert len(organizer.api.get(board).json()["entries"]) == 1
    assert site.api.get(board, headers=token).json() == site.api.get(board).json()
    assert site.api.get(board).json()["hidden"]


def test_reloading_the_page_of_a_new_token_makes_no_second_one(site):
    person = site.person("user-a")
    first, again = (person.browser.post("/account/tokens", data={"name": "lab"}) for _ in range(2))
    assert "SEGBOARD_TOKEN=sgb_" in first.text
    assert "You have a token named lab already" in again.text
    listed = person.api.get("/account/tokens").json()["items"]
    assert [token["name"] for token in listed].count("lab") == 1
