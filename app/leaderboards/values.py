"""Entries' stored values as the arrays that the statistics take, at full precision."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.core.orm import padded
from app.core.settings import cached
from app.leaderboards.case_tables import case_table_of
from app.leaderboards.entries import Entry
from app.leaderboards.memo import Memo
from app.submissions.models import Score
from segboard.stats.ranking import Rules
from segboard.stats.scores import MEAN, Column, Floats, Scores

MAX_KEPT = 2000


def summary_scores(version: Version, entries: Sequence[Entry]) -> Scores:
    """Each entry's summary as if it were its one case, which is enough to rank by means."""
    columns = _columns(version)
    summaries = _array([entry.summary or {} for entry in entries], columns)
    values = dict(zip(columns, summaries[:, :, None], strict=True))
    return Scores([entry.name for entry in entries], ["summary"], ["summary"], values)


def case_scores(db: Session, version: Version, part: Part, score_ids: Mapping[str, int]) -> Scores:
    """Of each name's score. A score never changes, so this process reads each one only once."""
    cases, columns = version.cases(part), _columns(version)
    known: dict[int, Floats] = _arrays().get((version.id, part), dict)
    arrays = known.copy()
    if unread := set(score_ids.values()) - set(arrays):
        stored = select(Score.id, Score.cases).where(Score.id.in_(padded(unread)))
        for score_id, results in db.execute(stored.execution_options(yield_per=10)):
            array = _array([results[case]["values"] for case in cases], columns)
            known[score_id] = arrays[score_id] = array
    # Superseded entries would pile up over a challenge's months.
    if len(known) > max(2 * len(score_ids), MAX_KEPT):
        known.clear()
    patients = case_table_of(db, version.phase).patients_of(cases, version.protocol.patient_of)
    values = np.stack([arrays[score_id] for score_id in score_ids.values()], axis=1)
    return Scores(list(score_ids), cases, patients, dict(zip(columns, values, strict=True)))


@cached
def _arrays() -> Memo:
    return Memo(size=16)


def _columns(version: Version) -> list[Column]:
    protocol = version.protocol
    return [
        (metric, region)
        for metric in Rules.of(protocol).metrics_used
        for region in (MEAN, *protocol.regions_of(metric))
    ]


def _array(cases: Sequence[Mapping[str, Any]], columns: list[Column]) -> Floats:
    """(columns, cases), with NaN for None."""
    return np.array([[case[metric][region] for case in cases] for metric, region in columns], float)
