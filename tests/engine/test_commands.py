"""`score`, `check` and `protocols`, as users call them."""

import csv
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import segboard
from segboard.cli import main
from segboard.protocols import preset_names
from segboard.scoring.example import write_example_archive
from segboard.scoring.manifest import Manifest
from segboard.scoring.predictions import Predictions
from segboard.scoring.prepared_references import (
    load_reference,
    prepare_references,
    reference_file_name,
)
from tests import plain

AFFINE = np.diag([0.8, 0.8, 2.0, 1])


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def masks():
    """Three off-centre tumours with no ET in their predictions."""
    truth = np.zeros((3, 30, 24, 10), np.uint8)
    for case, mask in enumerate(truth):
        mask[2 : 12 + case, 3:12, 1:5], mask[4:9, 5:10, 2:4], mask[5, 6, 2] = 2, 1, 4
    return truth, np.roll(truth, 1, axis=2) % 4


@pytest.fixture
def folders(tmp_path, masks):
    for folder, volumes in zip(("reference", "upload"), masks, strict=True):
        for number, mask in enumerate(volumes):
            plain.save(tmp_path / folder / f"case_{number}.nii.gz", mask, AFFINE)
    return tmp_path / "reference", tmp_path / "upload"


@pytest.fixture
def manifest(folders, tmp_path):
    protocol = segboard.load_protocol("brats2020")
    report = prepare_references(folders[0], protocol, tmp_path / "prepared")
    return Manifest(protocol=protocol, grids=report.grids)


def test_json_csv_and_table_hold_the_same_numbers(folders, tmp_path):
    table = tmp_path / "cases.csv"
    printed = json.loads(
        run("score", *folders, "--protocol", "iac-brats", "--json", "--csv", table).stdout
    )
    assert printed["protocol"] == "iac-brats"
    assert list(printed["summary"]["pooled_dice"]) == ["all", "mean"]
    assert printed["cases"] == segboard.score(*folders, "iac-brats", jobs=1).cases
    for row in csv.DictReader(table.read_text().splitlines()):
        expected = plain.flat(printed["cases"][row.pop("case")])
        assert {tuple(key.split("/")): float(value) for key, value in row.items()} == expected
    means = [case["dice"]["ED"] for case in printed["cases"].values()]
    assert printed["summary"]["dice"]["ED"] == pytest.approx(np.mean(means))
    assert f"{np.mean(means):.4f}" in run("score", *folders, "--protocol", "iac-brats").stdout


def test_a_refusal_is_listed_without_a_traceback(folders):
    (folders[1] / "case_0.nii.gz").unlink()
    (folders[1] / "case_1.nii.gz").write_bytes(b"\x1f\x8b broken")
    as_json = run("score", *folders, "--protocol", "iac-brats", "--json")
    as_text = run("score", *folders, "--protocol", "iac-brats")
    assert (as_json.exit_code, as_text.exit_code, as_text.stdout) == (1, 1, "")
    problems = json.loads(as_json.stdout)["problems"]
    assert [problem["code"] for problem in problems] == ["missing_case", "corrupt"]
    assert all(problem["message"] in as_text.stderr for problem in problems)


def test_cases_picks_a_split(folders, tmp_path):
    split = tmp_path / "split.csv"
    split.write_bytes("case;fold\r\nCASE_2;1\r\n\r\ncase_0;1\r\n".encode("utf-8-sig"))
    printed = run("score", *folders, "--protocol", "iac-brats", "--cases", split, "--json").stdout
    assert list(json.loads(printed)["cases"]) == ["case_0", "case_2"]
    with pytest.raises(segboard.Refused, match="case_7, which the reference lacks"):
        segboard.score(*folders, "iac-brats", cases=["case_0", "case_7"])


def test_missing_cases(folders, masks):
    (folders[1] / "case_0.nii.gz").unlink()
    plain.save(folders[0] / "case_0.nii.gz", masks[0][0] % 4, AFFINE)
    assert list(segboard.score(*folders, "brats2020", missing="skip").cases) == ["case_1", "case_2"]
    worst = segboard.score(*folders, "brats2020", missing="worst").cases["case_0"]
    # An empty prediction would be right about ET; an absent one is not.
    assert (worst["dice"]["ET"], worst["specificity"]["ET"]) == (0, 0)
    assert worst["hd95"]["ET"] == pytest.approx(np.linalg.norm([24, 19.2, 20]))


