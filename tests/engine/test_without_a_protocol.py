"""`score` and `compare` for someone who has only folders of masks."""

import base64
import io
import json
import math
import re
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from medpy.metric import binary
from PIL import Image
from scipy import stats

import segboard
from segboard.cli import main
from tests import plain

SPACING = (0.8, 1.0, 2.0)
CASES = [f"case_{number}" for number in range(9)]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def truth(number):
    """Only every third case has label 5."""
    mask = np.zeros((26, 20, 10), np.uint8)
    mask[2 : 12 + number, 3:12, 1:6], mask[4:9, 5 : 7 + number % 4, 2:4] = 1, 2
    mask[22:25, 14:18, 7:9] = 5 * (number % 3 == 0)
    return mask


def save(folder, change):
    for number, case in enumerate(CASES):
        plain.save(folder / f"{case}.nii.gz", change(truth(number)), np.diag([*SPACING, 1]))


def describe(folder, **labels):
    (folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0} | labels}))


@pytest.fixture(autouse=True)
def _folders(tmp_path, monkeypatch):
    def invented(mask):
        mask = np.roll(mask, 2, axis=0)
        mask[0, 0, 0] = 5
        return mask

    monkeypatch.chdir(tmp_path)
    save(tmp_path / "data/references", lambda mask: mask)
    save(tmp_path / "near", lambda mask: np.roll(mask, 1, axis=0))
    save(tmp_path / "far", invented)


def test_values_intervals_and_worst_cases():
    result = segboard.score("data/references", "near")
    pairs = [(np.roll(truth(n), 1, axis=0) == 1, truth(n) == 1) for n in range(9)]
    dice = np.array([binary.dc(*pair) for pair in pairs])
    assert result.summary["dice"]["1"] == pytest.approx(dice.mean())
    hd95 = np.mean([binary.hd95(*pair, SPACING) for pair in pairs])
    assert result.summary["hd95"]["1"] == pytest.approx(hd95)
    assert result.counts["nsd"] == {"1": 9, "2": 9, "5": 3, "mean": 9}
    plainly = stats.bootstrap([dice], np.mean, method="percentile", rng=0).confidence_interval
    assert result.intervals["dice"]["1"] == pytest.approx(plainly, abs=dice.std() / 8)
    assert result.worst_cases(3) == ["case_0", "case_3", "case_6"]
    assert result.worst_region("case_0") == "5"
    assert segboard.score("data/references", "near", cases=CASES[:2]).intervals["dice"]["5"] is None
    rows = result.to_rows()
    assert (len(rows), list(rows[0])) == (27, ["case", "region", "dice", "hd95", "nsd"])
    assert (rows[0]["dice"], math.isnan(rows[5]["dice"])) == (pytest.approx(dice[0]), True)

    printed = run("score", "data/references", "near").stdout
    low, high = result.intervals["dice"]["1"]
    assert re.search(r"^region +cases +Dice +HD95 \(mm\) +NSD", printed, re.MULTILINE)
    assert f"{dice.mean():.4f} ({low:.3f} to {high:.3f})" in printed
    assert "the tolerance is 1 mm" in printed
    assert re.search(r"^case_0 +5 ", printed, re.MULTILINE)


def test_intervals_are_explained_only_where_there_are_some(tmp_path):
    assert "bootstrap over the patients" in run("score", "data/references", "near").stdout
    for frame in (1, 2):
        plain.save(tmp_path / f"frames/one_frame{frame}.nii.gz", truth(frame), np.eye(4))
    printed = run("score", "frames", "frames").stdout
    assert ("2 cases" in printed, "intervals" in printed) == (True, False)


def test_an_added_metric_skips_absent_regions_too():
    counts = segboard.score("data/references", "near", metrics=["iou"]).counts
    assert counts["iou"] == counts["dice"]


@pytest.mark.parametrize("place", ["data", "data/references", "near", "zip", "fold"])
def test_names_come_from_dataset_json(place, tmp_path):
    expected, predictions = segboard.score("data/references", "near").summary["dice"], "near"
    folder = {"zip": "near", "fold": "."}.get(place, place)
    describe(tmp_path / folder, **{"liver/lobe": 1, "mean": 2, "absent": 7, "cyst": 5})
    if place == "zip":
        predictions = shutil.make_archive("near", "zip", "near")
    if place == "fold":
        predictions = shutil.move("near", "fold_0/validation")
    found = segboard.score("data/references", predictions).summary["dice"]
    assert found == dict(
        zip(["liver_lobe", "mean (2)", "cyst", "mean"], expected.values(), strict=True)
    )


def test_regions_and_the_ignore_label_come_from_dataset_json(tmp_path):
    describe(tmp_path / "data", organ=[1, 2], tumour=2, ignore=5)
    metrics = {"dice": {}, "hd95": {}, "nsd": {}}
    regions = {"organ": [1, 2], "tumour": [2]}
    stated = {"labels": {"a": 1, "b": 2}, "regions": regions, "ignore_label": 5, "metrics": metrics}
    found, expected = (segboard.score("data/references", "far", p) for p in (None, stated))
    assert found.cases == expected.cases


def test_other_numbers_in_the_predictions_dataset_json_are_never_guessed(tmp_path):
    describe(tmp_path / "near", liver=1, tumour=2, cyst=3)
    with pytest.raises(segboard.Refused, match="but the reference has 1, 2, 5"):
        segboard.score("data/references", "near")
    describe(tmp_path / "near", liver=2, tumour=1, cyst=5)
    describe(tmp_path / "data", liver=1, tumour=2, cyst=5)
    with pytest.raises(segboard.Refused, match="numbers 'liver', 'tumour' otherwise"):
        segboard.score("data/references", "near")
    assert "liver" in segboard.score("data/references", "near", label_map="1:2,2:1").summary["dice"]


