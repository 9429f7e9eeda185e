import re

import pytest

from segboard import Protocol, Refused, load_protocol
from segboard.protocols import parse_protocol, parse_toml, preset_names, preset_text

SMALL = 'name = "liver"\ntitle = "Foie, lésions"\n[labels]\nliver = 1\nlesion = 2\n[metrics.dice]\n'


def problems(source):
    with pytest.raises(Refused) as refusal:
        parse_protocol(source)
    return [problem.message for problem in refusal.value.problems]


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_is_an_ordinary_file(name, tmp_path):
    (tmp_path / "mine.toml").write_text(preset_text(name), encoding="utf-8")
    preset = load_protocol(name)
    assert preset.name == name
    assert load_protocol(tmp_path / "mine.toml") == preset
    assert Protocol.model_validate_json(preset.model_dump_json()) == preset


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", " \t\r\n"])
def test_a_file_as_windows_saves_it_reads_the_same(encoding, ending):
    assert parse_protocol(SMALL.replace("\n", ending).encode(encoding)) == parse_protocol(SMALL)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (SMALL.encode("utf-16"), "line 1 is not UTF-8"),
        (SMALL.encode("cp1252"), "line 2 is not UTF-8"),
        (SMALL.replace('"liver"', "“liver”"), "line 1"),
        (SMALL.replace('"liver"', "“liver”"), "curly"),
        (SMALL.replace("liver = 1", "liver\N{NO-BREAK SPACE}= 1"), "no-break space"),
        (SMALL.replace("é", "e").encode("utf-16-le"), "UTF-16"),
    ],
)
def test_or_the_message_names_the_cause(source, words):
    (message,) = problems(source)
    assert words in message


@pytest.mark.parametrize(
    ("source", "start"),
    [
        ("corp = 128\n" + SMALL, "corp: is not a known key; did you mean 'crop'?"),
        ('crop = "128"\n' + SMALL, "crop:"),
        ("ignore_label = 2\n" + SMALL, "ignore_label: 2 is also in [labels]"),
        (SMALL.replace('name = "liver"', ""), "name: is required"),
        (SMALL.replace("liver = 1", "liver = 0"), "labels.liver: labels start at 1"),
        (SMALL.replace("liver = 1", "liver = 2"), "labels.lesion: 2 is already"),
        (SMALL.replace("liver = 1", "mean = 1"), "labels.mean: this name is reserved"),
        (SMALL.replace("liver = 1", '"a/b" = 1'), "labels.a/b: a name has"),
        (SMALL + "[regions]\norgan = [1, 3]", "regions.organ: 3 is not in [labels]"),
        (SMALL + "[metrics.hd59]", "metrics.hd59: there is no metric"),
        (SMALL + "epsilom = 1", "metrics.dice.epsilom: is not an option"),
        (SMALL + 'both_empty = "nan"', "metrics.dice.both_empty: must be a number"),
        (SMALL + 'one_empty = "diagonal"', "metrics.dice.one_empty:"),
        (SMALL + '[metrics.hd]\nsurface = "mesh"', "metrics.hd.surface:"),
        (SMALL + "[metrics.nsd]\ntolerance = { liver = 1 }", "metrics.nsd.tolerance: must be one"),
        (SMALL + '[ranking]\nmetrics = ["iou"]', "ranking.metrics: 'iou' is not in [metrics]"),
        (SMALL + '[ranking]\nmetrics = ["dice"]\ntie_break = "dice/x"', "ranking.tie_break:"),
        ("crop = 1.5\n" + SMALL, "crop: must be a whole number"),
        (SMALL + "[regions]\norgan = 1", "regions.organ: must be a list of labels by their"),
        (SMALL + '[regions]\norgan = ["liver"]', "regions.organ: must be a list of labels by"),
        (SMALL + '[metrics.nsd]\ntolerance = "2"', "metrics.nsd.tolerance: must be a number, wi"),
        (SMALL + '[ranking]\nschema = "mean"', "ranking.schema: is not a known key; did you me"),
        (SMALL + '[ranking]\nmetrics = "dice"', "ranking.metrics: must be a list in square"),
        (SMALL.replace("[metrics.dice]", ""), "metrics: is required; write, for example, [metr"),
        (SMALL.replace("dice", "recipe_dice"), "ranking.metrics: no protocol may rank"),
    ],
)
def test_a_mistake_names_its_key(source, start):
    assert problems(source)[0].startswith(start)


def test_no_wrong_value_is_answered_in_pydantics_words():
    def spoiled(table):
        for key, value in table.items():
            for wrong in ("x", -1, 1e9, True, [], ["x", -1], {"x": []}):
                yield table | {key: wrong}
            if isinstance(value, dict):
                yield from (table | {key: inner} for inner in spoiled(value))

    said = set()
    for name in ("acdc", "brats2024-men-rt", "refuge", "curvas", "kits23", "autopet3"):
        for document in spoiled(parse_toml(preset_text(name))):
            try:
                Protocol.checked(document)
            except Refused as refusal:
                said.update(problem.message for problem in refusal.problems)
    assert len(said) > 100
    foreign = re.compile(r"should|valid|Input|[Tt]uple|dictionary|instance of|constrained|\.\d:")
    assert sorted(filter(foreign.search, said)) == []


def test_an_added_lesion_metric_counts_the_protocols_lesions():
    metrics = load_protocol("brats2023-met").adjusted(extra_metrics=["lesion_f1"]).metrics
    for name in ("lesion_f1", "lesion_tp"):
        assert metrics[name].options == {"dilations": 1, "min_volume": 2}


@pytest.mark.parametrize("name", ["acdc", "iac-acdc"])
def test_only_frames_are_one_patient(name):
    ids = ["patient001_frame01", "patient001_ES", "case_01", "heart_7", "_frame1"]
    expected = ["patient001", "patient001", "case_01", "heart_7", "_frame1"]
    assert list(map(load_protocol(name).patient_of, ids)) == expected
