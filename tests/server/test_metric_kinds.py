"""Whole-set metrics, infinite values, the newer rankings and plug-ins, from upload to export."""

import json
import re

import numpy as np
import pytest

import segboard
from app.challenges.models import _parse_protocol
from app.challenges.versions import record_plugins
from app.leaderboards.board import _boards
from app.workflows.corrections import rescore_after_upgrade
from segboard.metrics.registry import METRICS
from segboard.protocols import parse_protocol
from tests.server.boards import analyse, ask, board, enter, eroded
from tests.server.site import CASES, masks, write_folder

NOTHING = {case: np.zeros_like(mask) for case, mask in masks().items()}


def protocol_of(metrics, ranking):
    labels = "labels = { one = 1, two = 2, three = 3 }"
    return f'name = "own"\n{labels}\n[metrics]\n{metrics}\n[ranking]\n{ranking}'


def open_every_view(organizer, phase, a, b):
    texts = []
    for address in ("leaderboard", "analysis", f"analysis/head-to-head?a={a}&b={b}"):
        texts += [organizer.browser.get(f"{phase.url}/{address}").raise_for_status().text]
        organizer.api.get(f"{phase.url}/{address}").raise_for_status()
    organizer.browser.get(phase.url).raise_for_status()
    for address in (f"{phase.url}/submissions", f"/submissions/{b}"):
        texts += [organizer.browser.get(address).raise_for_status().text]
    texts += [ask(organizer, phase, address).text for address in ("report", "leaderboard.tex")]
    assert not re.search(r"\b(nan|inf|None)\b", "".join(texts))
    return texts


def test_a_whole_set_metric_ranks_each_part_and_keeps_its_sums_secret(site, tmp_path):
    protocol = protocol_of("aggregated_dice = {}\nhd95 = {}", 'metrics = ["aggregated_dice"]')
    organizer, team, private = site.person("organizer"), site.person("b"), CASES[4:]
    phase = site.phase(
        owner=organizer, protocol=protocol, private_cases=private, feedback="per_case"
    )
    own = site.submit(team, phase, masks(1))
    [a] = enter(site, phase, a=[masks()])["a"]
    for part, cases in (("public", CASES[:4]), ("private", private)):
        folders = (write_folder(tmp_path / f"{part}{n}", masks(n, CASES)) for n in (0, 1))
        offline = segboard.score(*folders, parse_protocol(protocol), cases=cases)
        _, row = board(organizer, phase, part=part)["entries"]
        assert (row["rank"], row["score"]) == (2, offline.summary["aggregated_dice"]["mean"])
        assert row["score_ci"][0] < row["score"] < row["score_ci"][1]
    assert {tuple(values) for values in own["cases"].values()} == {("hd95",)}
    assert list(own["cases"]) == CASES[:4]
    pair = ask(team, phase, "analysis/head-to-head", a=a, b=own["id"]).json()
    assert (pair["test"], pair["cases"]) == ("bootstrap", None)
    page, *others = open_every_view(organizer, phase, a, own["id"])
    assert "HD95 (mm)" in page
    assert "too few cases for any test" in page
    assert all("paired bootstrap" in text for text in (*others[:2], others[-2]))


