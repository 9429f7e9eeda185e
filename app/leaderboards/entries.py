"""A leaderboard's entries and their ranks, which are shown only through `Board`."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Text, cast, select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.leaderboards.case_tables import case_table_of
from app.leaderboards.models import StoredCaseTable
from app.leaderboards.summaries import exact_summary
from app.submissions.case_values import read_columns
from app.submissions.feedback import Feedback
from app.submissions.models import RANKED_SUMMARY, Score, Standing, Submission, unranked_reason
from app.teams.models import Team
from segboard.metrics.values import MEAN, Column
from segboard.problems import Refused
from segboard.stats.coarsening import coarsen
from segboard.stats.ranking import rank, rank_summaries
from segboard.stats.rows import Row
from segboard.stats.rules import Rules
from segboard.stats.scores import Scores, defined, whole, with_misses_filled


class Entry(Row):
    """A row at full precision."""

    stored: str | None
    """Its summary as the database has it."""


def entries_of(db: Session, version: Version, part: Part) -> list[Entry]:
    """Oldest first, and without ranks."""
    summary = cast(RANKED_SUMMARY[part], Text)
    standing = (
        select(
            *(Team.name, Score.status, Score.kind, summary.label("summary"), Submission.id),
            *(Submission.team_id, Submission.method, Submission.created_at, Submission.uses_quota),
            *(Submission.paper_key, Submission.withdrawn_at, Submission.disqualified_reason),
        )
        .join_from(Standing, Score)
        .join(Score.submission)
        .outerjoin(Submission.team)
        .where(Standing.version_id == version.id, Standing.part == part, Standing.is_entry)
    )
    rules, asks_paper = Rules.of(version.protocol), version.phase.asks_paper
    obstacle = _obstacle(db, version, rules)
    found = db.execute(standing.order_by(Submission.id))
    columns = rules.ranked_columns
    return [_entry(entry, columns, asks_paper, obstacle) for entry in found]


def _obstacle(db: Session, version: Version, rules: Rules) -> str | None:
    """Why no entry can be ranked. Their scores still show."""
    protocol = version.protocol
    needs_plugins = rules.subgroups and rules.whole_set
    if not protocol.can_rank or (needs_plugins and protocol.plugin_problems):
        return "a plug-in metric is missing"
    try:
        if rules.subgroups:
            case_table_of(db, version.phase).subgroups_of([], rules.subgroups)
    except Refused:
        return "the case table lacks the subgroups"
    return None


def _entry(found: Any, ranked: list[Column], asks_paper: bool, obstacle: str | None) -> Entry:
    unranked = unranked_reason(found, asks_paper) or obstacle
    summary = exact_summary(found.summary) if found.summary else None
    if unranked == "disqualified":
        summary = None
    elif found.status != "scored":
        unranked, summary = "could not be rescored", None
    elif summary is None:
        unranked = "not scored on these cases"
    elif found.team_id is None:
        unranked = "outside the prizes"
    elif undefined := [name for name, at in ranked if summary[name][at] is None]:
        unranked = f"{undefined[0]} is undefined"
    entry = Entry(
        submission=found.id,
        team=found.name or "baseline",
        method=found.method,
        submitted_at=found.created_at,
        kind=found.kind,
        summary=None,
        stored=found.summary if summary else None,
        baseline=found.team_id is None,
        unranked=unranked,
    )
    entry.summary = summary  # validation would copy each number
    return entry


def inputs_of(db: Session, version: Version, feedback: Feedback, ranked: Sequence[Row]) -> str:
    """A hash of all that the ranks and the analysis of these entries follow from."""
    table = db.scalar(select(StoredCaseTable.table).filter_by(phase_id=version.phase_id))
    rounding = (feedback.decimals, feedback.per_case) if feedback.rounds_ranks else None
    inputs = [row.submission for row in ranked], table, rounding
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def rank_entries(
    db: Session, version: Version, part: Part, feedback: Feedback, ranked: Sequence[Row]
) -> dict[str, dict[str, Any]]:
    """Each one's score and rank, by its submission's id, which is its name in all statistics."""
    rules = feedback.rules(version.protocol)
    if rules.needs_cases:
        [totals], [ranks] = rank(case_scores(db, version, part, feedback, ranked), rules)
    else:
        [totals], [ranks] = rank_summaries([row.summary or {} for row in ranked], rules)
    return {
        str(row.submission): {"score": defined(total), "rank": whole(place)}
        for row, total, place in zip(ranked, totals, ranks, strict=True)
    }


def case_scores(
    db: Session,
    version: Version,
    part: Part,
    feedback: Feedback,
    entries: Sequence[Row],
    only: Column | None = None,
) -> Scores:
    """What the statistics may know of these entries, for readers with this feedback.

    `only` leaves out the columns that the statistics of that one do not need.
    """
    cases, table = version.cases(part), case_table_of(db, version.phase)
    rules = feedback.rules(version.protocol)
    ids = [row.submission for row in entries if row.submission]
    metrics = [only[0]] if only else rules.metrics_used
    values = with_misses_filled(read_columns(db, version, part, ids, metrics))
    if only and only[0] not in rules.whole_set and (only[1] != MEAN or rules.mean_of == "cases"):
        values = {column: values[column] for column in (only, (only[0], MEAN))}
    scores = Scores(
        list(map(str, ids)),
        cases,
        table.patients_of(cases, version.protocol.patient_of),
        values,
        table.subgroups_of(cases, rules.subgroups),
    )
    return coarsen(scores, rules, feedback.per_case) if feedback.rounds_ranks else scores
