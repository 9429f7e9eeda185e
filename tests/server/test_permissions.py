import re

import pytest
from fastapi.routing import iter_route_contexts

from tests.server.routes import ALLOWED, ROLES
from tests.server.world import Snapshot, World

OF_A_CHALLENGE = [
    route for route in ALLOWED if "{slug}" in route[1] or "{submission_id}" in route[1]
]


def is_denied(answer):
    assert answer.status_code < 500, answer.text
    sent_to_sign_in = answer.headers.get("Location", "").partition("?")[0] == "/sign-in"
    return answer.status_code in (401, 403, 404) or sent_to_sign_in


def said(answer):
    """Without the link that leads back from signing in, which repeats the request's address."""
    return answer.status_code, re.sub(r'/sign-in\?next=[^"]*', "", answer.text)


def test_the_table_lists_every_route(application):
    routes = {
        (method, route.path)
        for route in iter_route_contexts(application.routes)
        if route.path != "/static"
        for method in route.methods
    }
    assert routes == set(ALLOWED)


def test_each_route_admits_exactly_its_roles(site, tmp_path):
    world = World(site)
    snapshot, admitted = Snapshot(tmp_path), {}
    for method, path in ALLOWED:
        admitted[method, path] = set()
        for role in ROLES:
            if not is_denied(world.call(role, method, path)):
                admitted[method, path].add(role)
                if method != "GET":
                    snapshot.restore()
    assert {route: roles for route, roles in admitted.items() if roles != ALLOWED[route]} == {}


@pytest.mark.parametrize(
    ("hidden", "strangers"),
    [
        ("members_only", ["anonymous", "outsider", "other_organizer"]),
        ("is_draft", ["anonymous", "participant"]),
    ],
)
def test_a_hidden_challenge_answers_as_one_that_does_not_exist(site, hidden, strangers):
    world = World(site)
    world.people["organizer"].api.patch("/challenges/hearts", json={hidden: True})
    for method, path in OF_A_CHALLENGE:
        for role in strangers:
            answer = world.call(role, method, path)
            absent = world.call(role, method, path, slug="absent", submission_id=99)
            assert said(answer) == said(absent), path
            # A submission's address names no challenge, and asks every stranger to sign in.
            asks_to_sign_in = role == "anonymous" and "{submission_id}" in path
            assert answer.status_code in ((303, 401) if asks_to_sign_in else (404,)), (role, path)


def test_an_organizer_cannot_reach_another_challenges_rows_through_their_own(site):
    world = World(site)
    foreign = ("{team_id}", "{invitation_id}", "{download_id}", "{upload_id}")
    foreign += ("{announcement_id}", "{question_id}")
    for method, path in OF_A_CHALLENGE:
        if any(name in path for name in foreign):
            answer = world.call("other_organizer", method, path, slug="elsewhere")
            assert answer.status_code in (404, 422), (method, path)


def test_a_rival_team_cannot_reach_a_submission(site):
    world = World(site)
    for method, path in OF_A_CHALLENGE:
        if "{submission_id}" in path:
            assert world.call("rival", method, path).status_code == 404, (method, path)
    listed = world.people["rival"].api.get(f"{world.phase.url}/submissions").json()["items"]
    assert [entry["team"] for entry in listed] == ["team-b"]


def test_a_site_that_requires_sign_in_shows_strangers_only_the_way_in(site, configure):
    world = World(site)
    configure(require_sign_in=True)
    shown = {
        path.removeprefix("/api/v1")
        for method, path in ALLOWED
        if not is_denied(world.call("anonymous", method, path))
    }
    way_in = {"/sign-in", "/sign-up", "/verify-email", "/forgot-password", "/reset-password"}
    assert shown == way_in | {"/healthz", "/readyz"}
