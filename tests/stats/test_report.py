"""The report and the figures that `compare` writes."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

import segboard
from segboard.cli import main
from segboard.stats.analysis import analyse
from segboard.stats.breakdown import break_down
from segboard.stats.case_table import CaseTable
from segboard.stats.rules import Rules
from segboard.stats.scores import Scores
from tests.server.site import nifti

NAMES = [f"University Hospital <A&E>, Radiology, group {letter}" for letter in "AB"]


def scores_of(values):
    names, cases = (list(map(str, range(count))) for count in values.shape)
    return Scores(names, cases, cases, {("m", "all"): values, ("m", "mean"): values})


@pytest.mark.parametrize("entries", [2, 3, 7, 25])
def test_too_few_patients_are_exactly_those_with_whom_a_sweep_is_not_significant(entries):
    for patients in range(4, 16):
        values = np.arange(entries)[:, None] * np.arange(1.0, patients + 1)
        analysis = analyse(scores_of(values), Rules("mean", {"m": 1}))
        is_significant = any(pair.winner for pair in analysis.pairs)
        assert {own.too_few_to_test for own in analysis.ranking} == {not is_significant}


@pytest.mark.parametrize("sign", [1, -1])
def test_the_hardest_cases_name_their_best_and_worst_entries(sign):
    random = np.random.default_rng(0)
    values = np.where(random.random((4, 30)) < 0.4, np.nan, random.random((4, 30)))
    found = break_down(scores_of(values), Rules("mean", {"m": sign}), CaseTable(), ["0"])
    expected = []
    for case, column in enumerate(values.T):
        if known := sorted((sign * x, str(at)) for at, x in enumerate(column) if not np.isnan(x)):
            expected.append((np.mean([x for x, _ in known]), str(case), known[-1][1], known[0][1]))
    hardest = [(case.case, case.best_entry, case.worst_entry) for case in found.hardest["m/mean"]]
    assert hardest == [case[1:] for case in sorted(expected)[:10]]


def test_compare_writes_figures_that_stand_alone(tmp_path):
    table = tmp_path / "long.csv"
    lines = [f'"{name}",c{case},{case + len(name)}' for name in NAMES for case in range(5)]
    table.write_text("\n".join(["algorithm,case,hd95", *lines]))
    result = CliRunner().invoke(main, ["compare", str(table), "--figures", str(tmp_path / "f")])
    assert result.exit_code == 0, result.output
    files = {file.name: file.read_text("utf-8") for file in (tmp_path / "f").iterdir()}
    assert files.keys() == {"scores.svg", "ranks.svg", "distribution-hd95-mean.svg"}
    for content in files.values():
        svg = ElementTree.fromstring(content)
        assert svg.tag == "{http://www.w3.org/2000/svg}svg"
        assert set(NAMES) < {"".join(text.itertext()) for text in svg.iterfind(".//{*}text")}
        style = svg.findtext("{*}style")
        assert "var(" not in style
        assert ".label { fill: #1b2430; }" in style
        assert all(f".{name} " in style for name in re.findall(r'class="(?!chart)(\w+)', content))
    assert ">Mean HD95 (mm)<" in files["scores.svg"]


def test_the_methods_state_how_the_entries_were_really_scored(tmp_path):
    mask = np.zeros((100, 100, 2), np.uint8)
    mask[48:52, 48:52] = 4
    for folder, content in (("reference", mask), ("a", mask), ("b", np.roll(mask, 1, 0))):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "case.nii.gz").write_bytes(nifti(content))
    results = {
        name: segboard.score(tmp_path / "reference", tmp_path / name, "brats2020", crop=96)
        for name in "ab"
    }
    for name, result in results.items():
        (tmp_path / f"{name}.csv").write_bytes(result.to_csv())
    tables = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for entries, crop in ((results, None), (tables, 96)):
        report = segboard.compare(entries, "brats2020", crop=crop).report().decode()
        [methods] = re.findall(r'<p class="prose" id="methods">([^<]*)</p>', report)
        for words in ("central 96×96", "WT (labels 1, 2 and 4)", "lacks a region", "HD95 (mm)"):
            assert words in methods
        assert ("do not record how they were scored" in report) == (entries is tables)
