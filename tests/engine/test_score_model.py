"""What a metric gives, which regions and rules apply, and what a ranking does with a miss."""

import dataclasses
import json
import math

import numpy as np
import pytest

import segboard
from segboard.io.tables import read_table
from segboard.metrics.registry import METRICS
from segboard.metrics.values import Measures
from segboard.problems import Refused
from segboard.protocols import Protocol, load_protocol, preset_names
from segboard.scoring.results import CaseScore
from segboard.stats.comparison import compare_files
from segboard.stats.ranking import rank_summaries
from segboard.stats.rules import Rules
from tests import plain

SHAPE = (10, 9, 8)


def protocol_of(metrics, **keys):
    return Protocol.checked({"name": "own", "labels": {"a": 1, "b": 2}, "metrics": metrics, **keys})


def mask(a=0, b=0):
    """With that many rows of each label."""
    labels = np.zeros(SHAPE, np.uint8)
    labels[:a, :4], labels[:b, 5:] = 1, 2
    return labels


def folder_of(path, masks, spacings=None):
    for index, labels in enumerate(masks):
        affine = np.diag([*(spacings[index] if spacings else (1, 1, 1)), 1.0])
        plain.save(path / f"c{index}.nii.gz", labels, affine)
    return path


@pytest.fixture
def own_metrics():
    """Lets a test register metrics, and forgets them afterwards."""
    before = set(METRICS)
    yield
    for name in set(METRICS) - before:
        del METRICS[name]


def test_every_built_in_metric_has_a_title_and_one_sentence():
    built_in = {name: metric for name, metric in METRICS.items() if not metric.version}
    assert [name for name, metric in built_in.items() if metric.title == name] == []
    sentences = {name: metric.definition.split(". ") for name, metric in built_in.items()}
    assert [name for name, own in sentences.items() if own[1:] or not own[0].endswith(".")] == []


@pytest.mark.parametrize("name", preset_names())
def test_a_presets_columns_have_different_headings(name):
    protocol = load_protocol(name)
    assert len(set(map(protocol.heading, protocol.metrics))) == len(protocol.metrics)


def test_a_unit_follows_the_options_and_only_unranked_volumes_describe_the_masks():
    metrics = {"absolute_volume_error": {}, "relative_volume_error": {"percent": True}, "dice": {}}
    protocol = protocol_of(metrics)
    assert list(map(protocol.heading, metrics)) == [
        "Absolute volume error (mL)",
        "Relative volume error (%)",
        "Dice",
    ]
    assert list(map(protocol.describes_masks, metrics)) == [False, True, False]


def test_the_published_examples_of_count_metrics():
    reference, prediction = np.zeros((2, 40, 40, 40), np.uint8)
    reference[5:15, 5:15, 5:15] = prediction[5:15, 5:17, 6:18] = 1
    metrics = {
        "f2": {"function": "f_beta", "beta": 2},
        "f05": {"function": "f_beta", "beta": 0.5},
        "matthews_correlation": {},
        "kept": {"function": "iou", "zero_below": 900 / 1540},
        "zeroed": {"function": "iou", "zero_below": 0.6},
    }
    values = segboard.score_arrays(reference, prediction, protocol_of(metrics))
    expected = [0.827206, 0.665680, 0.745465, 900 / 1540, 0]
    assert [row["a"] for row in values.values()] == pytest.approx(expected, abs=1e-6)


def test_each_kind_of_empty_mask_has_its_rule():
    rules = {"one_empty": 5, "reference_empty": "infinite", "both_empty": 7, "reference_full": 9}
    protocol = protocol_of({"dice": {}, "hd": rules})
    full = np.ones(SHAPE, np.uint8)
    pairs = [
        (mask(), mask(1)),
        (mask(1), mask()),
        (mask(), mask()),
        (full, mask(1)),
        (full, mask()),
    ]
    values = [segboard.score_arrays(*pair, protocol)["hd"]["a"] for pair in pairs]
    assert values == [math.inf, 5, 7, 9, 9]


def test_a_metric_may_take_some_regions_or_their_union():
    metrics = {"dice": {"regions": ["b"]}, "any": {"function": "dice", "merge_regions": True}}
    swapped = np.choose(mask(4, 4), [0, 2, 1]).astype(np.uint8)
    values = segboard.score_arrays(mask(4, 4), swapped, protocol_of(metrics))
    assert values == {"dice": {"b": 0, "mean": 0}, "any": {"all": 1, "mean": 1}}


