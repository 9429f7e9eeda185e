"""nnU-Net numbers BraTS's labels in its own way, and says so only in its dataset.json."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import segboard
from segboard.cli import main
from segboard.client.packing import packed
from segboard.io.limits import DEFAULT_LIMITS
from tests import plain

REGIONS = {
    "labels": {
        "background": 0,
        "whole tumor": [1, 2, 3],
        "tumor core": [2, 3],
        "enhancing tumor": [3],
    },
    "regions_class_order": [1, 2, 3],
}
DATASETS = {
    "regions": REGIONS,
    "labels": {"labels": {"background": 0, "edema": 1, "non-enhancing": 2, "enhancing": 3}},
    "numbers as text": {"labels": {"edema": "1", "necrosis": "2", "enhancing": "3"}},
    "the first version": {
        "labels": {
            "0": "background",
            "1": "edema",
            "2": "non-enhancing tumor",
            "3": "enhancing tumour",
        }
    },
}


def save_as_nnunet(brain, dataset=None):
    own = np.array([0, 2, 1, 0, 3], np.uint8)[brain.mask]
    brain.save(own)
    if dataset:
        brain.write("dataset.json", json.dumps(dataset).encode())
    return own


@pytest.fixture
def clean(brain):
    return brain.score(brain.save()).summary


@pytest.mark.parametrize("dataset", DATASETS.values(), ids=DATASETS)
def test_dataset_json_gives_the_label_map_also_once_packed(brain, clean, dataset):
    save_as_nnunet(brain, dataset)
    with packed(brain.folder, DEFAULT_LIMITS) as archive:
        result = brain.score(archive)
    assert result.summary == clean
    assert "1:2, 2:1, 3:4" in str(result.notes)


def test_a_refusal_suggests_no_map(brain):
    save_as_nnunet(brain)
    (problem,) = brain.problems()
    assert "3:4" not in problem.message
    assert "dataset.json" in problem.message


def test_converted_files_are_not_mapped_again(brain):
    brain.save()
    brain.write("dataset.json", json.dumps(REGIONS).encode())
    assert "dataset.json does not list" in brain.problems()[0].message


def test_names_that_settle_only_a_part_of_the_map_are_refused(brain):
    save_as_nnunet(brain, {"labels": {"edema": 1, "dead": 2, "alive": 3}})
    assert "'dead', 'alive'" in brain.problems()[0].message


@pytest.mark.parametrize("content", [b"[1, 2]", b"\xff", b'{"labels": {"a": 1, "b": 2}}'])
def test_a_dataset_json_that_says_nothing_changes_nothing(brain, clean, content):
    brain.write("dataset.json", content)
    assert brain.score().summary == clean


@pytest.mark.parametrize(("dataset", "channels"), [(REGIONS, None), (None, "WT,TC,ET")])
def test_the_export_of_regions_is_scored(brain, clean, dataset, channels):
    own = save_as_nnunet(brain, dataset)
    sigmoids = np.stack([np.where(n <= own.T, 0.9, 0.1) for n in (1, 2, 3)])
    np.savez(brain.folder / "Brain_001.npz", probabilities=sigmoids)
    assert brain.score(channels=channels).summary == clean


def test_every_label_map_on_the_command_line_counts(brain, clean):
    save_as_nnunet(brain)
    folders = [str(brain.reference), str(brain.folder), "--protocol", "brats2020", "--json"]
    outcome = CliRunner().invoke(
        main, ["score", *folders, "--label-map=1:2,2:1", "--label-map=3:4"]
    )
    assert json.loads(outcome.stdout)["summary"] == clean


def test_a_region_with_a_labels_name_is_known_by_its_labels(brain):
    labels = np.minimum(brain.mask, 3)
    plain.save(brain.reference / "Brain_001_seg.nii.gz", labels, brain.affine)
    regions = {"kidney": [1, 2, 3], "masses": [2, 3], "tumor": 2}
    brain.save(labels)
    dataset = {"labels": regions, "regions_class_order": [1, 3, 2]}
    brain.write("dataset.json", json.dumps(dataset).encode())
    sigmoids = np.stack([np.isin(labels.T, values) * 0.9 for values in regions.values()])
    np.savez(brain.folder / "Brain_001.npz", probabilities=sigmoids)
    assert brain.score(protocol="kits23").summary["dice"]["mean"] == 1


def test_dataset_json_counts_beside_one_file_too(brain, clean):
    save_as_nnunet(brain, REGIONS)
    (path,) = brain.folder.glob("*.nii*")
    with packed(path, DEFAULT_LIMITS) as upload:
        assert brain.score(path).summary == brain.score(upload).summary == clean


def test_regions_of_unknown_names_must_have_the_protocols_labels(brain):
    own = save_as_nnunet(brain)
    plain.save(brain.reference / "Brain_001_seg.nii.gz", own, brain.affine)
    for core, is_refused in (([2, 3], True), ([1, 3], False)):
        labels = {"ganz": [1, 2, 3], "Kern": core, "aktiv": 3}
        brain.write("dataset.json", json.dumps(REGIONS | {"labels": labels}).encode())
        if is_refused:
            with pytest.raises(segboard.Refused, match="'Kern'"):
                brain.score(brain.folder, "brats2023")
        else:
            assert brain.score(brain.folder, "brats2023").summary["dice"]["mean"] == 1
