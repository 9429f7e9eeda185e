"""A score's per-case numbers, stored as one array for each metric and region."""

import math
from collections.abc import Collection, Mapping, Sequence
from threading import Lock

import numpy as np
from cachetools import LRUCache
from sqlalchemy import LargeBinary, delete, func, insert, select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.core.orm import padded
from app.submissions.models import CaseValues, Score
from segboard.metrics.values import Column, Measures, Values
from segboard.scoring.results import CaseScore, summary_of
from segboard.stats.scores import Floats

STORED = np.dtype("<f8")
# In a metric's place, for the volumes behind clinical indices. No metric can have this name.
VOLUMES = "(volumes)"
KEPT_BYTES = 2**27

Arrays = dict[Column, Floats]


def store_part(db: Session, score: Score, part: Part, cases: Mapping[str, CaseScore]) -> None:
    """Keep the summary and the arrays of one part, whose cases are among `cases`."""
    names, protocol = score.version.cases(part), score.version.protocol
    measures = [cases[name].measures for name in names]
    summary = summary_of(protocol, measures)
    has_misses = any(case.misses for case in measures)
    ranked = summary_of(protocol, measures, ranked=True) if has_misses else None
    if part == "public":
        score.public_summary, score.public_ranked = summary, ranked
    else:
        score.private_summary, score.private_ranked = summary, ranked
    arrays: Arrays = {}
    for index, name in enumerate(names):
        cells = cases[name].measures.flat()
        for region, (reference, prediction) in cases[name].volumes.items():
            cells[VOLUMES, f"{region}/reference"] = reference
            cells[VOLUMES, f"{region}/prediction"] = prediction
        for column, value in cells.items():
            if column not in arrays:
                arrays[column] = np.full(len(names), np.nan)
            arrays[column][index] = value
    store_arrays(db, score.id, part, arrays)


def store_arrays(db: Session, score_id: int, part: Part, arrays: Arrays) -> None:
    key = {"score_id": score_id, "part": part}
    db.execute(delete(CaseValues).filter_by(**key))
    rows = [
        key | {"metric": metric, "region": region, "data": array.astype(STORED).tobytes()}
        for (metric, region), array in arrays.items()
    ]
    db.execute(insert(CaseValues), rows)


def read_arrays(
    db: Session,
    score_id: int,
    part: Part,
    case: int | None = None,
    metrics: Collection[str] | None = None,
    regions: Collection[str] | None = None,
) -> Arrays:
    """By default every column of a score, for all of the part's cases. `case` is a position."""
    data = CaseValues.data.expression
    if case is not None:
        data = func.substr(data, case * STORED.itemsize + 1, STORED.itemsize, type_=LargeBinary)
    stored = select(CaseValues.metric, CaseValues.region, data)
    for column, wanted in ((CaseValues.metric, metrics), (CaseValues.region, regions)):
        if wanted is not None:
            stored = stored.where(column.in_(wanted))
    found = db.execute(stored.filter_by(score_id=score_id, part=part).order_by(CaseValues.id))
    return {(metric, region): np.frombuffer(data, STORED) for metric, region, data in found}


def values_of(arrays: Arrays, index: int) -> Values:
    """One case's values, without the sums and misses, which describe the masks."""
    values: Values = {}
    for (metric, region), array in arrays.items():
        if "/" not in region:
            value = array.item(index)
            values.setdefault(metric, {})[region] = None if math.isnan(value) else value
    return values


def count_undefined(arrays: Arrays, metrics: Collection[str]) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {}
    for (metric, region), array in arrays.items():
        if metric in metrics and "/" not in region and (count := int(np.isnan(array).sum())):
            counts.setdefault(metric, {})[region] = count
    return counts


def volumes_of(arrays: Arrays, index: int) -> dict[str, tuple[float, float]]:
    """One case's `CaseScore.volumes`."""
    cells = {column: array.item(index) for column, array in arrays.items() if column[0] == VOLUMES}
    sides = Measures.of_flat(cells).sums.get(VOLUMES, {})
    return {region: (own["reference"], own["prediction"]) for region, own in sides.items()}


# A ranking by cases reads all entries after each new score, and a stored array never changes.
_recent: LRUCache[object, Arrays] = LRUCache(
    KEPT_BYTES, lambda arrays: min(KEPT_BYTES, sum(array.nbytes for array in arrays.values()))
)
_recent_lock = Lock()


def read_columns(
    db: Session, version: Version, part: Part, submissions: Sequence[int], metrics: Collection[str]
) -> Arrays:
    """These metrics' columns, each as (submissions, cases)."""
    keys = {number: (version.folder, part, number, *metrics) for number in submissions}
    with _recent_lock:
        found = {number: _recent[key] for number, key in keys.items() if key in _recent}
    if unread := keys.keys() - found.keys():
        stored = (
            select(Score.submission_id, CaseValues.metric, CaseValues.region, CaseValues.data)
            .join_from(Score, CaseValues)
            .where(Score.version_id == version.id, Score.submission_id.in_(padded(unread)))
            .where(CaseValues.part == part, CaseValues.metric.in_(metrics))
        )
        for number, metric, region, data in db.execute(stored.order_by(CaseValues.id)):
            found.setdefault(number, {})[metric, region] = np.frombuffer(data, STORED)
        with _recent_lock:
            _recent.update({keys[number]: found[number] for number in unread})
    # Only a score that has a miss has the column for it.
    blank = np.full(version.public_count if part == "public" else version.private_count, np.nan)
    columns = dict.fromkeys(column for number in submissions for column in found[number])
    return {
        column: np.array([found[number].get(column, blank) for number in submissions])
        for column in columns
    }
