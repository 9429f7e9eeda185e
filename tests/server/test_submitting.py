import hashlib
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import httpx2
import pytest
from sqlalchemy import func, select

from app.core.errors import Forbidden
from app.core.files import ReceivedFile
from app.core.orm import now
from app.core.storage import storage
from app.submissions.accept import SubmissionDetails, accept_submission
from app.submissions.models import Score, Submission
from app.submissions.recording import record_failed
from app.teams.access import access_to
from segboard import score
from tests.server.site import CASES, archive, masks, nifti, write_folder


def codes(answer):
    return answer.status_code, [problem["code"] for problem in answer.json()["problems"]]


def stored_archives():
    return len(list(storage().files("archives")))


@pytest.mark.parametrize("form", ["raw", "multipart"])
def test_an_upload_gets_a_receipt_and_the_offline_scores(site, tmp_path, form):
    phase, team, content = site.phase(), site.person("team-a"), archive(masks(1))
    body = {"raw": {"content": content}, "multipart": {"files": {"any": ("C:\\a.zip", content)}}}
    answer = team.api.post(f"{phase.url}/submissions", **body[form])
    receipt = answer.json()
    assert (answer.status_code, receipt["status"]) == (202, "queued")
    assert receipt["sha256"] == hashlib.sha256(content).hexdigest()
    assert receipt["file_name"] == {"raw": "upload", "multipart": "a.zip"}[form]
    assert abs(datetime.fromisoformat(receipt["created_at"]) - now()) < timedelta(minutes=1)
    assert team.api.get(receipt["url"]).json()["progress"]["place"] == 1

    site.work()
    predictions = write_folder(tmp_path / "predictions", masks(1))
    offline = score(tmp_path / "masks" / "hearts", predictions, "iac-acdc").summary
    entry = team.api.get(receipt["url"]).json()
    assert (entry["status"], entry["team"], entry["cases"]) == ("scored", "team-a", {})
    assert entry["summary"] == {
        metric: {region: round(value, 4) for region, value in row.items()}
        for metric, row in offline.items()
    }
    assert team.api.get(f"{receipt['url']}/archive").content == content


def test_declarations_reach_the_scorer_from_the_query_and_from_a_form(site):
    phase, team = site.phase(), site.person("team-a")
    renumbered = {case: mask + (mask == 3) for case, mask in masks().items()}
    assert site.submit(team, phase, renumbered)["status"] == "rejected"
    assert site.submit(team, phase, renumbered, label_map="4:3")["summary"]["dice"]["mean"] == 1
    files = {"file": ("a.zip", archive(renumbered))}
    sent = team.api.post(f"{phase.url}/submissions", files=files, data={"label_map": "4:3"})
    site.work()
    assert team.api.get(sent.json()["url"]).json()["summary"]["dice"]["mean"] == 1
    assert codes(site.upload(team, phase, label_map="four")) == (422, ["bad_declaration"])
    assert "labelmap" in site.upload(team, phase, labelmap="4:3").text


def test_a_single_mask_is_matched_by_its_name(site):
    phase, team = site.phase(missing="worst"), site.person("team-a")
    mask, name = nifti(masks()[CASES[0]]), {"file_name": f"{CASES[0]}.nii.gz"}
    sent = team.api.post(f"{phase.url}/submissions", content=mask, params=name)
    site.work()
    assert team.api.get(sent.json()["url"]).json()["summary"]["dice"]["mean"] == round(1 / 6, 4)


def test_a_phase_may_accept_probabilities_only(site):
    entry = site.submit(site.person("team-a"), site.phase(accepts="probabilities"))
    assert entry["status"] == "rejected"
    assert "probabilities" in entry["problems"][0]["message"]


@pytest.mark.parametrize("refusal", ["no token", "quota", "closed", "too large"])
def test_a_refusal_comes_before_any_of_the_body(site, live, configure, refusal):
    closes_at = now() - timedelta(days=1) if refusal == "closed" else None
    phase, team = site.phase(daily_quota=1, closes_at=closes_at), site.person("team-a")
    if refusal == "quota":
        site.upload(team, phase)
    configure(max_upload_bytes=10**6)
    token = "wrong" if refusal == "no token" else team.token
    with socket.create_connection(("127.0.0.1", urlsplit(live).port), timeout=30) as connection:
        connection.sendall(
            f"POST /api/v1{phase.url}/submissions HTTP/1.1\r\nHost: test\r\n"
            f"Authorization: Bearer {token}\r\nContent-Length: {10**7}\r\n\r\n".encode()
        )
        status = int(connection.recv(4096).split()[1])
    assert status == {"no token": 401, "quota": 429, "closed": 403, "too large": 413}[refusal]


