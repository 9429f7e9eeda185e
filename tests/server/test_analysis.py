import re

import numpy as np
import pytest
from scipy import stats
from sqlalchemy import func, select

from app.challenges.models import lock_phase
from app.core.orm import now
from app.jobs.models import Job
from app.leaderboards import analyses
from app.leaderboards.analyses import queue_stale_analyses
from app.submissions import case_values
from app.submissions.case_values import read_arrays, store_arrays
from app.submissions.models import Score
from app.submissions.standings import update_standings
from tests.server.boards import analyse, ask, board, enter, eroded, update
from tests.server.site import CASES, masks

PRIVATE = CASES[4:]
CASE_TABLE = "case;site\n" + "".join(f"{c};{'ab'[at % 2]}\n" for at, c in enumerate(CASES))


def values_of(site, submission, region="mean"):
    score = site.db.scalar(select(Score.id).filter_by(submission_id=submission))
    return read_arrays(site.db, score, "public")["soft_dice", region]


def everything(site, phase, a, b, **query):
    """Each answer that a stranger can get about a phase's results, by address."""
    pair = f"analysis/head-to-head?a={a}&b={b}"
    both = ["leaderboard?", "leaderboard?sort=dice/LV", "analysis?", pair]
    both += ["analysis?column=soft_dice/RV", f"analysis/bland-altman?entry={a}"]
    downloads = [f"leaderboard.{ending}?" for ending in ("csv", "json", "tex")] + ["report?"]
    downloads += [
        f"figures/{name}.svg?" for name in ("scores", "ranks", "progress", "distribution")
    ]
    downloads += [f"figures/head-to-head.svg?a={a}&b={b}", "figures.zip?"]
    more = "".join(f"&{key}={value}" for key, value in query.items())
    return {
        f"{name} {address}": client.get(f"{phase.url}/{address}{more}").text
        for name, client, addresses in (
            ("api", site.api, both + downloads),
            ("page", site.browser, both),
        )
        for address in addresses
    }


def rewrite_scores(site, phase, change):
    """Pass every stored value through `change(value, is_private)`, and analyse afresh."""

    def changed(values, is_private):
        return {m: {r: change(x, is_private) for r, x in row.items()} for m, row in values.items()}

    for score in site.db.scalars(select(Score)):
        for part in score.version.parts:
            arrays = read_arrays(site.db, score.id, part)
            arrays = {column: change(array, part == "private") for column, array in arrays.items()}
            store_arrays(site.db, score.id, part, arrays)
        score.public_summary = changed(score.public_summary, False)
        score.private_summary = changed(score.private_summary, True)
    case_values._recent.clear()
    site.db.query(analyses.BoardResult).delete()
    lock_phase(site.db, phase.id)
    update_standings(site.db, phase)
    site.db.commit()


@pytest.fixture
def contest(site):
    def start(**settings):
        organizer = site.person("organizer")
        phase = site.phase(owner=organizer, **settings)
        assert organizer.api.put(f"{phase.url}/case-table", content=CASE_TABLE).status_code == 200
        sent = enter(site, phase, a=[masks(1), masks(4)], b=[masks(2)], c=[eroded(3)])
        entries = {
            entry["team"]: entry["submission"] for entry in board(organizer, phase)["entries"]
        }
        assert set(entries) == set(sent)
        return organizer, phase, entries["a"], entries["b"]

    return start


def test_a_score_shows_at_once_and_its_intervals_follow(site):
    phase = site.phase()
    enter(site, phase, a=[eroded(1)])
    site.submit(site.person("b"), phase, eroded(0))
    waiting = board(site, phase)
    assert waiting["analysis"] == "pending"
    assert [(e["team"], e["score_ci"]) for e in waiting["entries"]] == [("b", None), ("a", None)]
    assert "being computed" in site.browser.get(f"{phase.url}/analysis").text

    analyse(site)
    leader, other = board(site, phase)["entries"]
    assert other["score_ci"][0] < other["score"] < other["score_ci"][1]
    assert (leader["rank_ci"], other["rank_ci"]) == ([1, 1], [2, 2])
    assert (leader["level_with_leader"], other["level_with_leader"]) == (True, False)
    queue_stale_analyses(site.db)
    assert site.db.scalar(select(func.count()).select_from(Job)) == 0


def test_a_change_that_leaves_the_entries_alone_computes_nothing(site, monkeypatch):
    phase = site.phase()
    [sent] = enter(site, phase, a=[eroded(1)])["a"]
    monkeypatch.delattr(analyses, "find")
    update(site, sent, method="renamed")
    assert board(site, phase)["analysis"] == "ready"
    analyse(site)
    assert board(site, phase)["analysis"] == "ready"


