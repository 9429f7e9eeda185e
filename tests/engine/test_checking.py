"""What is refused from the predictions alone."""

import numpy as np
import pytest

import segboard
from segboard.io.limits import Limits
from segboard.masks.grid import Grid
from segboard.masks.runs import Runs
from segboard.problems import Refused
from segboard.scoring import checking
from segboard.scoring.manifest import Manifest
from segboard.scoring.reference_set import ReferenceSet
from tests.server.site import AFFINE, masks, write_folder


@pytest.mark.parametrize("seed", range(20))
def test_faces_are_the_neighbours_that_differ_in_storage_order(seed):
    random = np.random.default_rng(seed)
    voxels = random.integers(0, 3, random.integers(1, 7, 3))
    flat, (rows, columns, _) = voxels.ravel(order="F"), voxels.shape
    padded = np.concatenate([np.zeros(rows * columns, int), flat])
    shifted = [padded[-len(flat) - step : -step] for step in (1, rows, rows * columns)]
    faces = checking.count_faces(Runs.from_array(voxels))
    assert faces == sum(np.count_nonzero(flat != other) for other in shifted)
    assert faces >= sum(np.count_nonzero(np.diff(voxels, axis=axis)) for axis in range(3))


@pytest.mark.parametrize("axis", range(3))
def test_stripes_are_too_costly_only_for_a_protocol_that_measures_surfaces(tmp_path, axis):
    stripes = np.indices((24, 24, 12), np.uint8)[axis] % 2
    folder = write_folder(tmp_path / "sent", {"fair": masks()["case_01"], "striped": stripes})
    grids = dict.fromkeys(["fair", "striped"], Grid.of(stripes.shape, AFFINE, (1.5, 1.5, 3.0)))

    def check(preset):
        protocol, limits = segboard.load_protocol(preset), Limits(surface_faces=6000)
        return checking.check(folder, Manifest(protocol=protocol, grids=grids, limits=limits))

    assert len(check("iac-acdc").cases) == 2
    with pytest.raises(Refused) as refusal:
        check("kits23")
    assert [(p.file, p.code) for p in refusal.value.problems] == [("striped.nii.gz", "limit")]


def test_no_prediction_of_a_brain_is_too_costly():
    assert Limits().surface_faces > 3 * 240 * 240 * 155


def test_score_refuses_a_missing_case_before_it_reads_a_mask(tmp_path, monkeypatch):
    sent = masks(1)
    del sent["case_01"]
    sent["case_06"][0, 0, 0] = 9
    folders = write_folder(tmp_path / "reference", masks()), write_folder(tmp_path / "sent", sent)
    monkeypatch.delattr(ReferenceSet, "read")
    with pytest.raises(Refused) as refusal:
        segboard.score(*folders, "iac-acdc")
    assert [problem.code for problem in refusal.value.problems] == ["missing_case", "unknown_label"]