@pytest.mark.parametrize(
    "ranking",
    [
        'scheme = "mean_then_scale"\nmetrics = ["dice", "hd"]',
        'scheme = "test_then_rank"\nmetrics = ["dice/*"]',
        'metrics = ["dice/one", "dice/two"]\nweights = [2, 1]',
        'scheme = "mean_then_rank"\nmetrics = ["hd/one"]\nsubgroups = ["site"]',
    ],
)
def test_each_ranking_works_beside_infinite_values(site, ranking):
    metrics = 'dice = {}\nhd = { one_empty = "infinite", regions = ["one", "two"] }'
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer, protocol=protocol_of(metrics, ranking))
    table = "case,site\n" + "".join(f"{case},{at % 2}\n" for at, case in enumerate(CASES))
    organizer.api.put(f"{phase.url}/case-table", content=table).raise_for_status()
    [c], [a], _ = enter(site, phase, c=[NOTHING], a=[masks()], b=[eroded(1)]).values()
    for reader in (site, organizer):
        served = board(reader, phase)
        assert [(row["team"], row["rank"]) for row in served["entries"]] == [
            *zip("abc", (1, 2, 3), strict=True)
        ]
        assert served["analysis"] == "ready"
    open_every_view(organizer, phase, a, c)
    view = organizer.api.get(f"/submissions/{c}").json()
    assert view["summary"]["hd"] == dict.fromkeys(("one", "two", "mean"), "Infinity")
    exported = organizer.api.get(f"{phase.challenge.url}/export?format=json").raise_for_status()
    [first, *_] = json.loads(exported.text, parse_constant=pytest.fail)["submissions"]
    assert first["scores"][0]["parts"]["public"]["cases"] == view["cases"]


def test_abstaining_does_not_win(site):
    phase = site.phase(protocol=protocol_of('dice = { one_empty = "undefined" }', ""))
    enter(site, phase, tries=[eroded(1)])
    own = site.submit(site.person("abstains"), phase, NOTHING | masks(cases=CASES[:1]))
    assert own["summary"]["dice"]["mean"] == 1
    _, last = board(site, phase)["entries"]
    assert (last["team"], last["score"]) == ("abstains", round(1 / 6, 4))
    assert own["ranked_summaries"]["public"] == last["summary"]


@pytest.fixture
def install():
    """`install(value)` makes the plug-in `miss` give that value, and None removes it."""

    def restart_with(value):
        def miss(region):
            return value + region.fn

        METRICS.pop("miss", None)
        if value is not None:
            segboard.metric(better="lower", title="Misses", version=str(value))(miss)
        _parse_protocol.cache_clear()
        _boards.clear()

    yield restart_with
    restart_with(None)


def test_a_board_never_mixes_two_versions_of_a_plugin(site, install):
    install(0.5)
    phase = site.phase(protocol=protocol_of("miss = {}", ""))
    enter(site, phase, a=[masks()])
    install(0.75)
    team = site.person("b")
    refused = site.upload(team, phase, masks())
    assert (refused.status_code, refused.json()["problems"][0]["code"]) == (
        409,
        "metric_unavailable",
    )
    rescore_after_upgrade(site.db)
    site.work()
    site.submit(team, phase, masks())
    assert [row["score"] for row in board(site, phase)["entries"]] == [0.75, 0.75]
    assert [row["score"] for row in board(site, phase, version=1)["entries"]] == [0.5]


@pytest.mark.parametrize("stored_by", ["this release", "0.1.0", "0.1.0, and gone before"])
def test_stored_scores_open_without_their_plugin(site, install, stored_by):
    install(0.5)
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer, protocol=protocol_of("miss = {}", ""))
    [b], [a] = enter(site, phase, b=[eroded(1)], a=[masks()]).values()
    if stored_by != "this release":
        document = json.loads(phase.version.protocol_json)
        del document["metrics"]["miss"]["plugin"]
        phase.version.protocol_json = json.dumps(document)
    if stored_by == "0.1.0":
        record_plugins(site.db)
    install(None)
    rescore_after_upgrade(site.db)
    analyse(site)
    rows = {row["team"]: row for row in board(site, phase)["entries"]}
    assert rows["a"]["summary"]["miss"]["mean"] == 0.5
    if "gone" in stored_by:
        assert (rows["a"]["rank"], rows["a"]["unranked"]) == (None, "a plug-in metric is missing")
        for address in ("", "/leaderboard", "/analysis", "/submissions", "/versions/1"):
            organizer.browser.get(phase.url + address).raise_for_status()
    else:
        assert (rows["a"]["rank"], rows["b"]["rank"]) == (1, 2)
        assert "Misses" in open_every_view(organizer, phase, a, b)[0]