def test_a_window_that_loses_the_foreground_must_be_asked_for(data):
    folders = data / "kits/reference", data / "kits/kits19"
    with pytest.raises(segboard.Refused, match=r"only \d+\.\d%.*--crop 128.*--crop none"):
        segboard.score(*folders, "iac-kits", cases=["case_00004", "case_00010"])


def test_accuracy_stands_beside_that_of_an_empty_prediction(folders, masks):
    baseline = segboard.score(*folders, "brats2020-binary").empty_baseline
    assert baseline["accuracy"]["tumor"] == pytest.approx((masks[0] == 0).mean())
    assert "An empty prediction" in run("score", *folders, "--protocol", "brats2020-binary").stdout


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda mask: mask[::-1], "reversed along the axis i"),
        (lambda mask: mask[:, ::-1, ::-1], "reversed along the axis j and k"),
        (lambda mask: np.uint8([0, 2, 1, 0, 4])[mask], "exchanged the labels 1 and 2"),
        (lambda mask: np.roll(mask, 7, axis=0), None),
        (lambda mask: mask, None),
    ],
)
def test_hints_are_kept_apart_from_notes(folders, masks, change, words):
    plain.save(folders[1] / "case_1.nii.gz", change(masks[1][1]), AFFINE)
    result = segboard.score(*folders, "brats2020")
    assert result.notes == []
    assert [hint.startswith("case_1") and words in hint for hint in result.hints] == [True] * bool(
        words
    )
    assert result.to_dict()["notes"] == result.hints


def test_prepared_references_score_as_the_files_do(folders, manifest, tmp_path):
    offline = segboard.score(*folders, "brats2020").cases
    with Predictions(folders[1], manifest) as predictions:
        for case in predictions.cases:
            reference = load_reference(
                (tmp_path / "prepared" / reference_file_name(case)).read_bytes()
            )
            assert reference.store
            assert predictions.score(reference).values == offline[case]


def test_check_lists_the_labels_found(folders, manifest, masks, tmp_path):
    file = tmp_path / "manifest.json"
    file.write_text(manifest.model_dump_json())
    verdict = json.loads(run("check", folders[1], "--manifest", file, "--json").stdout)
    counts = np.bincount(masks[1][2].ravel())
    assert verdict["cases"]["case_2"]["labels"] == {"NCR": counts[1], "ED": counts[2]}
    assert verdict["notes"] == ["never predicted, in any case: ET"]
    assert "would accept" in run("check", folders[1], "--manifest", file).stdout

    plain.save(folders[1] / "case_1.nii.gz", masks[1][1] * 3, AFFINE)
    checked = run("check", folders[1], "--manifest", file, "--json")
    assert checked.exit_code == 1
    assert checked.stdout == run("score", *folders, "--protocol", "brats2020", "--json").stdout
    assert "not a manifest" in run("check", folders[1], "--manifest", __file__).stderr


@pytest.mark.parametrize("kind", ["labels", "probabilities"])
def test_the_example_archive_passes_where_only_its_kind_does(manifest, tmp_path, kind):
    example, file = tmp_path / "example.zip", tmp_path / "manifest.json"
    with example.open("wb") as archive:
        write_example_archive(manifest.model_copy(update={"kinds": (kind,)}), archive)
    for taken in ("labels", "probabilities"):
        file.write_text(manifest.model_copy(update={"kinds": (taken,)}).model_dump_json())
        checked = run("check", example, "--manifest", file)
        assert checked.exit_code == (taken != kind)
        assert ("takes only" in checked.stderr) == (taken != kind)


def test_protocols_lists_and_prints_the_presets():
    assert all(name in run("protocols").stdout for name in preset_names())
    assert 'name = "kits23"' in run("protocols", "kits23").stdout
    assert "did you mean 'kits23'" in run("protocols", "kit23").stderr
    assert "did you mean 'iac-kits' or 'kits19' or 'kits23'?" in run("protocols", "kits").stderr


def test_progress_goes_to_a_terminal_and_json_stays_clean(folders):
    screen, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "segboard",
        "score",
        *folders,
        "--protocol=iac-brats",
        "--json",
    ]
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=environment)
    os.close(terminal)
    assert b"Scoring" in os.read(screen, 65536)
    os.close(screen)
    assert len(json.loads(done.stdout)["cases"]) == 3


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (
            "import segboard; segboard.score",
            {"fastapi", "sqlalchemy", "celery", "SimpleITK", "app"},
        ),
        (
            "from segboard.cli import main; main(['--help'], standalone_mode=False)",
            {"numpy", "pydantic", "rich"},
        ),
    ],
)
def test_imports_stay_light(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert unwanted.isdisjoint(loaded.splitlines()[-1].split())
