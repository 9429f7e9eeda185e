import csv
import io

import numpy as np
import pytest
from sqlalchemy import event

import segboard
from app.challenges.editing import create_phase
from app.challenges.schemas import NewPhase, NewVersion
from app.core.database import engine
from app.leaderboards.analyses import rank_version
from app.teams.access import access_to
from app.workflows.local_files import load_masks
from tests.server.boards import ask, board, enter, eroded, update
from tests.server.site import masks, write_folder


def order(entries):
    return [(entry["rank"], entry["team"]) for entry in entries]


def test_the_board_equals_offline_scores_and_needs_no_analysis(site, tmp_path):
    phase = site.phase()
    assert board(site, phase)["entries"] == []
    assert "No submission has been scored" in site.browser.get(f"{phase.url}/leaderboard").text
    site.submit(site.person("team-a"), phase, masks(1))
    offline = segboard.score(
        write_folder(tmp_path / "r", masks()), write_folder(tmp_path / "p", masks(1)), "iac-acdc"
    )
    [entry] = board(site, phase)["entries"]
    assert entry["summary"] == {
        metric: {region: round(value, 4) for region, value in row.items()}
        for metric, row in offline.summary.items()
    }
    assert (entry["rank"], entry["score"]) == (1, entry["summary"]["soft_dice"]["mean"])


def test_a_team_stands_with_its_choice_or_else_its_best(site):
    phase = site.phase()
    good, poor = enter(site, phase, a=[eroded(1), eroded(3)])["a"]
    enter(site, phase, b=[eroded(2)], c=[eroded(2)])
    assert order(board(site, phase)["entries"]) == [(1, "a"), (2, "b"), (2, "c")]
    update(site, poor, is_final=True)
    assert order(board(site, phase)["entries"]) == [(1, "b"), (1, "c"), (3, "a")]
    update(site, poor, withdrawn_at=phase.challenge.created_at)
    assert board(site, phase)["entries"][0]["submission"] == good


def test_where_ranks_depend_on_rivals_the_latest_counts_and_baselines_do_not(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer, protocol="brats2023")
    enter(site, phase, a=[eroded(0), eroded(3)], b=[eroded(1)])
    before = board(site, phase)["entries"]
    assert order(before) == [(1, "b"), (2, "a")]
    site.submit(organizer, phase, eroded(0), baseline=True, method="oracle")
    *teams, baseline = board(site, phase)["entries"]
    assert teams == before
    assert (baseline["rank"], baseline["unranked"]) == (None, "outside the prizes")


def test_no_request_runs_the_tests_of_a_ranking_by_significance(site, monkeypatch):
    reference = masks(cases=[f"case_{number}" for number in range(10)])
    protocol = """name = "own"
        labels = { one = 1, two = 2, three = 3 }
        metrics = { dice = {} }
        ranking = { scheme = "significance", metrics = ["dice"] }"""
    phase = site.phase(reference=reference, protocol=protocol)
    enter(site, phase, b=[masks(1, reference)])
    site.submit(site.person("a"), phase, reference)
    with monkeypatch.context() as patch:
        patch.delattr("segboard.stats.pairs.wilcoxon")
        waiting = board(site, phase)
        assert "are being run" in site.browser.get(f"{phase.url}/leaderboard").text
        assert site.api.get(f"{phase.url}/leaderboard.csv").status_code == 409
    assert waiting["awaits_ranks"]
    assert order(waiting["entries"]) == [(None, "b"), (None, "a")]
    assert waiting["entries"][1]["summary"]["dice"]["mean"] == 1

    rank_version(site.db, phase.version.id)
    site.db.commit()
    ranked = board(site, phase)
    assert (ranked["awaits_ranks"], ranked["analysis"]) == (False, "pending")
    assert order(ranked["entries"]) == [(1, "a"), (2, "b")]
    assert [entry["score"] for entry in ranked["entries"]] == [1, 0]


def test_a_baseline_stands_at_its_score_and_a_disqualified_team_last(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer)
    sent = enter(site, phase, a=[eroded(0)], b=[eroded(1)], c=[eroded(3)])
    site.submit(organizer, phase, eroded(2), baseline=True, method="U-Net")
    update(site, sent["a"][0], disqualified_reason="trained on the test set")
    entries = board(site, phase)["entries"]
    assert order(entries) == [(1, "b"), (None, "baseline"), (2, "c"), (None, "a")]
    assert (entries[3]["unranked"], entries[3]["summary"]) == ("disqualified", None)
    assert "trained on" not in site.browser.get(f"{phase.url}/leaderboard").text


