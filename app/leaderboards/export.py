"""Every result of a challenge, for its organizers: all versions and cases, at full precision."""

import codecs
import json
from collections.abc import Iterator
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session, joinedload, selectinload

from app.challenges import audit
from app.challenges.models import Challenge, Part
from app.core.database import session
from app.leaderboards.agreement import indices_of
from app.leaderboards.board import board_for
from app.submissions.case_values import read_arrays, values_of
from app.submissions.models import Score, Submission
from app.teams.access import Access
from segboard.io.csv_text import write_csv
from segboard.metrics.values import jsonable
from segboard.protocols import Protocol
from segboard.scoring.clinical import UNITS

Format = Literal["csv", "json"]
Record = dict[str, Any]
Places = dict[tuple[int, Part, int | None], Record]
"""The `PLACE_COLUMNS` of each entry, by version, part and submission."""

SUBMISSIONS_PER_BATCH = 20
CASES_PER_BATCH = 5000
SCORED_VERSIONS = ("rescoring", "live", "retired")
SUBMISSION_COLUMNS = (
    *("submission", "phase", "team", "method", "description", "is_baseline", "by_organizer"),
    *("is_final", "unranked_reason", "disqualified_reason", "created_at", "sha256"),
)
SCORE_COLUMNS = ("version", "version_status", "scoring_version", "status", "kind")
PLACE_COLUMNS = ("is_entry", "rank", "ranking_score")
NO_PLACE = {"is_entry": False, "rank": None, "ranking_score": None}
# A summary's row has the first four, and a case's row has its patient's last two.
INDEX_COLUMNS = ("correlation", "bias", "lower_limit", "upper_limit", "reference", "prediction")


def export_results(db: Session, access: Access, form: Format, cases: bool) -> Iterator[bytes]:
    challenge = access.challenge
    audit.record(db, challenge, access.user, "results.exported", format=form)
    records = _records(challenge.id, cases, _batch_size(challenge), _places(db, access))
    return (
        _json(records)
        if form == "json"
        else _csv(records, *_columns(db, challenge), _clinical_protocols(challenge))
    )


def _places(db: Session, access: Access) -> Places:
    """Read at once, so that the ranks fit each other however long the download takes."""
    return {
        (version.id, part, row.submission): dict(
            zip(PLACE_COLUMNS, (True, row.rank, row.score), strict=True)
        )
        for phase in access.challenge.phases
        for version in phase.versions
        if version.live_at
        for part in version.parts
        for row in board_for(db, access, phase, part, version.number).rows
    }


