"""Label masks, kept from their check until they are scored, so that each file is decoded once."""

import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from isal import isal_zlib
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from app.submissions.models import DecodedMask
from segboard.io.decoding import Decoded
from segboard.masks.grid import triple
from segboard.masks.runs import Runs

# More is noise, which is decoded again and so takes no room in the database.
MAX_RUNS = 2**20
CASES_PER_QUERY = 32


def pack(decoded: Decoded) -> bytes | None:
    """None unless the mask and its notes are all that scoring needs.

    Probabilities are summed over the reference's regions, so they have to be read again.
    """
    mask = decoded.mask
    if decoded != Decoded(mask, "labels", decoded.notes) or len(mask.starts) > MAX_RUNS:
        return None
    header = json.dumps([mask.shape, decoded.notes]).encode() + b"\n"
    runs = mask.lengths.astype("<i4").tobytes() + mask.classes.astype("<u2").tobytes()
    return isal_zlib.compress(header + runs, 1)


def unpack(data: bytes) -> Decoded:
    header, _, runs = isal_zlib.decompress(data).partition(b"\n")
    shape, notes = json.loads(header)
    lengths = np.frombuffer(runs, "<i4", len(runs) // 6)
    classes = np.frombuffer(runs, "<u2", offset=lengths.nbytes).astype(np.uint16)
    starts = np.cumsum(lengths, dtype=np.int32) - lengths
    return Decoded(Runs(triple(shape), starts, classes), "labels", notes)


def keep_masks(db: Session, score_id: int, masks: Mapping[str, bytes]) -> None:
    """A job that has lost its lease finds that out only later, and may find them there."""
    db.execute(
        delete(DecodedMask).filter_by(score_id=score_id).where(DecodedMask.case_id.in_(masks))
    )
    rows = [{"score_id": score_id, "case_id": case, "data": data} for case, data in masks.items()]
    db.execute(insert(DecodedMask), rows)


def with_kept_masks(
    db: Session, score_id: int, cases: Sequence[str]
) -> Iterator[tuple[str, bytes | None]]:
    of_score = select(DecodedMask.case_id, DecodedMask.data).filter_by(score_id=score_id)
    for first in range(0, len(cases), CASES_PER_QUERY):
        some = cases[first : first + CASES_PER_QUERY]
        kept = dict(db.execute(of_score.where(DecodedMask.case_id.in_(some))).all())
        yield from ((case, kept.get(case)) for case in some)
