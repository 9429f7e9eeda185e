import re
from pathlib import Path

import nibabel
import numpy as np
import pytest
from medpy.metric import binary as medpy

import segboard
from segboard.geometry.lesions import Lesions
from segboard.metrics import region_shapes
from segboard.metrics.registry import METRICS
from segboard.protocols import load_protocol, parse_protocol, preset_names
from segboard.scoring.manifest import Manifest
from segboard.scoring.predictions import Predictions
from segboard.scoring.prepared_references import (
    load_reference,
    prepare_references,
    reference_file_name,
)
from tests.geometry import oracles

MANUAL = "".join(
    (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text(encoding="utf-8")
    for page in ("protocols", "presets", "metrics")
)


def save(folder, masks, spacing=(1, 1, 1)):
    folder.mkdir()
    for case, mask in masks.items():
        nibabel.Nifti1Image(mask, np.diag([*spacing, 1])).to_filename(folder / f"{case}.nii.gz")
    return folder


def brain():
    """Two lesions, of which the larger has all three labels."""
    mask = np.zeros((70, 50, 30), np.uint8)
    mask[6:26, 10:30, 5:22], mask[9:22, 13:26, 8:19], mask[12:18, 16:22, 11:16] = 2, 3, 1
    mask[36:41, 38:44, 20:25] = 3
    return mask


def one_mask(folder):
    (path,) = folder.iterdir()
    image = nibabel.load(path)
    return np.asarray(image.dataobj), [float(mm) for mm in image.header.get_zooms()]


@pytest.mark.parametrize("name", oracles.POOR_PREDICTIONS)
def test_poor_predictions_score_correctly(name):
    reference = brain()
    prediction = oracles.poor_prediction(name, reference, [1, 2, 3], specks=300)
    protocol = load_protocol("brats2023")
    actual = segboard.score_arrays(reference, prediction, protocol, metrics=["hd_percentile"])
    for part, labels in protocol.regions.items():
        masks = np.isin(reference, labels), np.isin(prediction, labels)
        expected = oracles.lesion_scores(*masks, (1, 1, 1))
        expected["hd95"] = oracles.surfel_hd95(*masks, (1, 1, 1))
        expected["hd_percentile"] = medpy.hd95(*masks)
        assert {metric: actual[metric][part] for metric in expected} == pytest.approx(expected)


def test_a_prepared_reference_keeps_its_surfaces_and_lesions(tmp_path, monkeypatch):
    protocol = load_protocol("brats2023")
    references = save(tmp_path / "reference", {"a": brain()})
    predictions = save(tmp_path / "prediction", {"a": np.roll(brain(), 2, axis=0)})
    expected = segboard.score(references, predictions, protocol).cases["a"]
    grids = prepare_references(references, protocol, tmp_path / "prepared").grids

    monkeypatch.delattr(Lesions, "find")
    monkeypatch.delattr(region_shapes, "pack")
    reference = load_reference((tmp_path / "prepared" / reference_file_name("a")).read_bytes())
    with Predictions(predictions, Manifest(protocol=protocol, grids=grids)) as given:
        assert given.score(reference).values == expected


def test_a_prepared_reference_lacks_nothing_that_a_prediction_needs(tmp_path):
    more = ["cl_dice", "boundary_iou", "panoptic_quality", "assd"]
    protocol = load_protocol("brats2024").adjusted(extra_metrics=more)
    references = save(tmp_path / "reference", {"a": brain()})
    predictions = save(tmp_path / "prediction", {"a": np.roll(brain(), 2, axis=0)})
    expected = segboard.score(references, predictions, protocol).cases["a"]
    grids = prepare_references(references, protocol, tmp_path / "prepared").grids

    reference = load_reference((tmp_path / "prepared" / reference_file_name("a")).read_bytes())
    prepared = set(reference.store)
    with Predictions(predictions, Manifest(protocol=protocol, grids=grids)) as given:
        assert given.score(reference).values == expected
    assert set(reference.store) == prepared
    assert {"skeleton", "band", "components", "lesions"} < {key.split("-")[0] for key in prepared}


def test_a_missing_case_gets_the_worst_values(tmp_path):
    references = save(tmp_path / "reference", {"a": brain(), "b": brain()})
    predictions = save(tmp_path / "prediction", {"a": brain()})
    more = ["nsd", "assd", "lesion_f1", "relative_volume_error"]
    result = segboard.score(references, predictions, "brats2023", missing="worst", metrics=more)
    assert {metric: row["ET"] for metric, row in result.cases["b"].items()} == {
        "lesion_dice": 0,
        "lesion_hd95": 374,
        "lesion_tp": 0,
        "lesion_fp": 0,
        "lesion_fn": 2,
        "dice": 0,
        "hd95": 374,
        "nsd": 0,
        "assd": pytest.approx(np.linalg.norm([70, 50, 30])),
        "lesion_f1": 0,
        "relative_volume_error": 1,
    }


def heart(lv, rv, myocardium):
    """With these numbers of voxels."""
    labels = np.repeat(np.uint8([3, 1, 2, 0]), [lv, rv, myocardium, 16_000 - lv - rv - myocardium])
    return labels.reshape(40, 40, 10)


def test_clinical_indices_from_voxel_counts(tmp_path):
    references = {
        "patient001_frame9": heart(4000, 5000, 4000),
        "patient001_frame10": heart(2000, 2000, 3000),
        "patient002_frame01": heart(6000, 4000, 2000),
        "patient002_frame12": heart(1500, 3000, 2000),
        "patient003_frame01": heart(8000, 2000, 6000),
        "patient003_frame08": heart(6000, 1000, 5000),
        "patient004_frame01": heart(1000, 1000, 1000),
    }
    predictions = {
        "patient001_ED": heart(4400, 5000, 4400),
        "patient001_ES": heart(2200, 2500, 3000),
        "patient002_ED": heart(6000, 4000, 2400),
        "patient002_ES": heart(1800, 3000, 2000),
        "patient003_ED": heart(8800, 0, 6400),
        "patient003_ES": heart(4400, 1000, 5000),
        "patient004_frame01": heart(1000, 1000, 1000),
    }
    spacing = (1.25, 2, 10)  # 40 voxels are 1 mL
    folders = save(tmp_path / "r", references, spacing), save(tmp_path / "p", predictions, spacing)
    indices = segboard.score(*folders, "acdc").clinical

    expected = {
        "lv_end_diastolic_volume": [100, 110, 150, 150, 200, 220],
        "lv_end_systolic_volume": [50, 55, 37.5, 45, 150, 110],
        "lv_ejection_fraction": [50, 50, 75, 70, 25, 50],
        "rv_end_diastolic_volume": [125, 125, 100, 100, 50, 0],
        "rv_end_systolic_volume": [50, 62.5, 75, 75, 25, 25],
        "rv_ejection_fraction": [60, 50, 25, 25, 50, None],
        "myocardial_mass": [105, 115.5, 52.5, 63, 157.5, 168],
    }
    assert list(indices) == list(expected)
    for name, index in indices.items():
        values = [value for pair in index["patients"].values() for value in pair]
        assert values == pytest.approx(expected[name]), name

    volume = indices["lv_end_diastolic_volume"]  # errors of 10, 0 and 20 mL
    assert volume["bias"] == pytest.approx(10)
    assert volume["limits_of_agreement"] == pytest.approx([10 - 19.6, 10 + 19.6])
    assert volume["correlation"] == pytest.approx(5500 / (5000 * 6200) ** 0.5)
    assert indices["rv_ejection_fraction"]["bias"] == pytest.approx(-5)


def test_one_patient_has_a_bias_but_no_correlation_or_limits(tmp_path):
    full, emptied = heart(400, 400, 400), heart(100, 100, 400)
    # Two hearts that merely share the start of their names are not one patient's frames.
    cases = {"a_frame01": full, "a_frame09": emptied, "case_01": full, "case_02": emptied}
    folder = save(tmp_path / "r", cases)
    index = segboard.score(folder, folder, "acdc").clinical["lv_ejection_fraction"]
    assert index["patients"] == {"a": pytest.approx([75, 75])}
    assert (index["bias"], index["correlation"], index["limits_of_agreement"]) == (0, None, None)


def test_a_protocol_of_117_labels(data, tmp_path):
    labels = "\n".join(f"label_{label} = {label}" for label in range(1, 118))
    metrics = 'dice = {}\nhd95 = { one_empty = "undefined", both_empty = "undefined" }'
    (tmp_path / "own.toml").write_text(f'name = "own"\n[labels]\n{labels}\n[metrics]\n{metrics}')
    folders = data / "totalseg" / "reference", data / "totalseg" / "fast"
    hd95 = segboard.score(*folders, tmp_path / "own.toml").summary["hd95"]

    (reference, spacing), (prediction, _) = map(one_mask, folders)
    in_both = np.intersect1d(reference, prediction)[1:]
    expected = {f"label_{n}": medpy.hd95(reference == n, prediction == n, spacing) for n in in_both}
    expected["mean"] = np.mean(list(expected.values()))
    assert len(in_both) > 30
    assert {k: v for k, v in hd95.items() if v is not None} == pytest.approx(expected)


def test_a_protocol_for_the_spine(data):
    folders = data / "spine" / "reference", data / "spine" / "model"
    (reference, spacing), (prediction, _) = map(one_mask, folders)
    labels = np.union1d(reference, prediction)[1:].tolist()
    protocol = parse_protocol(f"""
        name = "spine"
        labels = {{ {", ".join(f"part_{label} = {label}" for label in labels)} }}
        regions = {{ spine = {labels}, alternate = {labels[::2]} }}
        metrics = {{ dice = {{}}, hd95 = {{ surface = "surfel" }} }}
    """)
    summary = segboard.score(*folders, protocol).summary
    assert summary["dice"]["spine"] == pytest.approx(0.9744370224078394, abs=1e-12)
    for name, members in protocol.regions.items():
        masks = np.isin(reference, members), np.isin(prediction, members)
        assert summary["hd95"][name] == pytest.approx(oracles.surfel_hd95(*masks, spacing))


def example(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_manuals_protocol_scores():
    reference = np.zeros((20, 20, 20), np.uint8)
    reference[2:12, 2:12, 2:12], reference[4:8, 4:8, 4:8] = 1, 2
    values = segboard.score_arrays(reference, reference.clip(0, 1), parse_protocol(example("toml")))
    assert values["hd99"] == {"organ": 0, "lesion": 500, "mean": 250}


def test_the_manual_names_every_preset_and_metric():
    built_in = [name for name, m in METRICS.items() if m.function.__module__.startswith("segboard")]
    assert [name for name in [*preset_names(), *built_in] if f"`{name}`" not in MANUAL] == []