@pytest.mark.parametrize(
    ("table", "ranking", "named"),
    [
        ({"regions": ["c"]}, {}, "metrics.dice.regions: 'c' is no region"),
        ({"regions": ["a"], "merge_regions": True}, {}, "metrics.dice.regions: cannot"),
        ({"reference_empty": "infinite"}, {}, "would be the best value"),
        ({"function": "aggregated_dice", "one_empty": 0}, {}, "whole test set"),
        ({"function": "aggregated_dice"}, {"scheme": "rank_then_mean"}, "a value for each case"),
        ({"regions": ["a"]}, {"metrics": ["dice/b"]}, "dice has no region 'b'"),
        ({}, {"weights": [1, 2]}, "ranking.weights: must have one number"),
        ({}, {"metrics": ["dice", "hd"]}, "better in one direction"),
        ({}, {"subgroups": ["site"]}, "ranking.subgroups: applies only"),
        ({}, {"alpha": 0.01}, "ranking.alpha: applies only"),
    ],
)
def test_mistakes_name_their_key(table, ranking, named):
    with pytest.raises(Refused, match=named):
        protocol_of({"dice": table, "hd": {}}, ranking=ranking)


def test_a_ranking_without_metrics_takes_the_first():
    ranking = protocol_of({"iou": {}, "dice": {}}, ranking={"scheme": "significance"}).ranking
    assert (ranking.scheme, ranking.metrics) == ("significance", ("iou",))


def test_the_mean_is_of_cases_or_of_regions(tmp_path):
    references = folder_of(tmp_path / "r", [mask(4, 4), mask(4)])
    predictions = folder_of(tmp_path / "p", [mask(4), mask(4)])
    metrics = {"dice": {"both_empty": "undefined"}}
    for mean_of, expected in (("cases", 0.75), ("regions", 0.5)):
        result = segboard.score(references, predictions, protocol_of(metrics, mean_of=mean_of))
        assert result.summary["dice"] == {"a": 1, "b": 0, "mean": expected}


def test_infinity_is_written_in_each_formats_way(tmp_path):
    protocol = protocol_of({"dice": {}, "hd": {"one_empty": "infinite"}})
    sides = folder_of(tmp_path / "r", [mask(4, 4)]), folder_of(tmp_path / "p", [mask(4)])
    result = segboard.score(*sides, protocol)
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert document["summary"]["hd"] == {"a": 0, "b": "Infinity", "mean": "Infinity"}
    assert read_table(result.to_csv()).rows[0].cells[-2:] == ("inf", "inf")
    stored = CaseScore(values=result.cases["c0"]).model_dump_json()
    assert CaseScore.model_validate_json(stored).values == result.cases["c0"]


@pytest.mark.usefixtures("own_metrics")
def test_sums_of_a_test_set_equal_plain_counts_also_for_a_plugin(tmp_path):
    @segboard.metric(better="higher", total=lambda found, size: found / size)
    def pooled_sensitivity(region):
        return region.tp, region.tp + region.fn

    generator = np.random.default_rng(0)
    truth, given = ([mask(*generator.integers(0, 4, 2)) for _ in range(8)] for _ in range(2))
    spacings = [(1, 1, size) for size in range(1, 9)]
    sides = (
        folder_of(tmp_path / "r", truth, spacings),
        folder_of(tmp_path / "p", given[:-1], spacings),
    )
    given[-1] = mask()
    metrics = {"aggregated_dice": {}, "aggregated_detection_f1": {}, "pooled_sensitivity": {}}
    result = segboard.score(*sides, protocol_of(metrics), missing="worst")

    r, p = (np.array(side).reshape(8, -1) == 1 for side in (truth, given))
    both, mm = (r & p).sum(axis=1), np.arange(1, 9)
    found = np.sum(r.any(axis=1) & (2 * both >= (r | p).sum(axis=1)))
    wrong = np.sum(r.any(axis=1) | p.any(axis=1)) - found
    expected = [
        2 * both @ mm / ((r.sum(1) + p.sum(1)) @ mm),
        2 * found / (2 * found + wrong),
        both.sum() / r.sum(),
    ]
    assert [row["a"] for row in result.summary.values()] == pytest.approx(expected)
    assert result.cases["c0"] == {}
    assert all(Measures.of_flat(own.flat()) == own for own in result.measures.values())


RULES = ["undefined", "undefined", "formula", None]
# Every built-in metric of regions that can be ranked, and needs nothing but the two masks.
RANKED = [
    name
    for name, own in METRICS.items()
    if own.better and not (own.files or own.of_run or own.of_whole_case or own.total or own.version)
]


