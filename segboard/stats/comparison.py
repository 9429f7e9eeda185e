"""A leaderboard made of files, for `segboard compare`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from segboard.metrics.values import MEAN, Values
from segboard.protocols import Protocol
from segboard.protocols.metric_spec import MetricSpec
from segboard.stats.case_table import CaseTable, read_case_table
from segboard.stats.findings import Findings, find
from segboard.stats.gaps import Missing
from segboard.stats.rows import Layout, Row
from segboard.stats.score_tables import Comparison, line_up
from segboard.stats.scores import Floats, defined
from segboard.stats.summaries import summary

DECIMALS = 4


@dataclass(frozen=True)
class Compared:
    layout: Layout
    rows: list[Row]
    findings: Findings
    facts: dict[str, object]
    notes: list[str]

    def report(self) -> bytes:
        from segboard.stats.report import render_report  # the templates take long to import

        labels = {row.team: row.team for row in self.rows}
        title = "Comparison of segmentation results"
        return render_report(
            title, self.layout, self.rows, self.findings, labels, self.facts, self.notes
        )


def compare_files(
    paths: Mapping[str, Path],
    protocol: Protocol | None,
    missing: Missing,
    case_table: Path | None,
    metric: str | None = None,
) -> Compared:
    comparison = line_up(paths, protocol, missing, metric)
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
    return Compared(layout, rows, findings, facts | {"Entries": len(rows)}, notes)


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
    )


def _row_of(summaries: Mapping[str, Mapping[str, Floats]], entry: int) -> Values:
    return {
        metric: {region: defined(values[entry]) for region, values in regions.items()}
        for metric, regions in summaries.items()
    }
