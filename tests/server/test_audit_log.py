import pytest

from tests.server.site import CASES

URL = "/challenges/hearts"


@pytest.fixture
def organizer(site):
    return site.person("organizer")


def events(organizer, **query):
    return organizer.api.get(f"{URL}/audit", params=query).json()["items"]


def test_whatever_hands_out_a_teams_files_or_the_results_is_logged(site, organizer):
    person = site.person("user-a")
    entry = site.submit(person, site.phase(owner=organizer, asks_paper=True))
    person.api.put(f"{entry['url']}/paper", content=b"%PDF-1.7")
    for path in (f"{entry['url']}/archive", f"{entry['url']}/paper", f"{URL}/export"):
        assert organizer.api.get(path).status_code == 200
    export, paper, archive = events(organizer)[:3]
    assert (archive["user"], archive["action"]) == ("organizer", "submission.archive_fetched")
    assert archive["details"] == paper["details"] == {"submission": entry["id"], "team": "user-a"}
    assert (paper["action"], export["action"]) == ("submission.paper_fetched", "results.exported")


def test_changes_to_the_private_list_are_logged(site, organizer):
    phase = site.phase(owner=organizer, private_cases=CASES[4:])
    changes = {"private_cases": f"{CASES[3]}.nii.gz\n{CASES[4]}", "publish_private": "true"}
    for fields in (changes, {"missing": "worst"}):
        parts = {name: (None, text) for name, text in fields.items()}
        assert organizer.api.post(f"{phase.url}/versions", files=parts).status_code == 202
        site.work()
    logged = [
        each for each in events(organizer) if each["action"] == "version.private_cases_changed"
    ]
    assert [(each["details"]["added"], each["details"]["removed"]) for each in logged] == [
        ([CASES[3]], [CASES[5]]),
        (CASES[4:], []),
    ]


def test_a_disqualification_names_its_team(site, organizer):
    entry = site.submit(site.person("user-a"), site.phase(owner=organizer))
    organizer.api.post(f"{entry['url']}/disqualify", json={"reason": "Late."})
    organizer.api.post(f"{entry['url']}/restore")
    assert [each["details"].get("team") for each in events(organizer)[:2]] == ["user-a"] * 2


def test_the_log_is_filtered_by_action_user_and_team(site, organizer):
    phase, a, b = site.phase(owner=organizer), site.person("user-a"), site.person("user-b")
    a.api.post(f"{URL}/team", json={"name": "Genève 100%"})
    for person in (a, b):
        site.upload(person, phase)

    def found(**query):
        return [(each["user"], each["action"]) for each in events(organizer, **query)]

    received = [(name, "submission.received") for name in ("user-b", "user-a")]
    assert found(action="submission.received") == found(action="submission") == received
    assert found(user="USER-B") == [received[0], ("user-b", "team.registered")]
    assert found(team="Genève 100%") == [received[1], ("user-a", "team.registered")]
    assert found(team="Genève 100%", user="user-b") == found(action="%") == []
    page = organizer.browser.get(f"{URL}/audit", params={"user": "user-b"}).text
    assert page.count("<td>user-b</td>") == 2
    assert "<td>user-a</td>" not in page
