"""A leaderboard made of files, for `segboard compare`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from segboard.metrics.values import MEAN, Values, by_region, jsonable
from segboard.problems import Refused
from segboard.protocols import Protocol
from segboard.protocols.metric_spec import MetricSpec
from segboard.stats.analysis import Pair
from segboard.stats.case_table import CaseTable, read_case_table
from segboard.stats.entry_tables import EntryTable
from segboard.stats.findings import Findings, find
from segboard.stats.gaps import Missing
from segboard.stats.latex import latex_tables
from segboard.stats.region_tables import RegionTable, region_table
from segboard.stats.rows import Layout, Row
from segboard.stats.score_tables import Comparison, Entry, line_up, ranked_by, read_entries
from segboard.stats.scores import Floats, defined
from segboard.stats.summaries import summary

DECIMALS = 4


@dataclass(frozen=True)
class Compared:
    """What `compare` found.

    `rows` is the ranking, in which each has `rank`, `team`, `score`, `score_ci` and `rank_ci`.
    `pairs` are the paired tests, each with `a`, `b`, `p`, `p_holm` and `winner`. `regions` has, for
    each metric, every entry's `means` by region and its `p_holm` against the leader.

    >>> compared = segboard.compare(["predictions", "better"], reference="references")
    >>> compared.pairs[0].a, compared.pairs[0].p, compared.regions["hd95"].means["better"]
    ('better', 0.25, {'1': 1.0})
    >>> compared.to_rows()[0]["entry"], compared.to_latex().count("toprule")
    ('better', 3)
    """

    layout: Layout
    rows: list[Row]
    findings: Findings
    facts: dict[str, object]
    notes: list[str]
    find_regions: Callable[[], dict[str, RegionTable]] = field(repr=False, compare=False)
    scoring_notes: list[str] = field(default_factory=list)  # of entries that were given as masks

    @property
    def pairs(self) -> list[Pair]:
        return self.findings.analysis.pairs

    @cached_property
    def regions(self) -> dict[str, RegionTable]:
        return self.find_regions()

    def to_dict(self) -> dict[str, Any]:
        """Return what `segboard compare --json` prints."""
        regions = {metric: table.model_dump() for metric, table in self.regions.items()}
        extras = {"regions": regions, "notes": [*self.notes, *self.scoring_notes]}
        return dict(jsonable(self.findings.analysis.model_dump() | extras))

    def to_rows(self) -> list[dict[str, Any]]:
        """Return each entry's means in each region, for `pandas.DataFrame(compared.to_rows())`."""
        return [
            {"entry": row.team, "rank": row.rank, **own}
            for row in self.rows
            for own in by_region(
                {metric: table.means[row.team] for metric, table in self.regions.items()},
                with_means=True,
            )
        ]

    def to_latex(self) -> str:
        """Return a table of `regions` for each metric, for LaTeX with the package booktabs."""
        return latex_tables(self.regions.values())

    def report(self) -> bytes:
        """Return tables, figures and methods as one HTML file."""
        from segboard.stats.report import render_report  # the templates take long to import

        title = "Comparison of segmentation results"
        return render_report(
            title, self.layout, self.rows, self.findings, self._labels, self.facts, self.notes
        )

    def figures(self) -> dict[str, bytes]:
        """Return each chart as an SVG file that stands alone, by file name."""
        from segboard.stats.report.figures import figure_files

        return figure_files(self.layout, self.findings, self._labels)

    @property
    def _labels(self) -> dict[str, str]:
        return {row.team: row.team for row in self.rows}


def compare_files(
    paths: Mapping[str, Entry],
    protocol: Protocol | None,
    missing: Missing,
    case_table: Path | None,
    metric: str | None = None,
) -> Compared:
    entries = read_entries(paths, protocol)
    comparison = line_up(entries, protocol, missing, metric)
    scores, rules, table = comparison.scores, comparison.rules, CaseTable()
    notes = list(comparison.notes)
    if case_table:
        patient_of = protocol.patient_of if protocol else str
        table = read_case_table(case_table.read_bytes(), str(case_table), scores.cases, patient_of)
        scores = replace(
            scores,
            patients=table.patients_of(scores.cases, patient_of),
            subgroups=table.subgroups_of(scores.cases, rules.subgroups),
        )
    elif rules.subgroups:
        notes.append(
            f"The protocol ranks within subgroups of {' and '.join(rules.subgroups)}. Without "
            "--case-table, all cases were taken as one subgroup."
        )
    findings = find(scores, rules, table)
    layout = _layout(comparison)
    summaries = {
        metric: {region: summary(scores, rules, (metric, region))[0] for region in (*own, MEAN)}
        for metric, own in layout.regions.items()
    }
    rows = [
        Row(
            **vars(standing),
            team=standing.name,
            summary=_row_of(summaries, scores.names.index(standing.name)),
            unranked=None if standing.rank else "no score",
        )
        for standing in findings.analysis.ranking
    ]
    facts: dict[str, object] = {"Protocol": protocol.title or protocol.name} if protocol else {}
    regions = partial(
        _region_tables, entries, replace(comparison, scores=scores), findings, missing
    )
    return Compared(layout, rows, findings, facts | {"Entries": len(rows)}, notes, regions)


def _region_tables(
    entries: Mapping[str, EntryTable], ranked: Comparison, findings: Findings, missing: Missing
) -> dict[str, RegionTable]:
    """Of the ranked metrics, and of each other that all entries have on the ranked cases."""
    protocol, sources = ranked.protocol, dict.fromkeys(ranked.rules.signs, ranked)
    patients = dict(zip(ranked.scores.cases, ranked.scores.patients, strict=True))
    for metric in protocol.metrics if protocol else next(iter(entries.values())).metrics:
        if metric and metric not in sources:
            with suppress(Refused):  # it has gaps, or neither end of it is the better
                own = line_up(entries, protocol and ranked_by(protocol, metric), missing, metric)
                if kept := [at for at, case in enumerate(own.scores.cases) if case in patients]:
                    scores = own.scores.only_cases(kept)
                    scores = replace(scores, patients=[patients[case] for case in scores.cases])
                    sources.setdefault(own.rules.first_metric, replace(own, scores=scores))
    return {
        metric: region_table(
            _layout(own).titles[metric], metric, own.scores, own.rules, findings.analysis
        )
        for metric, own in sources.items()
    }


def _layout(comparison: Comparison) -> Layout:
    rules = comparison.rules
    if comparison.protocol:
        return Layout.of(comparison.protocol, DECIMALS, rules, rules.metrics_used)
    name = rules.first_metric
    about = MetricSpec(function=name).about
    return Layout(
        rules,
        regions={name: comparison.scores.regions(name)},
        titles={name: about.heading},
        decimals=DECIMALS,
        lower_is_better=[name] if rules.signs[name] < 0 else [],
        definitions={name: about.definition} if about.definition else {},
    )


def _row_of(summaries: Mapping[str, Mapping[str, Floats]], entry: int) -> Values:
    return {
        metric: {region: defined(values[entry]) for region, values in regions.items()}
        for metric, regions in summaries.items()
    }