def test_a_rest_follows_the_analysis_of_a_large_field(site, monkeypatch):
    phase = site.phase()
    monkeypatch.setattr(analyses, "ENTRIES_PER_SECOND", 1 / 3600)
    enter(site, phase, a=[eroded(1)])
    assert board(site, phase)["analysis"] == "ready"
    enter(site, phase, b=[eroded(2)])
    assert board(site, phase)["analysis"] == "pending"
    # The second rest ends with nothing to analyse, and no third follows.
    for _ in range(2):
        site.db.scalars(select(Job)).one().run_after = now()
        site.work()
        assert board(site, phase)["analysis"] == "ready"
    assert site.db.scalars(select(Job)).all() == []


def test_an_analysis_that_failed_says_so_until_it_is_tried_again(site):
    phase = site.phase()
    site.submit(site.person("a"), phase)
    analyses.analyse_version.on_failure(site.db, "out of memory", version_id=phase.version.id)
    site.db.commit()
    analyse(site)
    assert "could not be computed" in site.browser.get(f"{phase.url}/analysis").text
    analyses.analyse_version(site.db, version_id=phase.version.id)
    site.db.commit()
    assert board(site, phase)["analysis"] == "ready"


def test_head_to_head_and_subgroups_match_the_stored_values(site, contest):
    organizer, phase, a, b = contest()
    pair = ask(organizer, phase, "analysis/head-to-head", a=a, b=b, column="soft_dice/LV").json()
    first, second = values_of(site, a, "LV"), values_of(site, b, "LV")
    assert pair["p"] == pytest.approx(stats.wilcoxon(first, second).pvalue)
    assert pair["median_difference"] == pytest.approx(np.median(first - second))
    assert pair["cases"][0]["case"] == CASES[np.argmax(abs(first - second))]

    breakdown = ask(organizer, phase, "analysis").json()["findings"]["breakdown"]
    group = breakdown["subgroups"]["site"]["b"]
    assert group["means"]["soft_dice"][str(a)] == pytest.approx(values_of(site, a)[1::2].mean())
    box = breakdown["distributions"]["soft_dice/LV"][str(a)]
    assert [box["q1"], box["median"]] == pytest.approx(np.percentile(first, [25, 50]))


def test_the_case_table_says_which_cases_are_one_patient(site, contest):
    organizer, phase, a, b = contest()
    address = f"{phase.url}/case-table"
    refused = organizer.api.put(address, content="case,site\ncase_01,a\n")
    assert (refused.status_code, refused.json()["problems"][0]["code"]) == (422, "missing_case")
    organizer.api.put(address, content=CASE_TABLE.replace("site", "Patient"))
    analyse(site)
    assert ask(site, phase, "analysis").json()["findings"]["analysis"]["patients"] == 2
    organizer.api.delete(address)
    assert ask(organizer, phase, "analysis/head-to-head", a=a, b=b).json()["n"] == 6


def test_summary_feedback_names_no_case_and_none_names_no_team(site, contest):
    organizer, phase, a, b = contest()
    answers = everything(site, phase, a, b)
    assert "Which differences are real" in answers["page analysis?"]
    assert not re.search(r"case_0|median_difference\":[-\d]|\"q1\"", "".join(answers.values()))
    organizer.api.patch(phase.url, json={"feedback": "none"})
    assert not re.search(
        r"\d\.\d{3}|\"team\"|<table", "".join(everything(site, phase, a, b).values())
    )


@pytest.mark.parametrize("private_only", [True, False], ids=["private cases", "rounded digits"])
def test_what_is_hidden_moves_nothing_that_a_stranger_sees(site, contest, private_only):
    organizer, phase, a, b = contest(
        feedback="per_case", private_cases=PRIVATE, decimals=2, reference_public=True
    )

    def seen():
        public, private = (
            everything(site, phase, a, b, part=part) for part in ("public", "private")
        )
        return public, private, board(organizer, phase, part="private")

    *before, exact = seen()
    assert "case_01" in before[0]["page analysis?"]
    assert not re.search("|".join(PRIVATE), str(before))
    if private_only:
        rewrite_scores(site, phase, lambda value, is_private: 1 - value if is_private else value)
    else:
        rewrite_scores(site, phase, lambda value, _: value * (1 - 1e-8))
    analyse(site)
    *after, changed = seen()
    assert changed != exact
    assert after == before


def test_the_reveal_shows_the_private_ranking_of_the_same_entries(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer, private_cases=PRIVATE)
    overfitted = eroded(0) | {case: eroded(3)[case] for case in PRIVATE}
    enter(site, phase, a=[overfitted, eroded(1)], b=[eroded(2)])
    assert [entry["team"] for entry in board(site, phase)["entries"]] == ["a", "b"]
    assert board(site, phase, part="private")["entries"] == []
    for step in ("close", "reveal"):
        assert organizer.api.post(f"{phase.url}/{step}").status_code == 200
    revealed = board(site, phase)
    assert (revealed["part"], [e["team"] for e in revealed["entries"]]) == ("private", ["b", "a"])


