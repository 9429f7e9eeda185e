import hashlib
import json
import random
import zipfile

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner

import segboard
from segboard import client
from segboard.cli import main
from segboard.client import Client, connection, fetch_manifest
from segboard.client.packing import packed
from segboard.io.limits import Limits
from segboard.problems import Refused
from tests.flaky_link import flaky_link
from tests.server.accounts.helpers import count_submissions, padded_archive
from tests.server.site import AFFINE, masks, write_folder
from tests.services import HOST, free_ports

PHASE = "/challenges/hearts/phases/main"
MEGABYTE = 10**6


@pytest.fixture
def person(site):
    return site.person("user-a")


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "predictions", masks(1))


@pytest.fixture
def submit(site, live, person, monkeypatch):
    """Runs the command. The server does its queued work whenever the command waits for it."""
    wait = Client.wait

    def work_and_wait(*arguments):
        site.work()
        return wait(*arguments)

    monkeypatch.setattr(Client, "wait", work_and_wait)

    def run(path, *options, to=live + PHASE, token=person.token):
        arguments = ["submit", str(path), "--to", to, *map(str, options)]
        runner = CliRunner(env={"SEGBOARD_TOKEN": token}, catch_exceptions=False)
        return runner.invoke(main, arguments)

    return run


def test_a_folder_gets_the_offline_scores(site, submit, folder, live, tmp_path):
    site.phase()
    offline = segboard.score(tmp_path / "masks" / "hearts", folder, "iac-acdc").summary
    result = submit(folder, "--json", "--method", "U-Net", to=f"{live}{PHASE}/leaderboard?page=2")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["status"], found["method"]) == (0, "scored", "U-Net")
    assert found["summary"] == {
        metric: {region: round(value, 4) for region, value in values.items()}
        for metric, values in offline.items()
    }
    assert f"{found['summary']['soft_dice']['mean']:.4f}" in submit(folder).stdout


def test_declarations_answers_and_the_paper_arrive(site, submit, tmp_path, person):
    phase = site.phase(questions=["Commit"], asks_paper=True)
    renamed = {case: np.where(mask == 3, 7, mask).astype("u1") for case, mask in masks().items()}
    (tmp_path / "paper.pdf").write_bytes(b"%PDF-1.7\n")
    options = ["--label-map", "7:3", "--answer", "Commit=a=b", "--paper", tmp_path / "paper.pdf"]
    folder = write_folder(tmp_path / "renamed", renamed)
    found = json.loads(submit(folder, *options, "--json").stdout)
    assert found["summary"]["soft_dice"]["mean"] == 1
    assert (found["answers"], found["has_paper"]) == ({"Commit": "a=b"}, True)

    (tmp_path / "paper.pdf").write_bytes(b"not a PDF")
    assert submit(folder, *options).exit_code == 1
    assert person.api.get(f"{phase.url}/submissions").json()["total"] == 1


@pytest.mark.parametrize(("is_asked", "words"), [(False, "does not ask"), (True, "at most 8")])
def test_a_paper_that_would_be_refused_costs_no_submission(
    site, db, submit, folder, tmp_path, monkeypatch, is_asked, words
):
    site.phase(asks_paper=is_asked)
    monkeypatch.setattr("app.uploads.lifecycle.MAX_PAPER_BYTES", 8)
    (tmp_path / "paper.pdf").write_bytes(b"%PDF-1.7\n")
    ran = submit(folder, "--paper", tmp_path / "paper.pdf")
    assert (ran.exit_code, words in ran.stderr, count_submissions(db)) == (1, True, 0)


def test_bad_predictions_exit_with_1_before_or_after_the_upload(site, db, submit, folder):
    site.phase()
    (folder / "case_02.nii.gz").unlink()
    checked = submit(folder, "--json")
    assert (checked.exit_code, count_submissions(db)) == (1, 0)
    unchecked = submit(folder, "--json", "--no-check")
    assert (unchecked.exit_code, count_submissions(db)) == (1, 1)
    assert json.loads(checked.stdout)["problems"] == json.loads(unchecked.stdout)["problems"]
    assert "case_02" in submit(folder, "--no-check").stderr


def test_fail_below(site, db, submit, folder):
    phase = site.phase(protocol="acdc")
    for meaningless in ("hd=5", "dice/liver=0.5", "accuracy=0.5", "high", "nan"):
        assert submit(folder, "--fail-below", meaningless).exit_code == 2
    assert count_submissions(db) == 0
    dice = json.loads(submit(folder, "--json").stdout)["summary"]["dice"]
    assert submit(folder, "--fail-below", dice["mean"]).exit_code == 0
    low = submit(folder, "--fail-below", 0, "--fail-below", f"dice/LV={dice['LV'] + 0.001}")
    assert (low.exit_code, f"dice/LV is {dice['LV']}" in low.stderr) == (3, True)
    phase.feedback = "none"
    db.commit()
    assert submit(folder, "--fail-below", 0).exit_code == 3


