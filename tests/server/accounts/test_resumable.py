import hashlib
import io
import os
import random
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx2
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import update
from tusclient.client import TusClient

from app.core.files import new_key
from app.core.orm import now
from app.core.storage import StorageUnavailable, storage
from app.http import middleware, tus
from app.uploads import lifecycle
from app.uploads.lifecycle import delete_abandoned_uploads
from app.uploads.models import Upload
from tests.server.accounts.helpers import bearer, count_submissions, refusal
from tests.server.site import archive, masks
from tests.services import wait_until

CONTENT = archive(masks(1))
SIZE = len(CONTENT)
PART_TYPE = "application/offset+octet-stream"
UPLOADS = "/challenges/hearts/phases/main/uploads"


@pytest.fixture
def person(site):
    return site.person("user-a")


def start(person, details=None, length=SIZE, **metadata):
    pairs = ",".join(f"{key} {b64encode(text.encode()).decode()}" for key, text in metadata.items())
    headers = {"Tus-Resumable": "1.0.0", "Upload-Length": str(length), "Upload-Metadata": pairs}
    return person.api.post(UPLOADS, headers=headers, json=details)


def started(person, *arguments, **options):
    answer = start(person, *arguments, **options)
    assert answer.status_code == 201, answer.text
    return answer.headers["Location"].removeprefix("/api/v1")


def send(person, url, offset=0, end=None, content=CONTENT):
    headers = {"Upload-Offset": str(offset), "Content-Type": PART_TYPE}
    return person.api.patch(url, headers=headers, content=content[offset:end])


def offset_of(person, url):
    return int(person.api.head(url).headers["Upload-Offset"])


def submission_of(person, answer):
    return person.api.get(f"/submissions/{answer.headers['Submission-Id']}").json()


def stored(folder):
    return [file.size for file in storage().files(folder)]


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_parts_of_any_size_score_as_the_whole_does(site, person, kind, request, configure):
    if kind == "s3":
        configure(storage_url=request.getfixturevalue("s3_url"))
    phase = site.phase()
    url = started(person, {"method": "U-Net"}, filename="entrée.zip")
    ends = [*sorted(random.Random(0).sample(range(1, SIZE), 12)), SIZE]
    for end in ends:
        answer = send(person, url, offset_of(person, url), end)
        assert int(answer.headers["Upload-Offset"]) == end
        assert ("Submission-Id" in answer.headers) == (end == SIZE)
    whole = site.submit(person, phase)
    found = submission_of(person, person.api.head(url))
    assert (found["status"], found["method"], found["file_name"]) == (
        "scored",
        "U-Net",
        "entrée.zip",
    )
    assert (found["sha256"], found["summary"]) == (whole["sha256"], whole["summary"])
    assert stored("uploads") == []


def test_a_stock_tus_client_submits(site, person, live):
    phase = site.phase()
    client = TusClient(f"{live}/api/v1{UPLOADS}", bearer(person.token))
    metadata = {"filename": "a.zip", "method": "U-Net"}
    client.uploader(file_stream=io.BytesIO(CONTENT), chunk_size=500, metadata=metadata).upload()
    site.work()
    [found] = person.api.get(f"{phase.url}/submissions").json()["items"]
    assert (found["status"], found["method"]) == ("scored", "U-Net")


@pytest.mark.parametrize("ending", ["cut", "silence"])
def test_what_arrived_before_a_cut_is_kept(site, person, live, monkeypatch, ending):
    site.phase()
    if ending == "silence":
        monkeypatch.setattr(middleware, "SILENCE_SECONDS", 0.5)
    url = started(person)
    headers = bearer(person.token) | {"Content-Length": SIZE, "Upload-Offset": 0}
    with closing(HTTPConnection(urlsplit(live).netloc)) as connection:
        connection.request(
            "PATCH",
            f"/api/v1{url}",
            headers=headers | {"Content-Type": PART_TYPE, "Expect": "100-continue"},
        )
        assert b" 100 " in connection.sock.recv(100)
        connection.send(CONTENT[:100])
        if ending == "silence":
            assert connection.getresponse().headers["Upload-Offset"] == "100"
        else:
            # A request on another connection gives the server time to read before the cut.
            assert offset_of(person, url) == 0
    wait_until(lambda: offset_of(person, url) == 100, "the part to be kept", 20)
    found = submission_of(person, send(person, url, 100))
    assert found["sha256"] == hashlib.sha256(CONTENT).hexdigest()


