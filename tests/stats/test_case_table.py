import pytest

from segboard.problems import Refused
from segboard.stats.case_table import read_case_table

CASES = ["a", "b", "c", "d"]


def read(text):
    return read_case_table(text.encode(), "cases.csv", CASES, str)


def test_letter_case_and_the_form_of_accents_split_no_group():
    table = read("case,patient,site\na,p1,Zürich\nb,P1,zu\u0308rich\nc,p2,south\nd,p3,South\n")
    assert table.groups(CASES) == {"site": {"Zürich": [0, 1], "south": [2, 3]}}
    assert table.patients == {"a": "p1", "b": "p1", "c": "p2", "d": "p3"}


def test_cases_of_unknown_patients_stay_apart():
    table = read("case,patient\na,p1\nb,p1\nc,NA\nd,NA\n")
    assert len(set(table.patients_of(CASES, str))) == 3


def test_the_patient_may_stand_before_the_case():
    table = read("Patient No.,case\n1,a\n1,b\n2,c\n3,d\n")
    assert table.patients == {"a": "1", "b": "1", "c": "2", "d": "3"}


def test_a_column_of_cases_and_controls_is_a_subgroup():
    table = read("subject,case\na,yes\nb,no\nc,yes\nd,no\n")
    assert table.groups(CASES) == {"case": {"no": [1, 3], "yes": [0, 2]}}


def test_a_row_may_name_the_masks_file():
    table = read("file,site\na.nii.gz,x\nB_seg.nii.gz,x\nc.mha,y\nd,y\n")
    assert table.groups(CASES) == {"site": {"x": [0, 1], "y": [2, 3]}}


def test_na_is_no_group_but_none_may_be_one():
    table = read("case,therapy\na,NA\nb,\nc,surgery\nd,none\n")
    groups = table.groups(CASES)["therapy"]
    assert list(groups.items()) == [("none", [3]), ("surgery", [2]), ("not given", [0, 1])]


@pytest.mark.parametrize(
    "bands",
    [
        ["<5", "5-10", "10-100", ">100"],
        ["under 9", "9 to 59", "60", "over 60"],
        ["0.55 T", "1.5 T", "3 T", "10.5 T"],
        ["site 2", "Site 9", "site 10", "west"],
    ],
)
def test_bands_sort_by_number(bands):
    table = read("case,band\n" + "".join(map("{},{}\n".format, CASES, bands[::-1])))
    assert list(table.groups(CASES)["band"]) == bands


def test_ranked_subgroups_are_the_combinations_that_occur():
    table = read("case,Center,tracer\na,x,F\nb,x,P\nc,y,F\nd,x,F\n")
    assert table.subgroups_of(CASES, ["center", "tracer"]) == [0, 1, 2, 0]
    with pytest.raises(Refused, match="no column 'scanner'"):
        table.subgroups_of(CASES, ["scanner"])
