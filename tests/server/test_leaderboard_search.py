import pytest

from app.teams.registration import create_team
from tests.server.boards import ask, board

NAMES = ["Genève", "Genève II", "Łódź", "Tromsø", "Straße", "100%"]


@pytest.fixture
def contest(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer)
    for number, name in enumerate(NAMES):
        person = site.person(f"member{number}")
        create_team(site.db, phase.challenge, name, [person.user])
        site.db.commit()
        site.upload(person, phase)
    site.work()
    return organizer, phase


def test_search_boxes_ignore_accents_and_letter_case(contest):
    organizer, phase = contest

    def submitters(typed):
        listed = ask(organizer, phase, "submissions", team=typed).json()["items"]
        return {entry["team"] for entry in listed}

    for typed, expected in {
        "geneve": {"Genève", "Genève II"},
        "GENE\N{COMBINING GRAVE ACCENT}VE ii ": {"Genève II"},
        "lodz": {"Łódź"},
        "tromso": {"Tromsø"},
        "strasse": {"Straße"},
        "%": {"100%"},
        "genf": set(),
    }.items():
        assert {entry["team"] for entry in board(organizer, phase, q=typed)["entries"]} == expected
        assert submitters(typed) == expected
    assert submitters("Genève") == {"Genève"}