def test_bad_requests_lose_nothing(site, person, configure):
    site.phase()
    configure(max_upload_bytes=SIZE)
    assert start(person, length=SIZE + 1).status_code == 413
    assert refusal(start(person, length=0)) == (422, "empty_upload")
    assert refusal(start(person, {"label_map": "three"})) == (422, "bad_declaration")
    headers = {"Upload-Length": "1", "Upload-Metadata": "filename not-base64"}
    assert person.api.post(UPLOADS, headers=headers).status_code == 422

    url = started(person)
    send(person, url, 0, 100)
    again = send(person, url, 0, 100)
    assert refusal(again) == (409, "wrong_offset")
    assert again.headers["Tus-Resumable"] == "1.0.0"
    assert send(person, url, 100, content=CONTENT + b"more").status_code == 413
    assert person.api.patch(url, headers={"Upload-Offset": "100"}, content=b"x").status_code == 415
    assert person.api.head(url, headers={"Tus-Resumable": "0.2.2"}).status_code == 412
    other = site.person("user-b")
    assert send(other, url, 100).status_code == other.api.delete(url).status_code == 404
    found = submission_of(person, send(person, url, 100))
    assert found["sha256"] == hashlib.sha256(CONTENT).hexdigest()


def test_of_simultaneous_requests_for_one_offset_one_counts(site, db, person):
    site.phase()
    url = started(person, sha256=hashlib.sha256(CONTENT).hexdigest())
    with ThreadPoolExecutor(5) as pool:
        middles = list(pool.map(lambda end: send(person, url, 0, end), range(100, 105)))
        assert sorted(answer.status_code for answer in middles) == [204, 409, 409, 409, 409]
        offset = offset_of(person, url)
        assert stored("uploads") == [offset]
        lasts = sorted(pool.map(lambda _: send(person, url, offset).status_code, range(5)))
    assert lasts[0] == 204
    assert set(lasts[1:]) <= {409, 423}
    assert (count_submissions(db), stored("archives"), stored("uploads")) == (1, [SIZE], [])


def test_a_file_that_changed_is_not_submitted(site, db, person):
    site.phase()
    url = started(person, sha256=hashlib.sha256(b"another file").hexdigest())
    assert refusal(send(person, url)) == (422, "checksum_mismatch")
    assert (count_submissions(db), stored("archives"), stored("uploads")) == (0, [], [])


def test_a_fingerprint_resumes_and_only_a_key_repeats(site, person):
    site.phase(daily_quota=2)
    url = started(person, {"method": "draft"}, fingerprint="a")
    send(person, url, 0, 100)
    assert started(site.person("user-b"), fingerprint="a") != url
    assert started(person, {"method": "final"}, fingerprint="a") == url
    assert submission_of(person, send(person, url, 100))["method"] == "final"

    keyed = started(person, {"idempotency_key": "run-1"}, fingerprint="a")
    assert keyed != url
    submitted = send(person, keyed).headers["Submission-Id"]
    retry = start(person, {"idempotency_key": "run-1"}, fingerprint="a")
    assert retry.headers["Submission-Id"] == submitted
    assert refusal(start(person, fingerprint="a")) == (429, "daily_quota")


def test_uploads_begun_together_still_share_the_quota(site, person):
    site.phase(daily_quota=1)
    first, second = started(person), started(person)
    send(person, second, 0, 100)
    assert send(person, first).status_code == 204
    assert refusal(send(person, second, 100)) == (429, "daily_quota")
    assert (offset_of(person, second), stored("archives")) == (100, [SIZE])


@pytest.mark.parametrize(("minutes_late", "status"), [(5, 204), (15, 403)])
def test_an_upload_begun_in_time_has_the_grace(site, db, person, minutes_late, status):
    phase = site.phase(grace_minutes=10)
    url = started(person, fingerprint="a")
    phase.closes_at = now() - timedelta(minutes=minutes_late)
    db.execute(update(Upload).values(created_at=phase.closes_at - timedelta(seconds=1)))
    db.commit()
    assert refusal(start(person, fingerprint="b")) == (403, "phase_closed")
    assert start(person, fingerprint="a").is_success == (status == 204)
    assert send(person, url).status_code == status


def test_a_fault_just_after_the_submission_makes_no_second_one(site, db, person, monkeypatch):
    site.phase(daily_quota=1)
    url, accept = started(person), tus.accept_submission

    def accept_and_fail(*arguments):
        accept(*arguments)
        raise StorageUnavailable("The storage is away.")

    with monkeypatch.context() as broken:
        broken.setattr(tus, "accept_submission", accept_and_fail)
        assert send(person, url).status_code == 503
    assert send(person, url, offset_of(person, url)).status_code == 204
    assert (count_submissions(db), stored("archives")) == (1, [SIZE])


def test_a_slow_join_keeps_its_lease(site, person, monkeypatch):
    site.phase()
    url, read, clock, statuses = started(person), storage().chunks, [now()], []
    send(person, url, 0, 100)
    for module in (tus, lifecycle):
        monkeypatch.setattr(module, "now", lambda: clock[0])

    def slow_chunks(key):
        for chunk in read(key):
            clock[0] += tus.JOINING_LEASE * 0.9
            statuses.append(person.api.head(url).status_code)
            yield chunk

    monkeypatch.setattr(storage(), "chunks", slow_chunks)
    assert (send(person, url, 100).status_code, statuses) == (204, [423, 423])


