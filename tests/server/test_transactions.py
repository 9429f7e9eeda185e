"""A route, a command or a task commits once, and its messages follow that commit."""

from contextlib import suppress

from fastapi.testclient import TestClient
from sqlalchemy import select

from app.accounts.links import make_link
from app.core.database import after_commit, engine
from tests.server.routes import ALLOWED
from tests.server.world import World


def test_an_action_follows_the_commit_and_holds_no_connection(db):
    held = []
    db.execute(select(1))
    after_commit(db, lambda: held.append(engine().pool.checkedout()))
    assert held == []
    db.commit()
    db.commit()
    assert held == [0]


def test_an_action_is_dropped_with_its_transaction_or_savepoint(db):
    done = []
    after_commit(db, lambda: done.append("rolled back"))
    db.rollback()
    after_commit(db, lambda: done.append("closed"))
    db.close()
    with suppress(LookupError), db.begin_nested():
        after_commit(db, lambda: done.append("failed savepoint"))
        raise LookupError
    with db.begin_nested():
        after_commit(db, lambda: done.append("savepoint"))
    assert done == []
    db.commit()
    assert done == ["savepoint"]


def test_a_failing_action_stops_neither_the_caller_nor_the_others(db, caplog):
    done = []
    after_commit(db, lambda: 1 / 0)
    after_commit(db, lambda: done.append("next"))
    db.commit()
    assert done == ["next"]
    assert "ZeroDivisionError" in caplog.text


def test_no_route_holds_a_connection_while_it_reads_a_body_or_sends_a_response(site):
    world, held = World(site), set()
    organizer = world.people["organizer"]

    async def watched(scope, receive, send):
        def note(what):
            if engine().pool.checkedout():
                held.add((what, scope["path"]))

        async def watched_receive():
            note("body")
            return await receive()

        async def watched_send(message):
            note("response")
            await send(message)

        await site.app(scope, watched_receive, watched_send)

    organizer.api = organizer.browser = TestClient(watched, headers=organizer.api.headers)
    site.db.close()
    streamed = set()
    for method, path in sorted(ALLOWED, key=lambda route: route[0] != "GET"):
        is_tried = method in ("GET", "PUT") or path.endswith(("/settings", "/submissions"))
        if is_tried and "Content-Disposition" in world.call("organizer", method, path).headers:
            streamed.add(path.rpartition("/")[2])
    assert streamed >= {"example", "archive", "paper", "{download_id}", "export", "scan.nii.gz"}
    assert held == set()


def test_the_error_page_works_after_a_rollback(site):
    owner, person = site.person("organizer", email="taken@example.org"), site.person("user-a")
    site.phase(owner=owner)
    for each in (owner, person):
        each.api.post("/challenges/hearts/team", json={})
    renamed = owner.browser.post("/challenges/hearts/teams/1/edit", data={"name": "user-a"})
    person.user.unverified_email = "taken@example.org"
    code = make_link(site.db, person.user, "verify-email").partition("=")[2]
    site.db.commit()
    verified = person.browser.post("/verify-email", data={"code": code})
    for answer, words in ((renamed, "Another team"), (verified, "Another account")):
        assert answer.status_code == 409
        assert words in answer.text
        assert "Sign out" in answer.text
