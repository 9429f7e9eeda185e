import gzip
import json
from datetime import timedelta

import nibabel
import numpy as np
import pytest
from sqlalchemy import func, select

from app.core.storage import storage
from app.jobs.models import Job
from app.operations.stored_files import named_files
from app.uploads.lifecycle import delete_abandoned_uploads
from app.viewer.models import Scan
from tests.server.boards import update
from tests.server.site import AFFINE, CASES, archive, masks
from worker.leases import JobFailure, claim_next, settle


def volume_of(answer):
    assert answer.status_code == 200, answer.text
    return nibabel.Nifti1Image.from_bytes(gzip.decompress(answer.content))


def in_whole_volume(image):
    """The viewer's cropped volume, put back by its affine."""
    corner = np.rint(np.linalg.solve(AFFINE, image.affine[:, 3])[:3]).astype(int)
    whole = np.zeros((24, 24, 12), np.uint8)
    whole[tuple(map(slice, corner, corner + image.shape))] = image.dataobj
    return whole


@pytest.mark.parametrize("crop", ["none", "20"])
def test_errors_equal_plain_numpy_and_start_at_the_worst_slice(site, crop):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer, protocol="kits23", crop=crop)
    sent = site.submit(site.person("team-a"), phase, masks(1))["id"]
    address = f"/submissions/{sent}/viewer/errors.nii.gz?case=case_02&region=masses"
    assert organizer.api.get(address).status_code == 202
    site.work()
    answer = organizer.api.get(address)
    truth, predicted = (masks(seed)["case_02"] >= 2 for seed in (0, 1))
    expected = np.select([truth & predicted, predicted, truth], [1, 2, 3])
    assert np.array_equal(in_whole_volume(volume_of(answer)), expected)
    assert json.loads(answer.headers["Voxel-Counts"]) == np.bincount(expected.flat)[1:].tolist()
    i, j, k = json.loads(answer.headers["Viewer-Geometry"])["worst"]
    assert expected[i, j, k] > 1
    assert k == np.argmax((expected > 1).sum(axis=(0, 1)))


def test_one_reader_cannot_fill_the_background_queue(site):
    organizer, team = site.person("organizer"), site.person("team-a")
    phase = site.phase(owner=organizer, reference_public=True)
    url = site.submit(team, phase)["url"]
    views = [
        f"{url}/viewer/picture.png?case={case}&region={region}"
        for case in CASES
        for region in phase.version.protocol.regions
    ]
    assert {team.api.get(view).status_code for view in views} == {202}
    assert organizer.api.get(views[-1]).status_code == 202
    assert site.db.scalar(select(func.count(Job.id))) == 8 + 1
    site.work()
    assert [team.api.get(view).status_code for view in views[7:9]] == [200, 202]
    site.work()
    assert team.api.get(views[8]).status_code == 200


def test_scans_that_wait_long_for_a_worker_are_not_swept(site, monkeypatch):
    organizer = site.person("organizer")
    url = site.phase(owner=organizer).url
    organizer.api.post(f"{url}/scans", files={"file": archive(masks())}).raise_for_status()
    named = [key for key, what in named_files(site.db) if "scans" in what]
    monkeypatch.setattr("app.uploads.lifecycle.LIFETIME", timedelta(seconds=-9))
    delete_abandoned_uploads(site.db)
    site.db.commit()
    assert [storage().exists(key) for key in named] == [True]


def test_a_view_that_passes_a_limit_says_so_and_old_views_are_dropped(site, monkeypatch):
    monkeypatch.setattr("app.viewer.error_maps.MAX_KEPT", 1)
    organizer = site.person("organizer")
    sent = site.submit(site.person("team-a"), site.phase(owner=organizer))["id"]

    def view(case):
        return organizer.api.get(f"/submissions/{sent}/viewer/errors.nii.gz?case={case}")

    view("case_01")
    settle(site.db, claim_next("background", "test"), JobFailure("limit", "It needs more memory."))
    site.db.commit()
    assert "It needs more memory." in view("case_01").json()["problems"][0]["message"]
    for case in ("case_01", "case_02", "case_01"):
        assert view(case).status_code == 202
        site.work()
        assert view(case).status_code == 200


