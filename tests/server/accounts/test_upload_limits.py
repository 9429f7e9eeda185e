"""One sender cannot fill the disk, or take the server's open files."""

from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from app.core.storage import storage
from app.http import middleware
from app.submissions import archives
from tests.server.accounts.helpers import bearer, refusal
from tests.server.site import masks
from tests.services import wait_until
from worker.execution import execute
from worker.leases import JobFailure, claim_next, settle

PHASE = "/challenges/hearts/phases/main"
INCOMPLETE = masks(1, ["case_01"])


def start(person, length):
    return person.api.post(f"{PHASE}/uploads", headers={"Upload-Length": str(length)})


def begin_sending(live, person, path=f"{PHASE}/submissions", length=1000):
    """A request whose body never ends."""
    connection = HTTPConnection(urlsplit(live).netloc, timeout=10)
    headers = bearer(person.token) | {"Content-Length": length, "Content-Type": "application/json"}
    connection.request("POST", f"/api/v1{path}", b"{", headers)
    return closing(connection)


def has_archive(person, number):
    return person.api.get(f"/submissions/{number}/archive").is_success


def test_an_upload_is_bounded_by_what_its_phase_can_need(site, live):
    site.phase(protocol="acdc")
    person = site.person("user-a")
    limit = int(person.api.options(f"{PHASE}/uploads").headers["Tus-Max-Size"])
    assert limit < 2**28  # six small cases
    assert [start(person, size).status_code for size in (limit + 1, limit)] == [413, 201]
    with begin_sending(live, person, length=limit + 1) as connection:
        assert connection.getresponse().status == 413
    assert [start(person, limit).status_code for _ in range(3)] == [201, 201, 429]


def test_a_team_keeps_only_its_latest_rejected_archives(site):
    phase, person, other = site.phase(), site.person("user-a"), site.person("user-b")
    site.submit(other, phase, INCOMPLETE)
    site.submit(person, phase)
    for _ in range(5):
        assert site.submit(person, phase, INCOMPLETE)["status"] == "rejected"
    assert has_archive(other, 1)
    assert [number for number in range(2, 8) if has_archive(person, number)] == [2, 5, 6, 7]
    assert len(list(storage().files("archives"))) == 5
    assert person.api.get("/submissions/3").json()["problems"]


def test_papers_go_with_rejected_archives(site):
    phase, person = site.phase(asks_paper=True), site.person("user-a")
    for number in (1, 2, 3, 4, 5, 1):
        site.submit(person, phase, INCOMPLETE)
        last = person.api.put(f"/submissions/{number}/paper", content=b"%PDF-1.7")
    assert last.status_code == 409
    assert len(list(storage().files("papers"))) == 2


def test_uploads_that_fail_are_bounded_as_rejected_ones_are(site, configure, monkeypatch):
    """They cost no quota either, and a sender may have found a way to make them fail."""
    configure(rejections_per_hour=4)
    monkeypatch.setitem(archives.KEPT, "failed", 2)
    phase, person = site.phase(), site.person("user-a")
    for _ in range(4):
        site.upload(person, phase).raise_for_status()
        execute(claim_next("scoring", "test"))
        settle(site.db, claim_next("scoring", "test"), JobFailure("limit", "It needs more time."))
        site.db.commit()
    assert refusal(site.upload(person, phase)) == (429, "too_many_rejections")
    assert [number for number in range(1, 5) if has_archive(person, number)] == [3, 4]


def test_an_organizer_frees_rejected_archives(site):
    organizer, person = site.person("organizer"), site.person("user-a")
    phase = site.phase(owner=organizer)
    site.submit(person, phase)
    site.submit(person, phase, INCOMPLETE)
    assert "rejected-archives" in organizer.browser.get(f"{PHASE}/submissions").text
    assert "rejected-archives" not in person.browser.get(f"{PHASE}/submissions").text
    assert organizer.api.delete(f"{PHASE}/rejected-archives").status_code == 204
    assert [has_archive(person, number) for number in (1, 2)] == [True, False]
    assert len(list(storage().files("archives"))) == 1
    assert "rejected-archives" not in organizer.browser.get(f"{PHASE}/submissions").text


def test_a_users_uploads_in_flight_are_capped(site, live):
    phase, person = site.phase(), site.person("user-a")
    person.api.post("/challenges/hearts/team", json={})
    with ExitStack() as trickling:
        for _ in range(20):
            trickling.enter_context(begin_sending(live, person))
        wait_until(lambda: len(list(storage().files(".drafts"))) == 20, "all to begin", 30)
        assert refusal(site.upload(person, phase)) == (429, "too_many_uploads")
        with begin_sending(live, person) as connection:
            assert connection.getresponse().will_close
        assert site.upload(site.person("user-b"), phase).status_code == 202
    wait_until(lambda: site.upload(person, phase).status_code == 202, "them to be forgotten", 30)


@pytest.mark.parametrize("path", [f"{PHASE}/submissions", "/sign-in"])
def test_a_silent_sender_is_cut_off(site, live, monkeypatch, path):
    site.phase()
    monkeypatch.setattr(middleware, "SILENCE_SECONDS", 0.2)
    with begin_sending(live, site.person("user-a"), path) as connection:
        answer = connection.getresponse()
        assert (answer.status, answer.will_close) == (408, True)
    assert not any(storage().files(".drafts"))
