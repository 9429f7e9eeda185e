"""What the analysis says in words, and the files made of it."""

import csv
import io
import re
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.server.boards import ask, board, enter, eroded
from tests.server.site import masks

CASES = [f"case_{number:02}" for number in range(8)]


def text_of(html):
    return " ".join(re.sub(r"<[^>]+>", " ", html).split())


@pytest.fixture
def contest(site):
    """`blind` lacks the LV of one case and the RV of another, and is otherwise perfect."""
    organizer = site.person("organizer")
    settings = {"feedback": "per_case", "decimals": 1, "reference_public": True}
    phase = site.phase(owner=organizer, reference=masks(0, CASES), **settings)
    table = "".join(f"{case},{'ab'[at % 2]}\n" for at, case in enumerate(CASES))
    organizer.api.put(f"{phase.url}/case-table", content=f"case,site\n{table}")
    blind = masks(0, CASES)
    for case, label in (("case_03", 3), ("case_06", 1)):
        blind[case][blind[case] == label] = 0
    sent = enter(site, phase, exact=[masks(0, CASES)], blind=[blind], thin=[eroded(3, CASES)])
    return organizer, phase, {team: number for team, [number] in sent.items()}


def test_the_analysis_follows_the_chosen_score_and_names_its_entries(site, contest):
    organizer, phase, ids = contest
    for region, case, group in (("LV", "case_03", 1), ("RV", "case_06", 0)):
        page = organizer.browser.get(f"{phase.url}/analysis?column=soft_dice/{region}").text
        hardest, subgroups = page.split("The hardest cases")[-1].split(f"{region} by site,")
        first = hardest.split("<tr>")[2]
        assert re.fullmatch(rf"{case} \S+ 1.0000 exact 0.0000 blind", text_of(first))
        assert f'{ids["blind"]}/viewer?case={case}&amp;region={region}">blind' in first
        means = re.search(r"blind (\S+) rank \d (\S+) rank", text_of(subgroups)).groups()
        assert (means[group], means[1 - group]) == ("0.7500", "1.0000")

    link = f'<a href="/submissions/{ids["blind"]}">blind</a>'
    for address in (f"{phase.url}/leaderboard", f"{phase.url}/analysis"):
        assert link in organizer.browser.get(address).text
        assert "/submissions/" not in site.browser.get(address).text


def test_head_to_head_says_who_is_better_with_a_p_of_its_own_precision(site, contest):
    organizer, phase, ids = contest

    def words(reader, a, b):
        query = {"a": ids[a], "b": ids[b]}
        return text_of(reader.browser.get(f"{phase.url}/analysis/head-to-head", params=query).text)

    # All 8 cases agree, so p is 2 / 256, and Holm's correction for 3 pairs triples it.
    for said in (words(site, "thin", "exact"), words(site, "exact", "thin")):
        assert "exact is significantly better on Soft Dice" in said
        assert re.search(r"p 0\.0078 .* correction 0\.0234", said)
        assert "exact 1.0 (better in 8 of 8 cases)" in said
    assert "▲.023" in site.browser.get(f"{phase.url}/analysis").text
    said = words(organizer, "blind", "exact")
    assert "exact scores better on Soft Dice, but the difference is not significant" in said
    assert "Neither is better" in words(site, "exact", "exact")


def test_too_few_cases_are_said_in_place_of_the_mark(site):
    phase = site.phase()
    enter(site, phase, a=[eroded(0)], b=[eroded(1)])
    assert site.browser.get(f"{phase.url}/leaderboard").text.count("◆") == 2  # a row, the legend
    enter(site, phase, c=[eroded(2)])
    page = site.browser.get(f"{phase.url}/leaderboard").text
    assert ("◆" in page, "too few cases for any test" in page) == (False, True)
    assert r"\dagger" not in ask(site, phase, "leaderboard.tex").text
    assert "at least 7 patients" in site.browser.get(f"{phase.url}/analysis").text
    said = site.browser.get(f"{phase.url}/analysis/head-to-head?a=1&b=3").text
    assert "too few cases for a test" in said