@pytest.mark.parametrize("values", [(255, 1), (1, 255), (255, 255)])
def test_binary_pictures_need_not_agree_on_white(values, tmp_path):
    for folder, value in zip("ab", values, strict=True):
        (tmp_path / folder).mkdir()
        Image.fromarray(np.uint8(value) * (truth(0)[:, :, 2] > 0)).save(f"{folder}/eye.png")
    result = segboard.score("a", "b", report="report.html")
    assert result.summary["dice"]["mean"] == 1
    assert "a pixel was taken to be 1 mm" in result.notes[0]


def test_the_report_has_distributions_and_pictures_and_escapes_names(tmp_path):
    for folder in ("data/references", "far"):
        shutil.move(f"{folder}/case_1.nii.gz", f"{folder}/<i>1.nii.gz")
    assert run("score", "data/references", "far", "--report", "r.html").exit_code == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert (page.count("<svg"), "<i>" in page, "&lt;i&gt;1" in page) == (3, False, True)
    pictures = re.findall(r'base64,([^"]+)', page)
    colours = Image.open(io.BytesIO(base64.b64decode(pictures[0]))).getcolors()
    assert len(pictures) == 6
    assert (213, 94, 0) in [colour for _, colour in colours]  # the invented voxel
    assert "ending in .html" in run("score", "data/references", "far", "--report", "a.csv").stderr


@pytest.mark.parametrize("metric", [None, "hd95"])
def test_folders_results_and_tables_compare_alike(metric, tmp_path):
    describe(tmp_path / "far", liver=1, tumour=2, cyst=5)
    of_folders = segboard.compare(["far", "near"], reference="data/references", metric=metric)
    describe(tmp_path / "data", liver=1, tumour=2, cyst=5)
    results = {name: segboard.score("data/references", name) for name in ("far", "near")}
    for name, result in results.items():
        (tmp_path / f"{name}.csv").write_bytes(result.to_csv())
    others = [
        segboard.compare(given, metric=metric) for given in (results, ["far.csv", "near.csv"])
    ]
    others += [] if metric else [segboard.compare(["far.csv", "near.csv"], "default")]
    for other in others:
        assert (other.rows, other.pairs) == (of_folders.rows, of_folders.pairs)
        assert other.regions == of_folders.regions
    assert [row.team for row in of_folders.rows] == ["near", "far"]
    assert set(of_folders.regions) == {"dice", "hd95", "nsd"}
    for name, table in of_folders.regions.items():
        assert table.means["far"] == pytest.approx(results["far"].summary[name])


def test_each_region_is_tested_against_the_leader():
    results = {name: segboard.score("data/references", name) for name in ("far", "near")}
    compared, raw = segboard.compare(results), {}
    for region in ("1", "2", "5", "mean"):
        pairs = [[results[n].cases[case]["dice"][region] for n in results] for case in CASES]
        raw[region] = stats.wilcoxon(*np.transpose([p for p in pairs if None not in p])).pvalue
    order = sorted(raw, key=raw.get)
    steps = np.maximum.accumulate([raw[region] * (4 - n) for n, region in enumerate(order)])
    expected = dict(zip(order, steps.clip(max=1), strict=True)) | {"mean": raw["mean"]}
    assert compared.regions["dice"].p_holm == {"far": pytest.approx(expected)}
    assert compared.to_rows()[0] == {
        "entry": "near",
        "rank": 1,
        "region": "1",
        **{name: pytest.approx(row["1"]) for name, row in results["near"].summary.items()},
    }


def test_the_command_prints_regions_and_writes_latex(tmp_path):
    shutil.move("far", "[u_net] 50% & \\input{x}")
    names = "[u_net] 50% & \\input{x}", "near"
    printed = run("compare", *names, "--reference", "data/references", "--latex", "t.tex").stdout
    assert re.search(r"^HD95 \(mm\) +1 +2 +5 +mean", printed, re.MULTILINE)
    assert re.search(r"^\[u_net\].*0\.\d{4} \(p=0\.\d{4}\)", printed, re.MULTILINE)
    latex = (tmp_path / "t.tex").read_text(encoding="utf-8")
    assert "\n{[}u\\_net{]} 50\\% \\& \\textbackslash{}input\\{x\\} & $0." in latex
    assert "\\input" not in latex
    assert "--reference" in run("compare", *names).stderr


def test_results_of_different_rules_are_not_compared():
    def scored(tolerance):
        protocol = {"labels": "reference", "metrics": {"nsd": {"tolerance": tolerance}}}
        return segboard.score("data/references", "near", protocol)

    with pytest.raises(segboard.Refused, match="entry 2: was scored with other metrics"):
        segboard.compare([scored(1), scored(2)])


def test_a_patients_frames_are_no_independent_cases():
    patient_of = segboard.load_protocol("default").patient_of
    assert patient_of("p1_frame01") == patient_of("p1_frame12") != patient_of("p2_frame01")
    assert patient_of("case_1") != patient_of("case_2")


def test_numbers_name_cases_and_an_unknown_metric_is_named(tmp_path):
    for case in (1, 2):
        plain.save(tmp_path / f"numbered/{case}.nii.gz", truth(case), np.eye(4))
    result = segboard.score("numbered", "numbered", cases=[1])
    assert list(result.cases) == ["1"]
    with pytest.raises(segboard.Refused, match="only dice, hd95"):
        result.worst_cases(metric="iou")