def test_refusals_say_why(site, submit, folder, live, monkeypatch):
    site.phase(daily_quota=1)
    monkeypatch.setattr(connection, "FIRST_RETRY_TIMEOUT", 0)
    keyed = [submit(folder, "--idempotency-key", "run-1", "--json", "--no-wait") for _ in range(2)]
    assert [json.loads(result.stdout)["id"] for result in keyed] == [1, 1]
    for result, exit_code, words in (
        (submit(folder), 1, "next slot"),
        (submit(folder, token="sgb_wrong"), 1, "unknown or was revoked"),
        (submit(folder, token=""), 1, "SEGBOARD_TOKEN"),
        (submit(folder / "absent"), 1, "absent"),
        (submit(folder, to=live), 1, "not the address of a phase"),
        (submit(folder, to=f"{live}/challenges/lungs/phases/main"), 1, "no such challenge"),
        (submit(folder, to=f"http://{HOST}:{free_ports(1)[0]}{PHASE}"), 4, "cannot be reached"),
    ):
        assert (result.exit_code, words in result.stderr) == (exit_code, True), result.stderr


def test_a_limited_token_is_enough(site, submit, folder, person, live):
    phase = site.phase()
    limited = {"name": "cluster", "challenge": "hearts"}
    token = person.api.post("/account/tokens", json=limited).json()["token"]
    assert submit(folder, "--fail-below", 0.1, token=token).exit_code == 0
    assert fetch_manifest(f"{live}/api/v1{PHASE}", token) == phase.version.manifest


def test_waiting_can_time_out(site, live, person, folder):
    site.phase()
    with Client(live + PHASE, person.token) as phase, pytest.raises(TimeoutError):
        phase.wait(phase.submit(folder)["id"], timeout=0)


def test_an_upload_cut_twice_resumes_and_scores(site, live, person, tmp_path, monkeypatch):
    site.phase()
    monkeypatch.setattr(client, "PART_BYTES", 3 * MEGABYTE)
    path = padded_archive(tmp_path / "large.zip", 24 * MEGABYTE)
    with (
        flaky_link(live, [8 * MEGABYTE, 16 * MEGABYTE]) as link,
        Client(link.url + PHASE, person.token) as phase,
    ):
        receipt = phase.submit(path)
        site.work()
        assert phase.wait(receipt["id"])["status"] == "scored"
        assert phase.leaderboard()["entries"][0]["team"] == "user-a"
    assert link.cuts == []
    # Starting over after each cut would have sent 40.
    assert link.sent < 32 * MEGABYTE
    assert receipt["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_later_run_resumes_too(site, db, live, person, tmp_path, monkeypatch):
    site.phase()
    monkeypatch.setattr(client, "PART_BYTES", MEGABYTE)
    path = padded_archive(tmp_path / "large.zip", 8 * MEGABYTE)
    with flaky_link(live, [6.5 * MEGABYTE]) as link:
        with pytest.raises(ConnectionError), Client(link.url + PHASE, person.token, 0) as phase:
            phase.submit(path)
        with Client(link.url + PHASE, person.token) as phase:
            phase.submit(path)
    assert link.sent < 11 * MEGABYTE
    assert count_submissions(db) == 1


def test_a_cut_at_any_point_makes_exactly_one_submission(site, db, live, person, folder):
    site.phase(daily_quota=None)

    def bytes_sent(cuts):
        with flaky_link(live, cuts) as link, Client(link.url + PHASE, person.token) as phase:
            phase.submit(folder, check=False)
        assert link.cuts == []
        return link.sent

    whole = bytes_sent([])
    for count, cut in enumerate(range(1, whole, whole // 8), 2):
        bytes_sent([cut, cut + random.Random(cut).randrange(1, whole - cut + 1)])
        assert count_submissions(db) == count


def test_packing_takes_volumes_only_and_repeats_its_bytes(folder, tmp_path):
    nibabel.Nifti1Pair(masks()["case_01"], AFFINE).to_filename(folder / "pair.img")
    for litter in ("plans.pkl", "._case_01.nii.gz", "weights.pth"):
        (folder / litter).write_bytes(b"private")
    (folder / "case_01.nii.gz").rename(tmp_path / "elsewhere")
    (folder / "case_01.nii.gz").symlink_to(tmp_path / "elsewhere")

    def pack(path):
        with packed(path, Limits()) as archive, zipfile.ZipFile(archive) as members:
            return members.namelist(), archive.read_bytes()

    names, content = pack(folder)
    assert names == [*(f"{case}.nii.gz" for case in masks()), "pair.hdr", "pair.img"]
    (folder / "case_02.nii.gz").touch()
    assert pack(folder)[1] == content
    assert pack(folder / "pair.hdr")[0] == ["pair.hdr", "pair.img"]
    (tmp_path / "elsewhere").unlink()
    with pytest.raises(Refused, match=r"case_01\.nii\.gz: is a broken link"):
        pack(folder)