def test_each_figure_of_a_page_is_a_file_that_follows_the_feedback(site, contest):
    organizer, phase, ids = contest
    pair = f"analysis/head-to-head?a={ids['exact']}&b={ids['thin']}"
    links = [
        link.replace("&amp;", "&")
        for address in ("leaderboard", "analysis?column=soft_dice/LV", pair)
        for link in re.findall(
            r'href="([^"]+)">Save as SVG', site.browser.get(f"{phase.url}/{address}").text
        )
    ]
    files = [site.browser.get(link).content for link in links]
    titles = [ElementTree.fromstring(file).findtext("{*}title") for file in files]
    assert (len(set(titles)), titles[3]) == (5, "Box plots of Soft Dice, LV over the cases")
    archive = zipfile.ZipFile(io.BytesIO(ask(site, phase, "figures.zip").content))
    assert archive.read("distribution-soft_dice-LV.svg") == files[3]

    organizer.api.patch(phase.url, json={"feedback": "summary"})
    assert [site.browser.get(link).status_code for link in links] == [200, 200, 200, 404, 404]
    archive = zipfile.ZipFile(io.BytesIO(ask(site, phase, "figures.zip").content))
    assert archive.namelist() == ["scores.svg", "ranks.svg", "progress.svg"]
    organizer.api.patch(phase.url, json={"feedback": "none"})
    assert {site.browser.get(link).status_code for link in links} == {403}


def test_a_board_of_many_regions_shows_one_at_a_time(site):
    labels = ", ".join(f"organ{number} = {number}" for number in range(1, 46))
    phase = site.phase(
        protocol=f'name = "own"\nlabels = {{ {labels} }}\nmetrics = {{ dice = {{}} }}'
    )
    enter(site, phase, a=[masks(1)])
    [entry] = board(site, phase)["entries"]
    for query, shown in (("", []), ("region=organ2", ["organ2"]), ("sort=dice/organ3", ["organ3"])):
        table = site.browser.get(f"{phase.url}/leaderboard?{query}").text.split("<table>")[1]
        assert re.findall(r">(organ\d+)<", table) == shown
        assert all(f"{entry['summary']['dice'][name]:.4f}" in table for name in shown)


def test_the_export_has_ranks_entries_and_clinical_indices(site):
    organizer = site.person("organizer")
    frames = [f"patient00{number}_frame0{frame}" for number in (1, 2, 3) for frame in (1, 9)]
    reference, fair = masks(0, frames), masks(1, frames)
    phase = site.phase(owner=organizer, protocol="acdc", reference=reference)
    enter(site, phase, a=[eroded(20, frames), fair], b=[reference])
    expected = {e["submission"]: e for e in board(organizer, phase)["entries"]}

    def exported(**query):
        return organizer.api.get("/challenges/hearts/export", params=query)

    rows = list(csv.DictReader(io.StringIO(exported().content.decode("utf-8-sig"))))
    summaries = [row for row in rows if not row["case"]]
    places = [(row["is_entry"].lower(), row["rank"]) for row in summaries]
    assert places == [("false", ""), ("true", "2"), ("true", "1")]
    assert float(summaries[1]["ranking_score"]) == expected[2]["score"]
    sides = [
        [np.sum(side[case] == 3) * 6.75 / 1000 for case in frames[::2]]
        for side in (reference, fair)
    ]
    index = "clinical/lv_end_diastolic_volume/"
    assert float(summaries[1][index + "bias"]) == pytest.approx(np.diff(sides, axis=0).mean())
    found = [float(rows[10][index + side]) for side in ("reference", "prediction")]
    assert (rows[10]["case"], found) == (frames[2], pytest.approx([side[1] for side in sides]))

    second = exported(format="json", cases=False).json()["submissions"][1]
    part = second["scores"][0]["parts"]["public"]
    assert (part["is_entry"], part["rank"]) == (True, 2)
    assert part["clinical"]["lv_end_diastolic_volume"]["patients"]["patient002"] == found