def test_an_old_version_is_kept_unless_its_cases_became_private(site, contest):
    organizer, phase, _, _ = contest()
    first = board(site, phase)["entries"]

    def correct(**fields):
        parts = {name: (None, value) for name, value in fields.items()}
        assert organizer.api.post(f"{phase.url}/versions", files=parts).status_code == 202
        site.work()
        analyse(site)

    correct(protocol="kits23")
    assert "nsd" in board(site, phase)["entries"][0]["summary"]
    assert board(site, phase, version=1)["entries"] == first
    assert "kept for the record" in site.browser.get(f"{phase.url}/leaderboard?version=1").text
    correct(private_cases="case_06")
    assert board(site, phase, version=1)["entries"] == []
    assert site.api.get(f"{phase.url}/leaderboard?version=4").status_code == 404


def test_bland_altman_and_the_report(site):
    organizer = site.person("organizer")
    frames = [f"patient00{number}_frame0{frame}" for number in (1, 2, 3) for frame in (1, 9)]
    phase = site.phase(owner=organizer, protocol="acdc", reference=masks(cases=frames))
    [sent] = enter(site, phase, a=[masks(1, frames)])["a"]
    volume, *_ = ask(organizer, phase, "analysis/bland-altman", entry=sent).json()
    errors = [
        (np.sum(masks(1, frames)[case] == 3) - np.sum(masks(0, frames)[case] == 3)) * 6.75 / 1000
        for case in frames[::2]
    ]
    assert volume["title"] == "LV end-diastolic volume"
    assert [patient["difference"] for patient in volume["patients"]] == pytest.approx(errors)
    address = f"{phase.url}/analysis/bland-altman?entry={sent}"
    assert organizer.browser.get(address).text.count("<svg") == 7
    assert site.browser.get(address).status_code == 403

    report = ask(organizer, phase, "report").text
    for words in ("1 registered, 1 submitted, 1 ranked", "lacks a case is rejected", "Bland"):
        assert words in report


@pytest.mark.parametrize(
    ("metrics", "ranking", "decimals"),
    [
        ("dice = {}\nhd = {}", 'scheme = "significance"\nmetrics = ["dice", "hd"]', 4),
        ("pooled_dice = {}", 'scheme = "rank_then_mean"\nmetrics = ["pooled_dice"]', 0),
        (
            'hd = { one_empty = "undefined", both_empty = "undefined" }',
            'metrics = ["hd"]',
            12,
        ),
    ],
    ids=["significance", "whole case", "undefined values"],
)
def test_every_view_copes_with_an_organizers_own_protocol(site, metrics, ranking, decimals):
    labels = "one = 1\ntwo = 2\nthree = 3\nabsent = 4"
    protocol = f'name = "own"\n[labels]\n{labels}\n[metrics]\n{metrics}\n[ranking]\n{ranking}'
    organizer = site.person("organizer")
    reference = masks(cases=[f"case_{number}" for number in range(10)])
    phase = site.phase(
        "own", organizer, reference, protocol=protocol, feedback="per_case", decimals=decimals
    )
    nothing = {case: np.zeros_like(mask) for case, mask in reference.items()}
    sent = enter(site, phase, b=[masks(1, reference)], a=[reference], c=[nothing])
    entries = board(organizer, phase)["entries"]
    assert [(entry["team"], entry["rank"]) for entry in entries] == [("a", 1), ("b", 2), ("c", 3)]
    pair = f"analysis/head-to-head?a={sent['a'][0]}&b={sent['c'][0]}"
    for address in ("leaderboard", "analysis", pair):
        for client in (site.api, site.browser):
            answer = client.get(f"{phase.url}/{address}")
            assert answer.status_code == 200
            assert not re.search(r"\b(nan|None)\b", answer.text)
    for address in ("report", "leaderboard.csv", "leaderboard.tex"):
        assert not re.search(r"\b(nan|None)\b", ask(organizer, phase, address).text)


@pytest.mark.parametrize(("feedback", "expected"), [("summary", None), ("per_case", 4)])
def test_a_tests_size_is_per_case_feedback_as_it_counts_the_empty_masks(site, feedback, expected):
    protocol = """name = "own"
        labels = { one = 1, two = 2, three = 3 }
        metrics = { dice = { both_empty = "undefined" } }"""
    nothing = {case: np.zeros_like(mask) for case, mask in masks().items()}
    reference = masks() | {case: nothing[case] for case in CASES[:2]}
    phase = site.phase(reference=reference, protocol=protocol, feedback=feedback)
    [a], [b] = enter(site, phase, a=[nothing], b=[nothing]).values()
    [pair] = ask(site, phase, "analysis").json()["findings"]["analysis"]["pairs"]
    direct = ask(site, phase, "analysis/head-to-head", a=a, b=b, column="dice/two").json()
    assert (pair["n"], direct["n"]) == (expected, expected)
    page = site.browser.get(f"{phase.url}/analysis/head-to-head", params={"a": a, "b": b}).text
    assert re.findall(r"of (\w+) patients", page) == ([str(expected)] if expected else [])
