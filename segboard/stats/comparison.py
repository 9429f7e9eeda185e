"""A leaderboard made of files, for `segboard compare`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from segboard.protocols import Protocol
from segboard.stats.case_table import CaseTable, read_case_table
from segboard.stats.findings import Findings, find
from segboard.stats.rows import Layout, Row
from segboard.stats.score_tables import Missing, line_up
from segboard.stats.scores import MEAN, Scores, defined, mean_of_defined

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
    paths: Mapping[str, Path], protocol: Protocol | None, missing: Missing, case_table: Path | None
) -> Compared:
    comparison = line_up(paths, protocol, missing)
    scores, rules, table = comparison.scores, comparison.rules, CaseTable()
    if case_table:
        patient_of = protocol.patient_of if protocol else str
        table = read_case_table(case_table.read_bytes(), str(case_table), scores.cases, patient_of)
        scores = replace(scores, patients=table.patients_of(scores.cases, patient_of))
    findings = find(scores, rules, table)
    layout = Layout(
        rules,
        regions={metric: scores.regions(metric) for metric in rules.metrics_used},
        titles={name: protocol.describe(name) if protocol else name for name in rules.metrics_used},
        decimals=DECIMALS,
        lower_is_better={metric for metric, sign in rules.signs.items() if sign < 0},
    )
    rows = [
        Row(
            **vars(standing),
            team=standing.name,
            summary=_summary(scores, standing.name, layout),
            unranked=None if standing.rank else "no score",
        )
        for standing in findings.analysis.ranking
    ]
    facts: dict[str, object] = {"Protocol": protocol.title or protocol.name} if protocol else {}
    return Compared(layout, rows, findings, facts | {"Entries": len(rows)}, comparison.notes)


def _summary(scores: Scores, name: str, layout: Layout) -> dict[str, dict[str, float | None]]:
    entry = [scores.names.index(name)]
    return {
        metric: {
            region: defined(mean_of_defined(scores.values[metric, region][entry], axis=1)[0])
            for region in (*regions, MEAN)
        }
        for metric, regions in layout.regions.items()
    }
