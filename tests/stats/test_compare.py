import csv
import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from segboard.cli import main
from segboard.protocols import load_protocol


def compare(*arguments):
    result = CliRunner().invoke(
        main, ["compare", "--json", *map(str, arguments)], catch_exceptions=False
    )
    document = json.loads(result.stdout)
    assert result.exit_code == ("problems" in document)
    return document


@pytest.fixture
def write(tmp_path):
    def write_tables(**texts):
        for name, text in texts.items():
            (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
        return [tmp_path / f"{name}.csv" for name in texts]

    return write_tables


def scores(document):
    return {entry["name"]: pytest.approx(entry["score"]) for entry in document["ranking"]}


def case_means(path):
    with path.open() as file:
        _, *rows = csv.reader(file)
    return {row[0]: np.mean([float(x) for x in row[1:] if x]) for row in rows if any(row[1:])}


def test_touchstone_is_refused_for_its_two_short_tables(data):
    problems = compare(*sorted(data.glob("touchstone/*.csv")))["problems"]
    assert [problem["file"][-13:] for problem in problems] == ["STU-Net_H.csv", "STU-Net_L.csv"]
    assert all("87 of the cases" in problem["message"] for problem in problems)


def test_touchstone_equals_scipy(data):
    paths = sorted(data.glob("touchstone/*.csv"))
    found = compare(*paths, "--missing", "skip")
    leader = found["ranking"][0]
    assert (leader["name"], round(leader["score"], 4)) == ("nnU-Net_ResEncL", 0.7909)

    means = {path.stem: case_means(path) for path in paths}
    shared = sorted(set.intersection(*map(set, means.values())))
    assert len(found["pairs"]) == 19 * 18 // 2
    corrected = 0
    for place, pair in enumerate(sorted(found["pairs"], key=lambda pair: pair["p"])):
        a, b = (np.array([means[pair[side]][case] for case in shared]) for side in "ab")
        p = stats.wilcoxon(a, b).pvalue
        corrected = min(1, max(corrected, p * (171 - place)))
        assert pair["n"] == len(shared)
        assert [pair["p"], pair["p_holm"]] == pytest.approx([p, corrected], rel=1e-9, abs=0)
        assert pair["median_difference"] == pytest.approx(np.median(a - b))


GAPPY = {
    "full": "case,liver,spleen\nc1,0.8,\nc2,0.6,0.8\nc3,0.2,0.4\nc4,,\n",
    "short": "case,spleen,liver\nc2,0.9,0.7\nc1,,0.9\nc3,,0.5\n",
}


def test_missing_values_refuse_or_are_handled_alike_for_all(write):
    tables = write(**GAPPY)
    [problem] = compare(*tables)["problems"]
    assert (problem["file"], problem["code"]) == (str(tables[1]), "missing_case")
    assert "spleen of c3" in problem["message"]
    assert scores(compare(*tables, "--missing", "skip")) == {"short": 0.85, "full": 0.75}
    assert scores(compare(*tables, "--missing", "worst")) == {"short": 0.65, "full": 0.6}


def test_spreadsheet_forms_rank_like_the_clean_table(write):
    saved = "\ufeffResults, final;;\r\n\r\ncase;Liver;Spleen;Mean\r\nc1;0,8;;0,8\r\n;;;\r\n"
    saved += "c2;0,6;0,8;0,7\r\nc3;0,2;0,4;0,3\r\nAverage;0,53;0,6;0,6\r\n"
    found = compare(*write(clean=GAPPY["full"], saved=saved))
    assert [entry["rank"] for entry in found["ranking"]] == [1, 1]
    assert (found["pairs"][0]["p"], found["kendall_tau"]) == (1, None)
    left_out = [note.split()[0] for note in found["notes"] if "summary" in note]
    assert left_out == ["'Mean'", "'Average'"]


def brats_table(*cases):
    header = ",".join(f"{m}/{r}" for m in ("dice", "hd95") for r in ("ET", "TC", "WT"))
    rows = [f"c{at},{f'{dice},' * 3}{hd},{hd},{hd}" for at, (dice, hd) in enumerate(cases)]
    return "\n".join([f"case,{header}", *rows])


def test_a_protocol_brings_its_scheme_and_test(write):
    tables = write(a=brats_table((0.9, 2), (0.1, 2)), b=brats_table((0.8, 3), (0.8, 3)))
    assert scores(compare(*tables)) == {"b": 0.8, "a": 0.5}
    found = compare(*tables, "--protocol", "brats2020")
    assert scores(found) == {"a": 1.25, "b": 1.75}
    assert [pair["metric"] for pair in found["pairs"]] == ["dice", "hd95"]
    assert found["permutation"][0]["p"] == pytest.approx(0.5, abs=0.01)


def test_the_worst_distance_is_the_protocols(write):
    texts = [brats_table(*[(0.9, 2)] * count).replace("dice", "lesion_dice") for count in (2, 1)]
    a, b = (text.replace("hd95", "lesion_hd95") for text in texts)
    found = compare(*write(a=a, b=b), "--protocol", "brats2023", "--missing", "worst")
    assert [pair["median_difference"] for pair in found["pairs"]] == [0.45, -186]


def test_a_blank_is_no_gap_where_the_protocol_leaves_empty_regions_undefined(write):
    header = [
        "case",
        *(f"{m}/{r}" for m in ("dice", "nsd") for r in load_protocol("amos22").regions),
    ]
    careful, hasty = (f"{','.join(header)}\nc1{(first + ',0.5' * 14) * 2}" for first in (",", ",0"))
    tables = write(careful=careful, hasty=hasty)
    assert compare(*tables)["problems"][0]["code"] == "missing_case"
    assert scores(compare(*tables, "--protocol", "amos22")) == {"careful": 1, "hasty": 2}


def test_lower_is_better_for_a_distance(write):
    found = compare(*write(far="case,hd95/liver\nc1,9\n", near="case,hd95/liver\nc1,2\n"))
    assert [entry["name"] for entry in found["ranking"]] == ["near", "far"]


@pytest.mark.parametrize(
    ("other", "options", "code"),
    [
        ("case,Leber,spleen\nc1,1,\nc2,1,1\nc3,1,1\n", [], "missing_column"),
        ("case,dice,hd95\nc1,1,3\n", [], "wrong_columns"),
        (GAPPY["full"], ["--protocol", "kits23"], "wrong_columns"),
        ("case,liver,spleen\nc9,1,1\n", ["--missing", "skip"], "missing_case"),
    ],
)
def test_tables_that_do_not_fit_are_refused(write, other, options, code):
    problems = compare(*write(full=GAPPY["full"], other=other), *options)["problems"]
    assert {problem["code"] for problem in problems} == {code}


def test_the_report_stands_alone_and_keeps_names_as_text(write, tmp_path):
    tables = write(**{"<b>one": GAPPY["full"], "two": GAPPY["short"]})
    [cases] = write(cases="case;site;Patient ID\nc1;north;p\nc2;south;p\nc3;south;\n")
    report = tmp_path / "report.html"
    found = compare(*tables, "--missing", "worst", "--case-table", cases, "--report", report)
    assert (found["cases"], found["patients"]) == (3, 2)
    html = report.read_text(encoding="utf-8")
    assert html.count("<svg") == 3
    assert "&lt;b&gt;one" in html
    assert "<b>one" not in html
    assert not re.search(r'<script|url\(|(src|href)="(?!data:)', html)
    for words in ("Holm", "were set to 0", "score by site"):
        assert words in html


def test_the_report_never_replaces_a_table(write):
    tables = write(a=GAPPY["full"], b=GAPPY["full"])
    assert compare("--report", *tables)["problems"][0]["code"] == "bad_option"
    assert tables[0].read_text() == GAPPY["full"]


def test_sums_rank_with_their_own_test_and_are_never_made_up(write, tmp_path):
    header = [
        f"aggregated_dice/{r}/{part}" for r in ("GTVp", "GTVn") for part in ("overlap", "sizes")
    ]
    start = f"case,{','.join(header)}\nc1,45,100,0,0\n"
    tables = write(a=f"{start}c2,5,100,4,10\n", b=f"{start}c2,45,100,1,10\n", short=start)
    options = ["--protocol", "hecktor2022", "--report", tmp_path / "report.html"]
    found = compare(*tables[:2], *options)
    assert scores(found) == {"a": 0.65, "b": 0.55}
    assert found["pairs"][0]["test"] == "bootstrap"
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Aggregated Dice: paired bootstrap" in html
    assert "Wilcoxon" not in html
    [problem] = compare(*tables, *options, "--missing", "worst")["problems"]
    assert "Score that entry again" in problem["message"]


def test_a_protocol_of_any_labels_takes_them_from_the_tables(write, tmp_path):
    tables = write(
        a="case,dice/1,dice/7\nc1,1,0\nc2,1,\n", b="case,dice/1,dice/7\nc1,0.6,0.6\nc2,0.6,\n"
    )
    found = compare(*tables, "--protocol", "nnunet", "--report", tmp_path / "report.html")
    assert scores(found) == {"b": 0.6, "a": 0.5}


def test_an_infinite_distance_ranks_last_and_is_reported(write, tmp_path):
    tables = write(far="case,hd95/a\nc1,inf\nc2,1\n", near="case,hd95/a\nc1,2\nc2,4\n")
    found = compare(*tables, "--report", tmp_path / "report.html")
    assert [entry["score"] for entry in found["ranking"]] == [3, "Infinity"]
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Mean HD95 (mm)" in html
    assert not re.search(r'="-?(inf|nan)', html)
