"""What a server takes from the masks' files, and what it keeps from participants."""

import io
import zipfile

import numpy as np
from click.testing import CliRunner

from segboard.cli import main
from tests.server.site import CASES, archive, masks, nifti, write_folder

BOXED = 'name = "b"\n[labels]\na = 1\nb = 2\nc = 3\n[files]\nbox = "{id}.txt"\n[metrics]\ndice = {}'


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return packed.getvalue()


def correct(site, organizer, phase, content, **fields):
    files = {"file": ("masks.zip", content)}
    sent = organizer.api.post(f"{phase.url}/versions", files=files, data=fields)
    assert sent.status_code == 202, sent.text
    site.work()
    return organizer.api.get(f"{phase.url}/versions/{sent.json()['number']}").json()


def published_labels(site, phase):
    return list(site.api.get(f"{phase.url}/manifest").json()["protocol"]["labels"].values())


def test_labels_from_the_masks_are_published_only_once_they_are_confirmed(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer)
    reference = {case: mask * np.uint8(7) for case, mask in masks().items()}
    stopped = correct(site, organizer, phase, archive(reference), protocol="monai")
    assert [problem["code"] for problem in stopped["problems"]] == ["unconfirmed_labels"]
    assert "7, 14, 21" in organizer.browser.get(f"{phase.url}/versions/2").text
    assert published_labels(site, phase) == [1, 2, 3]

    confirm = f"{phase.url}/versions/2/confirm-labels"
    assert organizer.browser.post(confirm).status_code == 303
    assert organizer.api.post(confirm).status_code == 409
    site.work()
    assert published_labels(site, phase) == [7, 14, 21]
    assert correct(site, organizer, phase, archive(reference))["status"] == "live"

    reference["case_01"][0, 0, 0] = 99
    assert correct(site, organizer, phase, archive(reference))["status"] == "refused"
    assert correct(site, organizer, phase, archive(reference), publish_labels=True)["number"] == 5
    assert published_labels(site, phase) == [7, 14, 21, 99]
    assert organizer.api.post(f"{phase.url}/versions/4/confirm-labels").status_code == 409


def test_the_command_shows_the_labels_that_it_publishes(configure, tmp_path):
    configure(data_dir=tmp_path / "data")
    folder = write_folder(tmp_path / "reference", masks())
    arguments = ["challenge", "create", "any", "--protocol", "monai", "--reference", str(folder)]
    outcome = CliRunner().invoke(main, arguments)
    assert outcome.exit_code == 0, outcome.output
    assert "hold the labels 1, 2, 3" in outcome.output


def test_nothing_but_the_scores_tells_a_participant_of_the_box(site):
    organizer, team, seen, scores = site.person("organizer"), site.person("team"), [], []
    for slug, box in (("wide", "20 20 9\n1 1 1"), ("narrow", "3 4 5\n0 9 2")):
        phase = site.phase(slug, owner=organizer)
        members = {f"{case}.nii.gz": nifti(mask) for case, mask in masks().items()}
        members |= {f"{case}.txt": f"Box\n{box}" for case in CASES}
        assert correct(site, organizer, phase, zipped(members), protocol=BOXED)["status"] == "live"
        faulty = masks(1)
        faulty["case_02"][23, 23, 11] = 9  # outside both boxes
        good, bad = site.submit(team, phase), site.submit(team, phase, faulty)
        assert (good["status"], bad["status"]) == ("scored", "rejected")
        files = [site.api.get(f"{phase.url}/{name}").content for name in ("manifest", "example")]
        seen.append([*files, good["notes"], bad["problems"]])
        scores.append(good["summary"])
    assert seen[0] == seen[1]
    assert scores[0] != scores[1]


def test_patterns_settle_the_masks_and_an_upload(site):
    organizer, team = site.person("organizer"), site.person("team")
    phase = site.phase(owner=organizer)
    both = zipped(
        {
            f"{name}/{case}.nii.gz": nifti(mask)
            for seed, name in enumerate(["first", "second"])
            for case, mask in masks(seed).items()
        }
    )
    assert "first/{id}" in correct(site, organizer, phase, both)["problems"][0]["message"]
    assert (
        correct(site, organizer, phase, both, reference_pattern="second/{id}")["status"] == "live"
    )
    sent = team.api.post(
        f"{phase.url}/submissions", content=both, params={"pattern": "second/{id}"}
    )
    site.work()
    assert team.api.get(f"/submissions/{sent.json()['id']}").json()["summary"]["dice"]["mean"] == 1