def test_a_dead_process_holds_an_upload_only_for_its_lease(site, db, person):
    site.phase()
    url = started(person)
    for seconds, status in ((30, 423), (-1, 204)):
        db.execute(update(Upload).values(joining_until=now() + timedelta(seconds=seconds)))
        db.commit()
        assert send(person, url).status_code == status


def test_an_upload_whose_parts_are_gone_starts_again(site, person):
    site.phase()
    url = started(person, fingerprint="a")
    send(person, url, 0, 100)
    storage().delete_folder("uploads")
    assert refusal(send(person, url, 100)) == (404, "no_upload")
    assert send(person, started(person, fingerprint="a")).status_code == 204


def age(db, url, time):
    db.execute(update(Upload).filter_by(id=url.split("/")[-1]).values(active_at=now() - time))
    db.commit()


def test_cancelled_and_abandoned_uploads_leave_nothing(site, db, person):
    site.phase()
    cancelled, abandoned, active = urls = [started(person) for _ in range(3)]
    for size, url in enumerate(urls, 1):
        send(person, url, 0, size)
    person.api.delete(cancelled)
    age(db, abandoned, timedelta(hours=25))
    assert person.api.head(abandoned).status_code == 404
    delete_abandoned_uploads(db)
    db.commit()
    assert stored("uploads") == [3]
    assert len(list(storage().path("uploads").iterdir())) == 1
    assert send(person, active, 3).status_code == 204


def test_a_file_managers_litter_does_not_stop_the_clean_up(site, db, person):
    site.phase()
    send(person, abandoned := started(person), 0, 2)
    storage().write("uploads/.DS_Store", b"x")
    age(db, abandoned, timedelta(hours=25))
    delete_abandoned_uploads(db)
    assert stored("uploads") == [1]


def test_scans_that_a_dead_process_left_go_once_they_are_old(site, db):
    site.phase()
    left, arriving = new_key("uploads"), new_key("uploads")
    storage().write(left, b"left")
    storage().write(arriving, b"arriving")
    long_ago = (now() - timedelta(hours=25)).timestamp()
    os.utime(storage().path(left), (long_ago, long_ago))
    delete_abandoned_uploads(db)
    assert stored("uploads") == [len(b"arriving")]


def test_unfinished_uploads_are_bounded(site, db, person, monkeypatch):
    site.phase()
    monkeypatch.setattr(lifecycle, "MAX_UNFINISHED", 2)
    first, second = started(person), started(person)
    assert refusal(start(person)) == (429, "too_many_uploads")
    age(db, second, timedelta(minutes=11))
    started(person)
    assert [person.api.head(url).status_code for url in (first, second)] == [200, 404]


def test_parts_are_not_joined_for_a_sender_who_is_refused(site, person, monkeypatch):
    phase = site.phase(daily_quota=1)
    url = started(person)
    send(person, url, 0, SIZE - 1)
    site.upload(person, phase)
    monkeypatch.setattr(storage(), "chunks", lambda key: pytest.fail("A part was read."))
    assert refusal(send(person, url, SIZE - 1)) == (429, "daily_quota")


def test_an_upload_that_its_key_refuses_is_not_joined_twice(site, person):
    site.upload(person, site.phase(), masks(2), idempotency_key="a")
    url = started(person, {"idempotency_key": "a"})
    assert refusal(send(person, url)) == (409, "idempotency_key_reused")
    assert refusal(send(person, url)) == (404, "no_upload")


def test_a_client_that_can_only_post(site, person, live):
    site.phase()
    url = started(person, filename="entrée.zip", own="key")
    with httpx2.Client(base_url=f"{live}/api/v1", headers=bearer(person.token)) as client:

        def post_as(method, content=b"", **headers):
            headers["X-HTTP-Method-Override"] = method
            return client.post(url, content=content, headers=headers)

        part = {"Upload-Offset": "0", "Content-Type": PART_TYPE}
        assert post_as("PATCH", CONTENT[:100], **part).status_code == 204
        state = post_as("HEAD").headers
        assert state["Upload-Offset"] == "100"
        assert state["Upload-Metadata"] == "filename ZW50csOpZS56aXA=,own a2V5"
        assert [post_as(method).status_code for method in ("DELETE", "HEAD")] == [204, 404]


def test_every_answer_names_the_protocols_version(site, person, monkeypatch):
    site.phase()
    url = started(person)
    answers = [
        person.api.options(UPLOADS, headers={"Tus-Resumable": "0.2.2"}),
        site.api.head(url),
        person.api.put(url),
        send(person, url, content=CONTENT + b"more"),
        person.api.post(UPLOADS),
    ]
    monkeypatch.setattr(storage(), "require_room", lambda _: 1 / 0)
    person.api = TestClient(
        site.app, person.api.base_url, raise_server_exceptions=False, headers=bearer(person.token)
    )
    answers.append(start(person))
    assert [answer.status_code for answer in answers] == [204, 401, 405, 413, 422, 500]
    assert {answer.headers.get("Tus-Resumable") for answer in answers} == {"1.0.0"}