@pytest.mark.parametrize("seed", range(2 * len(RANKED)))
def test_emptying_a_prediction_never_takes_it_out_of_a_ranked_mean(tmp_path, seed):
    generator = np.random.default_rng(seed)
    name = RANKED[seed % len(RANKED)]
    choices = RULES + ["infinite"] * (METRICS[name].better == "lower")
    keys = ("both_empty", "one_empty", "reference_empty", "prediction_empty")
    table = {key: choices[generator.integers(len(choices))] for key in keys}
    protocol = protocol_of({name: table}, mean_of=["cases", "regions"][generator.integers(2)])
    truth = [mask(8, 8), mask(6), mask(), mask(3, 5)]
    entries = {
        "tries": [mask(1, 8), mask(5, 1), mask(), mask(3, 4)],
        "abstains": [mask(0, 8), mask(5, 1), mask(), mask(3, 4)],
        "careful": [mask(1, 8), mask(5), mask(), mask()],
    }
    references = folder_of(tmp_path / "references", truth)
    results = {
        entry: segboard.score(references, folder_of(tmp_path / entry, masks), protocol)
        for entry, masks in entries.items()
    }
    for result in results.values():
        for labels, measures in zip(truth, result.measures.values(), strict=True):
            for region, label in protocol.labels.items():
                own, ranked = (v[name][region] for v in (measures.values, measures.ranked_values))
                assert math.isfinite(ranked) if label in labels else ranked == own
    sign = 1 if protocol.better(name) == "higher" else -1
    tries, abstains = (
        results[entry].measures["c0"].ranked_values[name] for entry in list(entries)[:2]
    )
    assert sign * abstains["mean"] <= sign * tries["mean"]

    # Tables rank as summaries do.
    for entry, result in results.items():
        (tmp_path / f"{entry}.csv").write_bytes(result.to_csv())
    rows = compare_files({e: tmp_path / f"{e}.csv" for e in entries}, protocol, "refuse", None).rows
    [scores], _ = rank_summaries([r.ranked_summary for r in results.values()], Rules.of(protocol))
    assert {row.team: row.score for row in rows} == pytest.approx(
        dict(zip(entries, scores, strict=True))
    )


def test_a_table_that_does_not_list_its_misses_cannot_hide_one(tmp_path):
    protocol = protocol_of({"dice": {"one_empty": "undefined", "both_empty": "undefined"}})
    tables = {"tries": tmp_path / "tries.csv", "abstains": tmp_path / "abstains.csv"}
    tables["tries"].write_text("case,dice/a,dice/b\nc1,0.2,0.9\n")
    tables["abstains"].write_text("case,dice/a,dice/b\nc1,,0.9\n")
    with pytest.raises(Refused, match="lacks values"):
        compare_files(tables, protocol, "refuse", None)


@pytest.mark.usefixtures("own_metrics")
def test_a_miss_without_a_worst_value_ranks_last_but_the_references_doing_is_no_miss(tmp_path):
    @segboard.metric(better="lower")
    def inverse_overlap(region):
        return 1 / region.tp if region.tp and region.name == "a" else None

    sides = folder_of(tmp_path / "r", [mask(4, 4)]), folder_of(tmp_path / "p", [mask()])
    result = segboard.score(*sides, protocol_of({"inverse_overlap": {}}))
    assert result.ranked_summary["inverse_overlap"] == {"a": math.inf, "b": None, "mean": math.inf}
    assert "a ranking uses the metric's worst value" in result.hints[-1]


@pytest.mark.usefixtures("own_metrics")
def test_a_stored_protocol_opens_without_its_plugin_and_never_scores_with_another():
    @segboard.metric(better="lower", title="Excess", unit="voxels", version="1")
    def excess(region):
        """The predicted voxels outside the reference."""
        return region.fp

    stored = protocol_of({"excess": {}}).model_dump_json()
    assert Protocol.model_validate_json(stored).plugin_problems == []
    METRICS["excess"] = dataclasses.replace(METRICS["excess"], version="2")
    changed = Protocol.model_validate_json(stored)
    with pytest.raises(Refused, match="has changed from version 1 to 2"):
        _ = changed.steps
    assert changed.with_installed_plugins().plugin_problems == []

    del METRICS["excess"]
    gone = Protocol.model_validate_json(stored)
    assert gone.plugin_problems == ["the plug-in metric excess is not installed"]
    assert (gone.heading("excess"), gone.can_rank) == ("Excess (voxels)", True)
    summaries = [{"excess": {"a": value, "b": 0, "mean": value / 2}} for value in (4, 2)]
    assert rank_summaries(summaries, Rules.of(gone)).ranks.tolist() == [[2, 1]]

    unrecorded = json.loads(stored)
    del unrecorded["metrics"]["excess"]["plugin"]
    assert not Protocol.model_validate(unrecorded).can_rank
    with pytest.raises(Refused, match="there is no metric 'excess'"):
        Protocol.checked(json.loads(stored))


@pytest.mark.usefixtures("own_metrics")
def test_a_plugin_without_a_version_gets_a_new_one_when_its_package_changes(tmp_path, monkeypatch):
    package = tmp_path / "versioned_plugin"
    package.mkdir()
    (package / "__init__.py").write_text("def halved(region):\n    return 0.5\n")
    monkeypatch.syspath_prepend(tmp_path)
    function, versions = __import__("versioned_plugin").halved, []
    for helper in ("SCALE = 1\n", "SCALE = 1\r\n", "SCALE = 2\n"):
        (package / "helper.py").write_bytes(helper.encode())
        segboard.metric(better="higher")(function)
        versions.append(METRICS["halved"].version)
    assert versions[0] == versions[1] != versions[2]