def test_a_permanent_board_has_a_row_for_each_method(site):
    phase, lab = site.phase(row_per_method=True), site.person("lab")
    for method, steps in (("U-Net", 3), ("u-net", 1), ("Swin", 2)):
        site.submit(lab, phase, eroded(steps), method=method)
    assert [entry["method"] for entry in board(site, phase)["entries"]] == ["u-net", "Swin"]


def test_sorting_filtering_and_paging(site):
    phase = site.phase()
    nothing = {case: np.zeros_like(mask) for case, mask in masks().items()}
    enter(site, phase, Beta=[eroded(1)], alpha=[eroded(2)], gamma=[nothing])

    def teams(**query):
        return [entry["team"] for entry in board(site, phase, **query)["entries"]]

    assert teams(sort="team") == ["alpha", "Beta", "gamma"]
    assert teams(sort="dice/RV") == ["gamma", "alpha", "Beta"]
    assert teams(sort="rank", order="desc", per_page=2, page=2) == ["Beta"]
    assert teams(q="BET") == ["Beta"]
    assert site.api.get(f"{phase.url}/leaderboard?sort=dice/nothing").status_code == 422
    assert "<b>0.0000</b>" in site.browser.get(f"{phase.url}/leaderboard?q=gamma").text


def test_downloads_keep_a_method_as_text(site):
    phase, method = site.phase(), r"=1+\input{x}_50% <i>"
    site.submit(site.person("team-a"), phase, method=method)
    [entry] = board(site, phase)["entries"]
    assert ask(site, phase, "leaderboard.json").json()["entries"] == [entry]
    [row] = csv.DictReader(io.StringIO(ask(site, phase, "leaderboard.csv").text))
    assert (row["method"], float(row["dice/LV"])) == (f"'{method}", entry["summary"]["dice"]["LV"])
    latex = ask(site, phase, "leaderboard.tex").text
    assert r"=1+\textbackslash{}input\{x\}\_50\% \textless{}i\textgreater{}" in latex
    assert f"{entry['score']:.4f}" in latex
    assert "<i>" not in site.browser.get(f"{phase.url}/leaderboard").text


def test_the_overall_ranking_needs_every_task(site):
    organizer = site.person("organizer")
    first = site.phase(owner=organizer, task="hearts")
    access = access_to(site.db, first.challenge, organizer.user)
    second = create_phase(site.db, access, NewPhase(slug="second", task="kidneys"))
    reference = write_folder(site.folder / "kidneys", masks())
    load_masks(site.db, access, second, NewVersion(protocol="kits23"), reference)
    a, b, c = map(site.person, "abc")
    for person, phase, steps in (
        (a, first, 1), (b, first, 2), (c, first, 0), (a, second, 1), (b, second, 2)
    ):  # fmt: skip
        site.submit(person, phase, eroded(steps))
    [stage] = site.api.get(f"{first.challenge.url}/overall").json()["stages"]
    found = [
        (row["rank"], row["team"], row["mean_rank"], row["unranked"]) for row in stage["entries"]
    ]
    assert found == [
        (1, "a", 1.5, None),
        (2, "b", 2.5, None),
        (None, "c", None, "no rank in kidneys"),
    ]
    assert "no rank in kidneys" in site.browser.get(f"{first.challenge.url}/overall").text


@pytest.mark.parametrize("protocol", ["iac-acdc", "brats2023"])
def test_queries_do_not_grow_with_the_teams(site, protocol):
    phase = site.phase(protocol=protocol)
    address, queries = f"{phase.url}/leaderboard", []
    event.listen(engine(), "before_cursor_execute", lambda *call: queries.append(call[2]))

    def count(client):
        queries.clear()
        assert client.get(address).status_code == 200
        return len(queries)

    counts = []
    for names in ("ab", "cdefgh"):
        enter(site, phase, **{name: [masks(ord(name))] for name in names})
        counts.append([count(site.api), count(site.browser), count(site.api)])
    assert counts[0] == counts[1]
    assert counts[0][1:] == [1, 1]