def _batch_size(challenge: Challenge) -> int:
    """A submission brings every case of every version of its phase."""
    counts = [sum(version.case_count for version in phase.versions) for phase in challenge.phases]
    return min(SUBMISSIONS_PER_BATCH, 1 + CASES_PER_BATCH // max([1, *counts]))


def _records(challenge_id: int, cases: bool, batch_size: int, places: Places) -> Iterator[Record]:
    """A few submissions at a time, so that neither memory nor a connection is held for long."""
    scores = selectinload(Submission.scores).undefer(Score.problems)
    batch = (
        select(Submission)
        .where(Submission.phase.has(challenge_id=challenge_id))
        .options(joinedload(Submission.team), scores)
        .order_by(Submission.id)
        .limit(batch_size)
    )
    last = 0
    while True:
        with session() as db:
            submissions = db.scalars(batch.where(Submission.id > last)).all()
            records = [_record(db, submission, cases, places) for submission in submissions]
        if not records:
            return
        yield from records
        last = records[-1]["submission"]


def _record(db: Session, submission: Submission, cases: bool, places: Places) -> Record:
    return {
        "submission": submission.id,
        "phase": submission.phase.slug,
        "team": submission.team.name if submission.team else None,
        "method": submission.method,
        "description": submission.description,
        "answers": submission.answers,
        "is_baseline": submission.is_baseline,
        "by_organizer": submission.by_organizer,
        "is_final": submission.is_final,
        "unranked_reason": submission.unranked_reason,
        "disqualified_reason": submission.disqualified_reason,
        "created_at": submission.created_at.isoformat(),
        "sha256": submission.sha256,
        "scores": [
            _score(db, score, cases, places)
            for score in submission.scores
            if score.version.status != "refused"
        ],
    }


def _score(db: Session, score: Score, cases: bool, places: Places) -> Record:
    version = score.version
    parts: Record = {}
    for part in score.scored_parts:
        place = places.get((version.id, part, score.submission_id), NO_PLACE)
        parts[part] = place | {"summary": score.summary(part)}
        arrays = read_arrays(db, score.id, part) if cases or version.protocol.clinical else {}
        if version.protocol.clinical:
            parts[part]["clinical"] = indices_of(version, part, arrays)
        if cases:
            names = version.cases(part)
            parts[part]["cases"] = {name: values_of(arrays, at) for at, name in enumerate(names)}
    return {
        "version": version.number,
        "version_status": version.status,
        "scoring_version": version.scoring_version,
        "status": score.status,
        "failure": score.failure,
        "kind": score.kind,
        "problems": score.problems,
        "parts": parts,
    }


def _json(records: Iterator[Record]) -> Iterator[bytes]:
    yield b'{"submissions": ['
    for index, record in enumerate(records):
        yield (b",\n" if index else b"\n") + json.dumps(jsonable(record)).encode()
    yield b"\n]}\n"


def _columns(db: Session, challenge: Challenge) -> tuple[list[str], list[tuple[str, str]]]:
    """Every question that was answered, and every metric and region that was scored."""
    answers = select(Submission.answers).where(Submission.phase.has(challenge_id=challenge.id))
    questions = [
        question for given in db.scalars(answers.order_by(Submission.id)) for question in given
    ]
    values = [
        (metric, region)
        for phase in challenge.phases
        for version in phase.versions
        if version.status in SCORED_VERSIONS
        for metric in version.protocol.metrics
        for region in (*version.protocol.regions_of(metric), "mean")
    ]
    return list(dict.fromkeys(questions)), list(dict.fromkeys(values))


def _clinical_protocols(challenge: Challenge) -> dict[tuple[str, int], Protocol]:
    """The protocols that have clinical indices, by phase and version."""
    return {
        (phase.slug, version.number): version.protocol
        for phase in challenge.phases
        for version in phase.versions
        if version.status in SCORED_VERSIONS and version.protocol.clinical
    }


def _index_cells(indices: Record, patient: str | None) -> Iterator[float | None]:
    """The `INDEX_COLUMNS` of each index, for a patient or else for the summary."""
    for index in indices.values():
        if patient is None:
            limits = index["limits_of_agreement"] or (None, None)
            yield from (index["correlation"], index["bias"], *limits, None, None)
        else:
            yield from (None, None, None, None, *index["patients"].get(patient, (None, None)))


def _csv(
    records: Iterator[Record],
    questions: list[str],
    values: list[tuple[str, str]],
    protocols: dict[tuple[str, int], Protocol],
) -> Iterator[bytes]:
    """One row for each case, after a row without a case that holds the part's summary."""

    def line(cells: list[Any]) -> bytes:
        return write_csv([cells]).removeprefix(codecs.BOM_UTF8)

    names = [f"{metric}/{region}" for metric, region in values]
    asked = [f"answer/{question}" for question in questions]
    clinical = [
        f"clinical/{index}/{name}" for index in UNITS for name in INDEX_COLUMNS if protocols
    ]
    # Excel needs the mark to read accents, and only the file's start can have it.
    yield codecs.BOM_UTF8
    yield line(
        [
            *SUBMISSION_COLUMNS,
            *asked,
            *SCORE_COLUMNS,
            "part",
            "case",
            *names,
            *PLACE_COLUMNS,
            *clinical,
        ]
    )
    for record in records:
        about = [record[column] for column in SUBMISSION_COLUMNS]
        about += [record["answers"].get(question) for question in questions]
        written = []
        for score in record["scores"]:
            # Every row repeats these cells, and making text safe costs more than all the numbers.
            start = line([*about, *(score[column] for column in SCORE_COLUMNS), None])
            start = start.removesuffix(b"\r\n")
            protocol = protocols.get((record["phase"], score["version"]))
            for part, result in (score["parts"] or {None: {"summary": {}}}).items():
                place = [result.get(column) for column in PLACE_COLUMNS]
                for case, found in ({None: result["summary"]} | result.get("cases", {})).items():
                    numbers = [found.get(metric, {}).get(region) for metric, region in values]
                    indices: list[float | None] = [None] * len(clinical)
                    if protocol and part:
                        indices = [
                            *_index_cells(result["clinical"], case and protocol.patient_of(case))
                        ]
                    written.append(start + line([part, case, *numbers, *place, *indices]))
        yield b"".join(written)
