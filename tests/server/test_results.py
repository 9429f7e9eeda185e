"""A submission's page and its REST twins say what the board and the cases say, and no more."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from scipy.stats import wilcoxon

from app.containers.models import ContainerEntry
from app.results import tables
from tests.server.boards import board, eroded
from tests.server.site import CASES, archive, masks


def text_of(answer):
    assert answer.status_code == 200, answer.text
    return " ".join(re.sub(r"<[^>]+>", " ", answer.text).split())


def rows_of(answer, label):
    """The first cell of each row of the table with this label."""
    table = re.search(f'aria-label="{re.escape(label)}"><table>(.*?)</table>', answer.text, re.S)
    return re.findall(r'<th scope="row">(?:<a[^>]*>)?([^<]+)', table[1])


@pytest.fixture
def contest(site):
    """A team sends a poor entry, a good one and a fair one. Its rival is perfect."""

    def start(**settings):
        organizer, team, rival = map(site.person, ("organizer", "team", "rival"))
        settings = {"protocol": "acdc", "feedback": "per_case"} | settings
        phase = site.phase(owner=organizer, **settings)
        sent = [site.submit(team, phase, by_case) for by_case in (eroded(4), eroded(1), masks(1))]
        return organizer, team, phase, [*sent, site.submit(rival, phase, eroded(0))]

    return start


def test_the_page_leads_with_the_rank_the_change_and_the_entry_that_counts(contest):
    _, team, phase, (poor, good, fair, _) = contest()
    scores = [entry["summary"]["dice"]["mean"] for entry in (poor, good, fair)]
    standing = team.api.get(f"{fair['url']}/standing").json()
    assert [past["score"] for past in standing["history"]] == scores
    assert standing["change"] == round(scores[2] - scores[1], phase.decimals)
    row = board(team, phase)["entries"][1]
    assert (standing["rank"], standing["counting"]) == (row["rank"], good["id"])
    page = text_of(team.browser.get(fair["url"]))
    assert "The team’s rank 2 of 2" in page
    assert f"Change {standing['change']:.{phase.decimals}f} from the last entry" in page
    assert f"The entry that counts Submission {good['id']}" in page
    assert "There is no earlier entry." in text_of(team.browser.get(poor["url"]))
    team.api.post(f"{fair['url']}/final")
    assert "The entry that counts This one It was chosen" in text_of(team.browser.get(fair["url"]))
    assert "HD (mm)" in text_of(team.browser.get(fair["url"]))
    assert "Received Status Dice" in text_of(team.browser.get(f"{phase.url}/submissions"))


def test_the_field_is_the_ranked_entries_of_the_leaderboard(contest):
    organizer, team, phase, (_, good, fair, rivals) = contest()

    def field():
        """The last two cells of the row: the median, and how many are better."""
        return re.search(r"Each region .*? MYO \S+ \S+ (\S+) (\d)", text_of(team.browser.get(url)))

    url, means = fair["url"], [entry["summary"]["dice"]["MYO"] for entry in (good, rivals)]
    assert field().groups() == (f"{np.median(means):.{phase.decimals}f}", "2")
    organizer.api.post(f"{rivals['url']}/disqualify", json={"reason": "Trained on the test set."})
    assert field().groups() == (f"{means[0]:.{phase.decimals}f}", "1")


@pytest.mark.parametrize("decimals", [1, 4])
def test_tables_are_paged_and_sorted_by_the_values_as_they_are_shown(
    contest, monkeypatch, decimals
):
    monkeypatch.setattr(tables, "CASES_PER_PAGE", 4)
    monkeypatch.setattr(tables, "REGIONS_PER_PAGE", 2)
    _, team, _, (_, _, entry, _) = contest(decimals=decimals)

    def listed(label, page_key="page", **query):
        pages = (team.browser.get(entry["url"], params=query | {page_key: n}) for n in (1, 2))
        return [name for page in pages for name in rows_of(page, label) if name != "Mean"]

    def by(metric, region, sign):
        return sorted(CASES, key=lambda case: sign * entry["cases"][case][metric][region])

    assert listed("Dice of each case") == by("dice", "mean", 1)
    assert listed("HD (mm) of each case", metric="hd") == by("hd", "mean", -1)
    assert listed("Dice of each case", sort="values/LV", order="desc") == by("dice", "LV", -1)
    assert listed("Dice of each case", sort="name", order="desc") == CASES[::-1]
    regions = sorted(["RV", "MYO", "LV"], key=entry["summary"]["dice"].get)
    assert listed("Each region", "region_page", region_sort="values/dice") == regions


def test_two_own_entries_are_compared_and_a_rivals_is_not(contest):
    organizer, team, _, (poor, good, _, rivals) = contest()
    found = team.api.get(f"{good['url']}/compare", params={"other": poor["id"]}).json()
    a, b = ([entry["cases"][case]["dice"]["mean"] for case in CASES] for entry in (good, poor))
    by_case = found["by_case"]
    assert by_case["p"] == pytest.approx(wilcoxon(a, b).pvalue)
    assert (by_case["higher"], by_case["lower"], by_case["significantly"]) == (6, 0, "higher")
    listed = [pair["difference"] for pair in by_case["cases"]["items"]]
    assert listed == pytest.approx(sorted(np.subtract(a, b)))
    assert {pair["name"]: pair["b"] for pair in found["regions"]} == poor["summary"]["dice"]
    for metric, verdict in (("dice", "better mean Dice"), ("hd", "better mean HD (mm)")):
        address = f"{good['url']}/compare?other={poor['id']}&metric={metric}"
        assert verdict in text_of(team.browser.get(address))
    by_hd = team.api.get(address).json()["by_case"]["cases"]["items"]
    assert by_hd == sorted(by_hd, key=lambda pair: -pair["difference"])
    assert re.findall(r"case_\d+", text_of(team.browser.get(address))) == [p["name"] for p in by_hd]
    by_name = team.api.get(f"{address}&sort=name").json()["by_case"]["cases"]["items"]
    assert [pair["name"] for pair in by_name] == CASES
    address = f"{good['url']}/compare?other={rivals['id']}"
    assert team.browser.get(address).status_code == team.api.get(address).status_code == 404
    assert "significantly worse" in text_of(organizer.browser.get(address))


def test_summary_feedback_shows_no_case_and_none_shows_no_rank(contest):
    organizer, team, phase, (poor, good, _, _) = contest(feedback="summary", reference_public=True)
    compared = f"{good['url']}/compare?other={poor['id']}"
    for address in (good["url"], compared):
        page = team.browser.get(address)
        assert "Each region" in text_of(page)
        assert not re.search(r'case_0|class="box"|Wilcoxon', page.text)
    assert team.api.get(compared).json()["by_case"] is None
    viewer = text_of(team.browser.get(f"{good['url']}/viewer?case=case_02"))
    assert ("2 of 6" in viewer, "Dice" in viewer) == (True, False)
    organizer.api.patch(phase.url, json={"feedback": "none"})
    assert not re.search("Rank|Dice|that counts", text_of(team.browser.get(good["url"])))
    for address in (compared, f"{good['url']}/standing"):
        assert team.api.get(address).status_code == 403


def test_rest_opens_one_case_at_a_time(contest):
    _, team, _, (entry, *_) = contest(private_cases=["case_06"])
    one, hidden, unknown = (
        team.api.get(entry["url"], params={"case": case}) for case in ("case_03", "case_06", "no")
    )
    assert one.json()["cases"] == {"case_03": entry["cases"]["case_03"]}
    assert (hidden.json()["cases"], unknown.status_code) == ({}, 404)


def test_pictures_are_of_the_worst_cases_and_only_where_masks_may_be_seen(site, contest):
    organizer, team, phase, (_, _, entry, rivals) = contest(private_cases=["case_06"])

    def pictures(person):
        found = re.findall(r'data-picture="/api/v1([^"]+)', person.browser.get(entry["url"]).text)
        return [address.replace("&amp;", "&") for address in found]

    def drawn(address):
        assert team.api.get(address).status_code == 202
        site.work()
        return np.asarray(Image.open(io.BytesIO(team.api.get(address).content)))

    worst = sorted(entry["cases"], key=lambda case: entry["cases"][case]["dice"]["mean"])
    addresses = pictures(organizer)
    assert [re.search("case=(.*)&", address)[1] for address in addresses] == worst
    assert (pictures(team), team.api.get(addresses[0]).status_code) == ([], 403)
    organizer.api.patch(phase.url, json={"reference_public": True})
    assert pictures(team) == addresses
    plain = drawn(addresses[0])
    organizer.api.post(f"{phase.url}/scans", content=archive(masks(5)))
    site.work()
    assert (drawn(addresses[0]) != plain).any()
    organizer.api.delete(f"{phase.url}/scans")
    assert (drawn(addresses[0]) == plain).all()
    beside = f"{entry['url']}/viewer?case=case_01&beside={rivals['id']}"
    assert [person.browser.get(beside).status_code for person in (team, organizer)] == [404, 200]
    assert "rival" not in team.browser.get(f"{entry['url']}/viewer?case=case_01").text


def test_a_team_sees_no_picture_of_what_its_container_predicted(site, contest):
    organizer, team, phase, (upload, ran, _, _) = contest(reference_public=True)
    image = {"image_name": "net.tar", "image_size": 1, "interface": {}, "declarations": {}}
    run = {"allows_missing": False, "owner": "team", "turn": 0, "ended_at": phase.version.live_at}
    site.db.add(ContainerEntry(submission_id=ran["id"], phase_id=phase.id, **image, **run))
    site.db.commit()
    for person, is_shown in ((team, False), (organizer, True)):
        picture = person.api.get(f"{ran['url']}/viewer/picture.png?case=case_01")
        beside = person.browser.get(f"{upload['url']}/viewer?case=case_01&beside={ran['id']}")
        assert (picture.is_success, beside.is_success) == (is_shown, is_shown)
        assert ("/viewer" in person.browser.get(f"{ran['url']}/compare?other=1").text) == is_shown