def test_a_team_views_only_its_own_public_cases_of_a_public_reference(site):
    organizer, team, rival = map(site.person, ("organizer", "team-a", "team-b"))
    phase = site.phase(owner=organizer, feedback="per_case", private_cases=["case_06"])
    sent = site.submit(team, phase)["id"]
    organizer.api.post(f"{phase.url}/scans", files={"file": ("scans.zip", archive(masks(5)))})
    site.work()

    def statuses(person, case):
        viewer = f"/submissions/{sent}/viewer"
        asked = (person.browser, ""), (person.api, "/errors.nii.gz"), (person.api, "/scan.nii.gz")
        person.api.get(f"{viewer}/errors.nii.gz?case={case}")
        site.work()
        return {client.get(f"{viewer}{end}?case={case}").status_code for client, end in asked}

    assert statuses(team, "case_01") == {403}
    organizer.api.patch(phase.url, json={"reference_public": True})
    assert statuses(team, "case_01") == statuses(organizer, "case_06") == {200}
    assert statuses(team, "case_06") == {403}
    assert statuses(rival, "case_01") == statuses(organizer, "no_case") == {404}
    update(site, sent, archive_key=None)
    assert statuses(organizer, "case_01") == {404}


def test_scans_are_loaded_whole_or_not_at_all(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer)
    sent = site.submit(site.person("team-a"), phase)["id"]
    scan = np.random.default_rng(0).integers(-1000, 1000, (24, 24, 12), np.int16)

    def load(**by_name):
        before = len(list(storage().files("scans")))
        answer = organizer.api.post(f"{phase.url}/scans", content=archive(by_name))
        assert (answer.status_code, answer.json()["status"]) == (202, "waiting")
        assert len(list(storage().files("scans"))) == before
        assert "being converted" in organizer.browser.get(f"{phase.url}/analysis/data").text
        site.work()
        return organizer.api.get(f"{phase.url}/scans").json()[0]

    def stored():
        return [file for folder in ("scans", "uploads") for file in storage().files(folder)]

    refused = load(case_01_t1=scan, case_02_t1=scan[:5])
    assert [problem["file"] for problem in refused["problems"]] == ["case_02_t1.nii.gz"]
    assert "case_02_t1.nii.gz" in organizer.browser.get(f"{phase.url}/analysis/data").text
    assert "stray.nii.gz" in load(stray=scan)["problems"][0]["message"]
    assert stored() == []
    load(case_01_t1=scan * 0)
    loaded = load(case_01_t1=scan, case_01_t2=scan / 2, case_01_seg=masks()[CASES[0]], other=scan)
    assert (loaded["loaded"], loaded["left_out"]) == (2, ["case_01_seg.nii.gz", "other.nii.gz"])
    assert "other.nii.gz" in organizer.browser.get(f"{phase.url}/analysis/data").text
    for name, voxels in (("", scan), ("case_01_t2", scan / 2)):
        address = f"/submissions/{sent}/viewer/scan.nii.gz?case=case_01&scan={name}"
        image = volume_of(organizer.api.get(address))
        assert np.array_equal(image.get_fdata(), voxels)
        assert np.array_equal(image.affine, AFFINE)
    assert len(stored()) == 2
    organizer.api.delete(f"{phase.url}/scans")
    assert stored() == []


def test_a_scan_that_was_stored_with_its_own_header_is_placed_when_it_is_drawn(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer)
    sent = site.submit(site.person("team-a"), phase)["id"]
    moved, tilted = AFFINE.copy(), AFFINE.copy()
    moved[:3, 3], tilted[0, 1] = 50, 0.5
    for name, affine in (("moved", moved), ("tilted", tilted)):
        image = nibabel.Nifti1Image(masks()["case_01"], affine)
        storage().write(f"scans/old/{name}", gzip.compress(image.to_bytes()))
        site.db.add(Scan(phase_id=phase.id, case_id="case_01", name=name, key=f"scans/old/{name}"))
    site.db.commit()
    address = f"/submissions/{sent}/viewer/errors.nii.gz?case=case_01"
    organizer.api.get(address)
    site.work()
    geometry = json.loads(organizer.api.get(address).headers["Viewer-Geometry"])
    assert geometry["scans"] == {"moved": geometry["affine"]}


def test_scans_that_pass_a_limit_or_are_removed_leave_nothing_and_the_next_are_loaded(site):
    organizer = site.person("organizer")
    url = f"{site.phase(owner=organizer).url}/scans"
    organizer.api.post(url, content=archive(masks(1)))
    organizer.api.delete(url)
    for cases in (CASES, CASES[:1], CASES[:2]):
        organizer.api.post(url, content=archive(masks(2, cases)))
    settle(site.db, claim_next("background", "test"), JobFailure("limit", "It needs more memory."))
    site.work()
    newest, older, oldest = organizer.api.get(url).json()
    assert (newest["loaded"], older["loaded"], oldest["status"]) == (2, 1, "refused")
    assert oldest["problems"][0]["message"] == "It needs more memory."
    assert [len(list(storage().files(folder))) for folder in ("scans", "uploads")] == [2, 0]
