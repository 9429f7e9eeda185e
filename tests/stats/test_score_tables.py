"""Tables as other tools write them rank like the clean table, or the refusal asks."""

import numpy as np
import pytest

from segboard.problems import Refused
from segboard.protocols import load_protocol
from segboard.stats.ranking import rank
from segboard.stats.score_tables import line_up
from segboard.stats.summary_rows import find_summaries

REGIONS = ["ET", "TC", "WT"]
GOOD = np.random.default_rng(0).uniform(0.55, 0.95, (7, 3)).round(4)
ENTRIES = {"good": GOOD, "poor": (GOOD - 0.05).round(4)}
IDS = [f"case_{number}" for number in range(len(GOOD))]


def written(folder, texts):
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text, encoding="utf-8")
    return {name: folder / f"{name}.csv" for name in texts}


def text_of(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def plain(values, header=REGIONS, ids=IDS):
    return [["case", *header], *([case, *row] for case, row in zip(ids, values, strict=True))]


def millimetres(values):
    return (40 * (1 - values)).round(3)


def with_distances(header, first=False):
    def rows(values):
        both = [values, millimetres(values)]
        return plain(np.hstack(both[::-1] if first else both), header)

    return rows


def with_statistics(names, ids=IDS, on_top=False):
    def rows(values):
        header, *cases = plain(values, ids=ids)
        found = [values.mean(0), values.std(0, ddof=1), *np.percentile(values, [50, 25, 75], 0)]
        added = [[name, *row.round(5)] for name, row in zip(names, found, strict=False)]
        return [header, *added, *cases] if on_top else [header, *cases, *added]

    return rows


def with_column(heading, cells, at):
    def rows(values):
        added = [heading, *(cells(values) if callable(cells) else cells)]
        return [
            [*row[:at], cell, *row[at:]] for row, cell in zip(plain(values), added, strict=True)
        ]

    return rows


def brats(values):
    header = [f"{metric}_{region}" for metric in ("Dice", "Hausdorff95") for region in REGIONS]
    names = ["Mean", "StdDev", "Median", "25quantile", "75quantile"]
    _, *rows = with_statistics(names)(np.hstack([values, millimetres(values)]))
    return [["Label", *header], *rows]


def of_r(separator, quote='"'):
    def text(values):
        header = [f"{quote}{name}{quote}" for name in ("case", *REGIONS)]
        rows = (
            [f"{quote}{number + 1}{quote}", f"{quote}{IDS[number]}{quote}", *row]
            for number, row in enumerate(values)
        )
        return text_of([header, *rows], separator)

    return text


FORMS = {
    "BraTS": brats,
    "metric after region": with_distances(
        [f"{r} {m}" for m in ("DSC", "HD95 (mm)") for r in REGIONS]
    ),
    "camel case": with_distances([f"{m}{r}" for m in ("dice", "assd") for r in REGIONS]),
    "loss beside Dice": lambda v: plain(
        np.hstack([v, 1 - v]), [f"{m}_{r}" for m in ("dice", "dice_loss") for r in REGIONS]
    ),
    "row numbers and numeric ids": lambda v: [
        ["", "subject", *REGIONS],
        *([number, 101 + number, *row] for number, row in enumerate(v)),
    ],
    "numbered in German": lambda v: [
        ["Nr.", "Fall", *REGIONS],
        *([number + 1, IDS[number], *row] for number, row in enumerate(v)),
    ],
    "patients' numbers": with_column("PatientID", range(7), 1),
    "unknown whole numbers": with_column("Schichten", range(90, 97), 4),
    "folds": with_column("fold", [0, 1, 0, 1, 0, 1, 0], 1),
    "remarks": with_column("Bemerkung", ["", "motion", "", "", "see slice 4", "", ""], 4),
    "a column of deviations": with_column("Streuung", lambda v: v.std(1, ddof=1).round(5), 4),
    "a column of mean Dice": with_column("Mean Dice", lambda v: v.mean(1), 4),
    "Polish statistics": with_statistics(["Średnia", "Odchylenie", "Mediana", "Kw. 1", "Kw. 3"]),
    "statistics on top": with_statistics(["平均", "標準偏差"], on_top=True),
    "statistics below names": with_statistics(["Keskiarvo", "Hajonta"], ids=list("ABCDEFG")),
    "means of subgroups": lambda v: [
        *plain(v)[:4],
        ["Mean HGG", *v[:3].mean(0)],
        *plain(v)[4:],
        ["LGG (average)", *v[3:].mean(0)],
    ],
    "R": of_r(" "),
    "R with tabs and no quotes": of_r("\t", ""),
    "R with no quotes": of_r(" ", ""),
    "R with commas": of_r(","),
    "R with cases as row names": lambda v: '"ET" "TC" "WT"\n' + text_of(plain(v)[1:], " "),
    "a row for each region": lambda v: [
        ["case", "structure", "Dice", "HD95"],
        *([IDS[i], REGIONS[j], v[i, j], 3] for i, j in np.ndindex(v.shape)),
    ],
}


def ranked(folder, form, **options):
    made = {name: form(values) for name, values in ENTRIES.items()}
    texts = {name: rows if isinstance(rows, str) else text_of(rows) for name, rows in made.items()}
    return standings(line_up(written(folder, texts), **options))


def standings(comparison):
    scores = comparison.scores
    [totals], [ranks] = rank(scores, comparison.rules)
    return len(scores.cases), dict(zip(scores.names, zip(ranks, totals, strict=True), strict=True))


def expected(scale=lambda values: values):
    means = (pytest.approx(scale(values).mean()) for values in ENTRIES.values())
    return len(IDS), dict(zip(ENTRIES, enumerate(means, 1), strict=True))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_other_tools_tables_rank_like_the_clean_one(tmp_path, form):
    assert ranked(tmp_path, form) == expected()


def test_a_protocol_finds_its_metrics_under_other_names(tmp_path):
    found = ranked(tmp_path, brats, protocol=load_protocol("brats2020"))
    assert found == (7, {"good": (1, 1), "poor": (2, 2)})


def test_a_distance_ranks_lowest_first_whether_it_comes_first_or_is_asked_for(tmp_path):
    header = [f"{metric}_{region}" for metric in ("hd95", "dice") for region in REGIONS]
    assert ranked(tmp_path, with_distances(header, first=True)) == expected(millimetres)
    assert ranked(tmp_path, brats, metric="HD95") == expected(millimetres)
    assert ranked(tmp_path, lambda v: plain(millimetres(v)), metric="hd95") == expected(millimetres)


def test_dice_in_percent_needs_no_name(tmp_path):
    assert ranked(tmp_path, lambda v: plain(100 * v)) == expected(lambda values: 100 * values)


def test_file_names_and_ids_are_the_same_cases(tmp_path):
    def form(values):
        return plain(values, ids=[case + ".nii.gz" * (values is GOOD) for case in IDS])

    assert ranked(tmp_path, form) == expected()


@pytest.mark.parametrize("heading", ["alg_name", "Algorithm"])
def test_one_long_table_holds_all_entries(tmp_path, heading):
    rows = [
        [REGIONS[j], name, values[i, j], i + 1]
        for name, values in ENTRIES.items()
        for i, j in np.ndindex(values.shape)
    ]
    numbered = [[number, *row] for number, row in enumerate(rows, 1)]
    text = text_of([["", "task", heading, "value", "case"], *numbered])
    assert standings(line_up(written(tmp_path, {"all": text}))) == expected()
    with pytest.raises(Refused, match="line 44: this value of 1 is also on line 2"):
        line_up(written(tmp_path, {"all": text + text_of(numbered[:1])}))


@pytest.mark.parametrize(
    ("form", "asks"),
    [
        (lambda v: plain(millimetres(v)), "--metric hd95"),
        (lambda v: [REGIONS, *v], "must name the cases"),
        (
            with_distances([f"{m} {r}" for m in ("Güte", "Abstand") for r in REGIONS]),
            "not one metric",
        ),
        (with_distances([*REGIONS, *(f"hd95_{r}" for r in REGIONS)]), "which to rank by"),
        (lambda v: plain(v if v is GOOD else 100 * v), "without percent"),
        (lambda v: plain(v * [1, 1, np.inf], [f"dice/{r}" for r in REGIONS]), "infinite dice"),
        (
            lambda v: [*with_statistics(["Mean"])(v), ["Trimmed", 0.31, 0.42, 0.53]],
            "'Trimmed' a case",
        ),
        (lambda v: [*plain(v), ["MAD", 0.05, 0.06, 0.07]], "'MAD' a case"),
        (lambda v: [*plain(v), ["Snitt A", *v[:3].mean(0)], ["Snitt B", *v[3:].mean(0)]], "a case"),
        (lambda v: plain(1 - v[:, :1], ["VOE"]), "higher 'VOE'"),
        (lambda v: plain(1 - v[:, :1], ["val_loss"]), "higher 'val_loss'"),
        (with_column("Abstand (mm)", lambda v: 1 - v[:, 0], 4), "which to rank by"),
        (with_column("time_s", lambda v: 1 - v[:, 0], 4), "which to rank by"),
        (lambda v: with_column("Nummer", range(60, 67), 1)(100 * v), "'Nummer' a score"),
        (lambda v: [["metric", *IDS], ["dice", *v[:, 0]], ["assd", *v[:, 1]]], "row for each case"),
        (lambda v: [["organ", *IDS], *zip(REGIONS, *v, strict=True)], "row for each case"),
        (lambda v: plain(v * [1, 1, 100], [f"Dice_{r}" for r in REGIONS]), "without percent"),
        (lambda v: plain(np.where(np.eye(7, 3), -1, v), [f"Dice_{r}" for r in REGIONS]), "-1"),
        (with_column("spleen", [0.5, 0.5, "O.5", 0.5, 0.5, 0.5, 0.5], 4), "'O.5'"),
    ],
)
def test_what_could_be_misread_is_asked(tmp_path, form, asks):
    with pytest.raises(Refused, match=asks):
        ranked(tmp_path, form)


def test_real_cases_are_not_taken_for_statistics():
    generator = np.random.default_rng(1)
    for _ in range(150):
        count, regions, decimals = generator.integers([3, 1, 2], [12, 5, 6])
        values = generator.beta(5, 2, (count, regions)).round(decimals)
        values[generator.random(count) < 0.2] = 0
        values[generator.random(values.shape) < 0.2] = 1
        rows = dict(zip("abcdefghijkl", values.tolist(), strict=False))
        assert find_summaries(rows) == ([], []), values


def test_a_last_case_with_an_odd_name_stays(tmp_path):
    assert ranked(tmp_path, lambda v: plain(v, ids=[*IDS[:-1], "phantom"])) == expected()
    notes = line_up({"good": tmp_path / "good.csv"}).notes
    assert "'phantom', was taken as a case" in notes[0]
    assert "ET, TC, WT name no metric" in notes[1]
