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
