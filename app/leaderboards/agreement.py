"""How an entry's clinical indices agree with the reference's, for Bland–Altman plots."""

from typing import Any

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.core.errors import Forbidden, NotFound
from app.leaderboards.board import Board
from app.submissions.case_values import Arrays, read_arrays, volumes_of
from app.submissions.models import Score
from segboard.scoring.clinical import clinical_indices


class PatientIndex(BaseModel):
    patient: str
    mean: float
    difference: float


class Agreement(BaseModel):
    name: str
    title: str
    unit: str
    bias: float | None
    limits_of_agreement: tuple[float, float] | None
    correlation: float | None
    patients: list[PatientIndex]


def indices_of(version: Version, part: Part, arrays: Arrays) -> dict[str, dict[str, Any]]:
    """One score's `clinical_indices`, which describe the masks."""
    volumes = {case: volumes_of(arrays, at) for at, case in enumerate(version.cases(part))}
    return clinical_indices(version.protocol, volumes)


def agreement_of(db: Session, board: Board, submission: int) -> list[Agreement]:
    board.require_layout()
    if not board.feedback.masks:
        raise Forbidden("These plots show the reference's volumes, which are not public.", "hidden")
    version = db.get_one(Version, board.version_id)
    if version.protocol.clinical is None:
        raise NotFound("This phase's protocol has no clinical indices.")
    scored = select(Score.id).filter_by(submission_id=board.row(submission).submission)
    arrays = read_arrays(db, db.scalars(scored.filter_by(version=version)).one(), board.part)
    found = []
    for name, index in indices_of(version, board.part, arrays).items():
        patients = [
            {
                "patient": patient,
                "mean": (reference + predicted) / 2,
                "difference": predicted - reference,
            }
            for patient, (reference, predicted) in index["patients"].items()
            if reference is not None and predicted is not None
        ]
        figures = board.feedback.round(index | {"patients": patients})
        found.append(Agreement(name=name, title=_title(name), **figures))
    return found


def _title(name: str) -> str:
    first, *others = name.split("_")
    words = first.upper() if first in ("lv", "rv") else first.capitalize(), *others
    return " ".join(words).replace("end ", "end-")
