"""The rules in words say what the scorer does."""

import math
import re

import numpy as np
import pytest

import segboard
from segboard.metrics.registry import METRICS
from segboard.protocols import Protocol, load_protocol, parse_protocol, preset_names
from segboard.protocols.description import SITUATIONS, empty_value, rules_in_words


def text_of(protocol):
    return " ".join(sentence for said in rules_in_words(protocol).values() for sentence in said)


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_is_told_in_whole_sentences(name):
    protocol = load_protocol(name)
    topics, text = rules_in_words(protocol), text_of(protocol)
    assert {"Regions", "Metrics", "Crop", "Ranking"} <= set(topics)
    assert all(sentence.endswith(".") for said in topics.values() for sentence in said)
    assert not re.search(r"[{}\[\]]|None|True|False\b(?! [a-z])|formula", text)
    assert all(protocol.heading(metric) in text for metric in protocol.metrics)
    assert ("Tolerances" in topics) == any("nsd" in s.function for s in protocol.metrics.values())
    assert ("128×128" in text) == (protocol.crop == 128)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("brats2020", "ET (label 4), TC (labels 1 and 4) and WT (labels 1, 2 and 4)"),
        ("brats2020", "ranked in each case and region on Dice and HD95 (mm)"),
        ("brats2020", "HD95 is the length of the volume’s diagonal"),
        ("brats2023", "the penalty is 374 mm"),
        ("flare22", "7 mm (for duodenum)"),
        ("flare22", "ranked in each case on Dice averaged over the regions"),
        ("kits23", "Ties are broken by Dice of tumor."),
        ("amos22", "lack a region, Dice and NSD are undefined."),
        ("refuge", "0.35 for Dice of cup"),
        ("wmh2017", "the label 2 in the reference are taken out"),
    ],
)
def test_what_sets_a_preset_apart_is_said(name, said):
    assert said in text_of(load_protocol(name))


def test_every_built_in_option_has_its_sentence():
    plain = {
        n: m
        for n, m in METRICS.items()
        if not (m.files or m.version or m.naming_options & {"inner"})
    }
    metrics = {name: {} for name in plain}
    text = text_of(Protocol.checked({"name": "all", "labels": {"a": 1}, "metrics": metrics}))
    assert not re.search(r"[a-z]_[a-z]|None|True", text)


def test_options_by_region_are_told():
    protocol = parse_protocol("""
        name = "mine"
        labels = { a = 1, b = 2 }
        [metrics]
        nsd = { surface = { a = "voxel", b = "surfel" }, tolerance = 2, units = "voxels" }
        lesion_hd95 = { merge_predictions = { a = true, b = false }, penalty = { a = 9, b = 5 } }
    """)
    text = text_of(protocol)
    assert "the tolerance is 2 voxels" in text
    assert "9 mm (for a) and 5 mm (for b)" in text
    assert "in a, predicted components are grouped" in text


@pytest.mark.parametrize("situation", SITUATIONS)
def test_stated_values_of_empty_masks_are_the_scorers(situation):
    plain = [
        name
        for name, metric in METRICS.items()
        if not (metric.of_whole_case or metric.total or metric.files or metric.version)
    ]
    metrics = {name: {} for name in plain}
    metrics["smooth"] = {"function": "dice", "epsilon": 1e-6, "both_empty": "formula"}
    protocol = Protocol.checked({"name": "all", "labels": {"a": 1}, "metrics": metrics})
    reference, prediction = np.zeros((2, 12, 12, 12), np.uint8)
    reference[2:8, 2:8, 2:9] = situation == "prediction_empty"
    prediction[2:8, 2:8, 2:9] = situation == "reference_empty"
    values = segboard.score_arrays(reference, prediction, protocol, spacing=(1, 1, 1))
    words = {"undefined": None, "diagonal": math.hypot(12, 12, 12)}
    stated = {name: empty_value(spec, situation) for name, spec in protocol.metrics.items()}
    stated = {name: words.get(rule, rule) for name, rule in stated.items() if rule != "formula"}
    assert len(stated) > 15
    assert {name: values[name]["a"] for name in stated} == pytest.approx(stated, abs=1e-6)
