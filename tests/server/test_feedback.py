"""Summaries show no more than summaries: no size of a mask, and nothing below their last digit."""

import numpy as np
import pytest

from app.submissions.feedback import Feedback
from segboard.metrics.registry import METRICS
from tests.server.boards import analyse, ask, board, enter, eroded
from tests.server.site import CASES, masks

PROTOCOL = """name = "own"
    labels = {{ one = 1, two = 2, three = 3 }}
    metrics = {{ dice = {{}}, volume_error = {{}}, absolute_volume_error = {{}} }}
    ranking = {{ scheme = "{}", metrics = ["{}"] }}"""


def shown_metrics(reader, phase, submission):
    own = reader.api.get(f"/submissions/{submission}").json()
    [listed] = reader.api.get(f"{phase.url}/submissions").json()["items"]
    [row] = board(reader, phase)["entries"]
    found = {tuple(values) for values in (*own["cases"].values(), own["summary"])}
    return found | {tuple(listed["summary"]), tuple(row["summary"])}


@pytest.mark.parametrize("feedback", ["summary", "per_case"])
def test_an_unranked_volume_error_is_for_those_who_may_see_the_masks(site, feedback):
    organizer, team = site.person("organizer"), site.person("team")
    protocol = PROTOCOL.format("mean", "dice")
    phase = site.phase(owner=organizer, protocol=protocol, feedback=feedback)
    nothing = {case: np.zeros_like(mask) for case, mask in masks().items()}
    sent = site.submit(team, phase, nothing)["id"]
    analyse(site)
    everything = {("dice", "volume_error", "absolute_volume_error")}
    assert shown_metrics(organizer, phase, sent) == everything
    assert shown_metrics(team, phase, sent) == {("dice",)}

    volume = -board(organizer, phase)["entries"][0]["summary"]["volume_error"]["mean"]
    pages = [f"/submissions/{sent}", f"{phase.url}/leaderboard", f"{phase.url}/analysis"]
    assert f"{volume:.4f}" in organizer.browser.get(pages[0]).text
    texts = [team.browser.get(address).raise_for_status().text for address in pages]
    texts += [ask(team, phase, f"leaderboard.{ending}").text for ending in ("csv", "json", "tex")]
    assert f"{volume:.4f}".rstrip("0") not in "".join(texts)
    assert team.api.get(f"{phase.url}/leaderboard?sort=volume_error/one").status_code == 422

    organizer.api.patch(phase.url, json={"reference_public": True}).raise_for_status()
    assert shown_metrics(team, phase, sent) == everything


def test_every_volume_and_count_describes_the_masks():
    """Of a prediction with one voxel, a count of false lesions tells whether that is in a mask."""
    sizes = {
        name: metric.describes_masks
        for name, metric in METRICS.items()
        if metric.unit == "mL" or name.endswith(("_tp", "_fp", "_fn", "_count_error"))
    }
    assert len(sizes) >= 12
    assert [name for name, describes in sizes.items() if not describes] == []


def test_a_ranked_volume_error_is_shown(site):
    phase = site.phase(protocol=PROTOCOL.format("mean", "absolute_volume_error"))
    team = site.person("team")
    sent = site.submit(team, phase)["id"]
    assert shown_metrics(team, phase, sent) == {("dice", "absolute_volume_error")}


def one_voxel_better():
    better = eroded(1)
    truth, own = masks()[CASES[0]], better[CASES[0]]
    own[tuple(np.argwhere((truth == 1) & (own == 0))[0])] = 1
    return better


@pytest.mark.parametrize("scheme", ["mean", "mean_then_rank", "rank_then_mean"])
def test_one_voxel_decides_no_rank_until_the_reveal(site, scheme):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer, protocol=PROTOCOL.format(scheme, "dice"), decimals=2)
    [a], [b] = enter(site, phase, a=[eroded(1)], b=[one_voxel_better()]).values()

    def ranks(reader):
        return [(row["team"], row["rank"]) for row in board(reader, phase)["entries"]]

    assert ranks(site) == [("a", 1), ("b", 1)]
    assert [row["rank_ci"] for row in board(site, phase)["entries"]] == [[1, 1], [1, 1]]
    assert ask(site, phase, "analysis/head-to-head", a=a, b=b).json()["p"] == 1
    assert ranks(organizer) == [("b", 1), ("a", 2)]
    for step in ("close", "reveal"):
        organizer.api.post(f"{phase.url}/{step}").raise_for_status()
    assert ranks(site) == [("b", 1), ("a", 2)]
    assert board(site, phase)["analysis"] == "ready"


def test_one_voxel_makes_no_best_entry_until_the_reveal(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer, protocol=PROTOCOL.format("mean", "dice"), decimals=2)
    first, better = enter(site, phase, a=[eroded(1), one_voxel_better()])["a"]

    def entry():
        return board(site, phase)["entries"][0]["submission"]

    assert entry() == first
    for decimals, expected in ((12, better), (2, first)):
        organizer.api.patch(phase.url, json={"decimals": decimals}).raise_for_status()
        assert entry() == expected
    for step in ("close", "reveal"):
        organizer.api.post(f"{phase.url}/{step}").raise_for_status()
    assert entry() == better


@pytest.mark.parametrize("decimals", [0, 1, 2, 3, 4, 12])
def test_an_array_is_rounded_like_each_of_its_numbers(decimals):
    random = np.random.default_rng(decimals)
    halves = (random.integers(-3000, 3000, 2000) + 0.5) / 10**decimals
    values = np.concatenate([halves, random.normal(0, 300, 2000), [np.inf, np.nan, -1e-15]])
    feedback = Feedback(summary=True, per_case=True, masks=False, decimals=decimals)
    assert str(feedback.round(values).tolist()) == str(feedback.round(values.tolist()))