def test_a_body_without_a_length_is_cut_off_at_the_limit(site, live, configure):
    phase, team = site.phase(), site.person("team-a")
    configure(max_upload_bytes=3000)
    answer = httpx2.post(
        f"{live}/api/v1{phase.url}/submissions",
        content=iter([bytes(2000)] * 2),
        headers={"Authorization": f"Bearer {team.token}"},
    )
    assert (codes(answer), stored_archives()) == ((413, ["too_large"]), 0)


def test_other_bodies_are_capped_at_one_mebibyte(site):
    owner = site.person("organizer", may_create_challenges=True)
    padded = b'{"slug": "big"}' + b" " * 2**20
    headers = {"Content-Type": "application/json"}
    assert owner.api.post("/challenges", content=padded, headers=headers).status_code == 413
    assert owner.api.post("/challenges", content=padded[: 2**20], headers=headers).is_success


def test_a_broken_form_is_refused_and_leaves_nothing(site):
    phase, team = site.phase(), site.person("team-a")
    url, file = f"{phase.url}/submissions", ("a.zip", archive(masks()))
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.zip"\r\n\r\nPK'
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    answers = [
        team.api.post(url, content=b""),
        team.api.post(url, files=[("file", file), ("file", file)]),
        team.api.post(url, files={"file": file}, data={"description": "x" * 2**21}),
        team.api.post(url, files={"file": file}, data={"unknown": "x"}),
        team.api.post(url, content=part, headers=form),
        team.api.post(url, content=b"not a form", headers=form),
    ]
    assert [answer.status_code for answer in answers] == [422, 422, 413, 422, 422, 422]
    assert stored_archives() == 0


def test_the_daily_quota_names_the_next_slot_and_frees_it(site, db):
    phase, team = site.phase(), site.person("team-a")
    assert [site.upload(team, phase).status_code for _ in range(5)] == [202] * 5
    first = db.get(Submission, 1)
    first.created_at = now() - timedelta(hours=23)
    db.commit()
    refused = site.upload(team, phase)
    assert codes(refused) == (429, ["daily_quota"])
    assert 3500 < int(refused.headers["Retry-After"]) <= 3600
    next_slot = team.api.get(f"{phase.url}/quota").json()["next_slot"]
    assert datetime.fromisoformat(next_slot) == first.created_at + timedelta(hours=24)
    assert site.upload(site.person("team-b"), phase).status_code == 202

    first.created_at -= timedelta(hours=2)
    db.commit()
    assert [site.upload(team, phase).status_code for _ in range(2)] == [202, 429]


def test_rejections_and_failures_are_free_and_a_withdrawal_refunds_nothing(site, db):
    phase, team = site.phase(total_quota=1), site.person("team-a")
    failing = site.upload(team, phase).json()
    record_failed(db, db.scalar(select(Score).filter_by(submission_id=failing["id"])), "Broken.")
    db.commit()
    assert team.api.get(failing["url"]).json()["status"] == "failed"
    assert team.api.get(f"{phase.url}/quota").json()["total_left"] == 1

    other = site.person("team-b")
    rejected = site.submit(other, phase, masks(1, CASES[:4]))
    assert rejected["status"] == "rejected"
    assert all(case in str(rejected["problems"]) for case in CASES[4:])
    entry = site.submit(other, phase)
    assert other.api.post(f"{entry['url']}/withdraw").status_code == 204
    assert codes(site.upload(other, phase)) == (429, ["total_quota"])


def test_rejections_have_their_own_limit(site, configure):
    configure(rejections_per_hour=2)
    phase, team = site.phase(), site.person("team-a")
    for _ in range(2):
        site.submit(team, phase, masks(1, CASES[:1]))
    assert codes(site.upload(team, phase)) == (429, ["too_many_rejections"])


def test_forty_simultaneous_uploads_against_a_quota_of_five_accept_five(site, live, db):
    phase, team, content = site.phase(), site.person("team-a"), archive(masks(1))
    all_are_under_way = threading.Barrier(40, timeout=60)

    def body():
        yield content[:100]
        all_are_under_way.wait()
        yield content[100:]

    with httpx2.Client(headers={"Authorization": f"Bearer {team.token}"}, timeout=60) as client:
        url = f"{live}/api/v1{phase.url}/submissions"
        with ThreadPoolExecutor(40) as pool:
            answers = list(pool.map(lambda _: client.post(url, content=body()), range(40)))
    assert Counter(answer.status_code for answer in answers) == {202: 5, 429: 35}
    assert db.scalar(select(func.count(Submission.id))) == stored_archives() == 5


def test_a_retry_with_the_same_key_is_the_same_submission(site):
    phase, team = site.phase(daily_quota=1), site.person("team-a")

    def send(person, seed):
        content, key = archive(masks(seed)), {"Idempotency-Key": "run-7"}
        return person.api.post(f"{phase.url}/submissions", content=content, headers=key)

    first = send(team, 1).json()
    assert send(team, 1).json() == first
    assert codes(send(team, 2)) == (409, ["idempotency_key_reused"])
    assert stored_archives() == 1
    assert send(site.person("team-b"), 1).json()["id"] != first["id"]


