"""Label masks, kept from their check until they are scored, so that each file is decoded once.

A process that has checked a whole upload is nearly always the one to score it, and holds the masks
in memory. Those of a check in several jobs go to the database. One that is lost is decoded again.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from cachetools import LRUCache
from isal import isal_zlib
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from app.submissions.models import DecodedMask, Score
from segboard.io.decoding import Decoded
from segboard.masks.grid import triple
from segboard.masks.runs import Runs

# More is noise, which is decoded again and so takes no room in the database.
MAX_RUNS = 2**20
MAX_HELD_BYTES = 96 * 2**20
CASES_PER_QUERY = 32

Key = tuple[int, str | None, str, str]

_held = LRUCache[Key, Decoded](MAX_HELD_BYTES, lambda held: 1000 + 6 * len(held.mask.starts))


def _key(score: Score, case: str) -> Key:
    """With the two random names, since a deleted row's id may be used again."""
    return score.id, score.submission.archive_key, score.version.folder, case


def hold(score: Score, case: str, decoded: Decoded) -> None:
    """Keep it in memory, if the mask and its notes are all that scoring needs.

    Probabilities are summed over the reference's regions, so they have to be read again.
    """
    mask = decoded.mask
    if decoded == Decoded(mask, "labels", decoded.notes) and len(mask.starts) <= MAX_RUNS:
        # A crop's runs are a part of longer arrays, which they would keep alive.
        own = Runs(mask.shape, mask.starts.copy(), mask.classes.copy())
        _held[_key(score, case)] = Decoded(own, "labels", decoded.notes)


def are_held(score: Score, cases: Iterable[str]) -> bool:
    return all(_key(score, case) in _held for case in cases)


def release(score: Score, cases: Iterable[str]) -> dict[str, Decoded]:
    """Take those that are in memory out of it."""
    return {case: held for case in cases if (held := _held.pop(_key(score, case), None))}


def pack(decoded: Decoded) -> bytes:
    mask = decoded.mask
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
    db: Session, score: Score, cases: Sequence[str]
) -> Iterator[tuple[str, Decoded | None]]:
    of_score = select(DecodedMask.case_id, DecodedMask.data).filter_by(score_id=score.id)
    for first in range(0, len(cases), CASES_PER_QUERY):
        some = cases[first : first + CASES_PER_QUERY]
        stored = {}
        if not are_held(score, some):
            stored = dict(db.execute(of_score.where(DecodedMask.case_id.in_(some))).all())
        for case in some:
            held = _held.pop(_key(score, case), None)
            yield case, held or (unpack(stored[case]) if case in stored else None)
