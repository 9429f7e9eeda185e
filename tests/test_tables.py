import math

import pytest

from segboard.io.case_lists import named_cases, read_case_ids
from segboard.io.csv_text import write_csv
from segboard.io.tables import read_table
from segboard.problems import Refused

SAVED_FORMS = {
    "clean": "case,liver,spleen\na,0.5,0.25\nb,,1\n",
    "byte-order mark and CRLF": "\ufeffcase,liver,spleen\r\na,0.5,0.25\r\nb,,1\r\n",
    "decimal commas": "case;liver;spleen\na;0,5;0,25\nb;;1\n",
    "quoted decimal commas": 'case,liver,spleen\na,"0,5","0,25"\nb,,1\n',
    "tabs": "case\tliver\tspleen\na\t0,5\t0,25\nb\tNA\t1\n",
    "separator hint": "sep=;\ncase;liver;spleen\na;0.5;0.25\nb;;1\n",
    "title rows": "Dice, final;;\nExported;today;\n;;\ncase;liver;spleen\na;0,5;0,25\nb;;1\n",
    "empty rows and columns": ",case,liver,,spleen,\n\n,a,0.5,,0.25,\n,,,,,\n,b,,,1,\n",
    "percentages and spaces": "case, liver, spleen\na , 50%, 25 %\nb, #N/A, 1E+00\n",
    "row numbers": ",case,liver,spleen\n0,a,0.5,0.25\n1,b,,1\n",
    "case column last": "liver,spleen,Case ID\n0.5,0.25,a\n,1,b\n",
    "unnamed case column": ",liver,spleen\na,0.5,0.25\nb,nan,1\n",
}


@pytest.mark.parametrize("text", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_saved_forms_read_alike(text):
    table = read_table(text.encode())
    assert table.header[1:] == ("liver", "spleen")
    assert table.numbers() == {"a": [0.5, 0.25], "b": [math.nan, 1.0]}


@pytest.mark.parametrize(
    ("data", "code", "named"),
    [
        (b"", "empty_table", "empty"),
        (b"case,dice\n", "empty_table", "no rows"),
        (b"a\nb\n", "one_column", "one column"),
        (b",a\n,b\n", "one_column", "one column"),
        (b"a,0.5\nb,0.7\n", "no_header", "'0.5'"),
        ("case,dice\né,1\n".encode("cp1252"), "encoding", "line 2"),
        ("case,dice\na,1\n".encode("utf-16"), "encoding", "UTF-16"),
        (b"case,dice\na,1\nb,1\nc,0,5\n", "unnamed_column", "line 4"),
        (b"case,dice,dice\na,1,1\n", "duplicate_column", "'dice'"),
        (b"case,dice\na,1\na,1\n", "duplicate_case", "line 3"),
        (b"case,dice\na,1\n,1\n", "no_case", "line 3"),
        (b"case,dice\na,1e999\n", "not_a_number", "'1e999'"),
        (b"case,dice\na,0,5\nb,0,7\n", "unnamed_column", "line 2"),
        (b"case\tET\n101\t0.5\t0.5\n102\t0.6\t0.6\n", "no_header", "line 2"),
        (b"case;hd\na;1.234\nb;0,5\n", "decimal_mark", "'1.234'"),
        (b'case,hd\na,"1,234"\n', "decimal_mark", "thousands"),
    ],
)
def test_refusals_name_the_cause(data, code, named):
    with pytest.raises(Refused) as refusal:
        read_table(data, "scores.csv").numbers()
    [problem] = refusal.value.problems
    assert (problem.file, problem.code) == ("scores.csv", code)
    assert named in problem.message


@pytest.mark.parametrize(
    "text",
    [
        "case_1\ncase_2",
        "\ufeffCase ID\r\ncase_1\r\n\r\ncase_2\r\ncase_1\r\n",
        "Test split;\nBrats20ID;site\ncase_1;a\ncase_2;b\n",
        "case_1,a\ncase_2,b\n",
        "file\ncase_1.nii.gz\nlabels/CASE_2_seg.nii.gz\ncase_1\n",
    ],
)
def test_case_ids(text):
    assert named_cases(read_case_ids(text.encode()), ["case_1", "case_2", "x"]) == [
        "case_1",
        "case_2",
    ]


@pytest.mark.parametrize(
    "ids",
    [
        ["1_COVID", "COVID"],
        ["a1_id", "a2_id"],
        ["a1", "a2", "scan"],
        ["alpha", "beta", "scan", "gamma"],
        ["scan", "gamma"],
    ],
)
def test_a_line_that_names_a_case_is_a_case(ids):
    lines = read_case_ids("\n".join(ids).encode())
    assert named_cases(lines, ids) == named_cases(["case", *lines], ids) == ids


@pytest.mark.parametrize("lines", [["a1", "scan", "a2"], ["a9", "case", "a1"], ["alhpa", "a1"]])
def test_a_mistyped_id_is_kept_for_the_refusal(lines):
    assert named_cases(lines, ["a1", "a2", "alpha"]) == lines


@pytest.mark.parametrize(
    "text",
    [
        "c1, c2, c3",
        "c1,la2",
        "c1;c2\nc3;c4",
        "1,2\n3",
        "heart,lung\nliver",
        "case\nc1,c2",
        "c1\n,c2",
    ],
)
def test_ids_side_by_side_are_refused_not_dropped(text):
    with pytest.raises(Refused, match="one id on each line"):
        read_case_ids(text.encode())


def test_written_text_is_no_formula_and_reads_back():
    names = ["=1+1", "+a", "-a", "@a", "'=a", "a;=1", "é"]
    data = write_csv([["case", "x", "y"], *([name, -0.1 - 0.2, None] for name in names)])
    assert data.startswith(b"\xef\xbb\xbfcase,x,y\r\n'=1+1,-0.30000000000000004,\r\n'+a,")
    assert b"a;'=1" in data
    assert read_table(data).numbers() == {name: [-0.1 - 0.2, math.nan] for name in names}


def test_an_accent_is_the_same_however_it_is_stored():
    table = read_table("case,dice\nZu\u0308rich,0.5\n".encode())
    assert table.numbers() == {"Z\u00fcrich": [0.5]}