@pytest.mark.parametrize(
    ("began", "closed", "accepted"),
    [(20, 10, True), (5, 10, False), (50, 40, False)],
    ids=["within the grace", "begun too late", "past the grace"],
)
def test_an_upload_begun_before_the_deadline_has_a_bounded_grace(site, db, began, closed, accepted):
    phase = site.phase(closes_at=now() - timedelta(minutes=closed), grace_minutes=30)
    access = access_to(db, phase.challenge, site.person("team-a").user)
    stored = storage().write("archives/late", archive(masks()))
    upload = ReceivedFile("archives/late", "late.zip", stored.size, stored.sha256)
    with nullcontext() if accepted else pytest.raises(Forbidden, match="closed at"):
        began_at = now() - timedelta(minutes=began)
        accept_submission(db, access, phase, SubmissionDetails(), upload, began_at)
    assert db.scalar(select(func.count(Submission.id))) == accepted


def test_a_phase_is_shut_before_it_opens(site):
    phase = site.phase(opens_at=now() + timedelta(hours=1))
    assert codes(site.upload(site.person("team-a"), phase)) == (403, ["phase_not_open"])


def test_an_entry_answers_the_questions_and_is_ranked_once_it_has_its_pdf(site):
    phase, team = site.phase(questions=["Commit"], asks_paper=True), site.person("team-a")
    assert "Commit" in site.upload(team, phase).json()["problems"][0]["message"]
    entry = site.submit(team, phase, method="U-Net", answers='{"Commit": "4f2a"}')
    assert (entry["answers"], entry["unranked_reason"]) == ({"Commit": "4f2a"}, "PDF missing")
    assert codes(team.api.put(f"{entry['url']}/paper", content=b"<html>")) == (422, ["not_a_pdf"])
    assert team.api.put(f"{entry['url']}/paper", content=b"%PDF-1.7 method").status_code == 204
    assert team.api.get(f"{entry['url']}/paper").content == b"%PDF-1.7 method"
    assert site.api.get(f"{phase.url}/leaderboard").json()["entries"][0]["rank"] == 1
    assert len(list(storage().files("papers"))) == 1


def test_organizers_submit_baselines_and_for_teams_past_quota_and_deadline(site):
    owner, team = site.person("organizer"), site.person("team-a")
    phase = site.phase(owner=owner, total_quota=2)
    site.submit(team, phase)
    assert site.upload(team, phase, baseline=True, method="Mine").status_code == 403
    assert site.upload(site.person("team-b"), phase, team="team-a").status_code == 403
    owner.api.post(f"{phase.url}/close")

    baseline = site.submit(owner, phase, masks(), baseline=True, method="Oracle")
    assert (baseline["team"], baseline["is_baseline"]) == (None, True)
    files = {"file": ("a.zip", archive(masks(2)))}
    sent = owner.api.post(f"{phase.url}/submissions", files=files, data={"team": "team-a"}).json()
    assert team.api.get(sent["url"]).json()["by_organizer"]
    assert team.api.get(f"{phase.url}/quota").json()["total_left"] == 1
    event = owner.api.get("/challenges/hearts/audit").json()["items"][0]
    assert (event["user"], event["action"]) == ("organizer", "submission.made_by_organizer")
    assert [row["name"] for row in owner.api.get("/challenges/hearts/teams").json()["items"]] == [
        "team-a"
    ]


def test_a_permanent_board_has_no_quota_and_one_row_for_each_method(site):
    phase, lab = site.phase(daily_quota=None, row_per_method=True), site.person("lab")
    assert "method" in site.upload(lab, phase).text
    for seed in range(6):
        site.upload(lab, phase, masks(seed), method=f"Model {seed % 2}")
    site.work()
    entries = site.api.get(f"{phase.url}/leaderboard").json()["entries"]
    assert [entry["method"] for entry in entries] == ["Model 0", "Model 1"]
    page = lab.api.get(f"{phase.url}/submissions", params={"per_page": 4, "page": 2}).json()
    assert (page["total"], [row["id"] for row in page["items"]]) == (6, [2, 1])


def test_the_example_archive_passes_and_the_manifest_lists_the_grids(site):
    phase, team = site.phase(), site.person("team-a")
    grids = site.api.get(f"{phase.url}/manifest").json()["grids"]
    assert {case: grid["shape"] for case, grid in grids.items()} == {c: [24, 24, 12] for c in CASES}
    example = site.api.get(f"{phase.url}/example").content
    sent = team.api.post(f"{phase.url}/submissions", content=example).json()
    site.work()
    assert team.api.get(sent["url"]).json()["summary"]["dice"]["mean"] == 0
