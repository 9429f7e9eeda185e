"""Entries' summaries, kept from one revision of a board to the next.

A change touches one entry, and reading and rounding all others again took most of a rebuild. They
are known by their stored text, so a kept one is never out of date. Nothing may change them.
"""

from collections.abc import Hashable
from threading import Lock

from cachetools import LRUCache, cached
from pydantic import TypeAdapter

from app.challenges.models import Version
from app.submissions.feedback import Feedback
from segboard.metrics.values import Values

KEPT_NUMBERS = 10**6
# What a summary takes besides its numbers, counted in numbers.
OVERHEAD = 10

_values: TypeAdapter[Values] = TypeAdapter(Values)
_kept: LRUCache[Hashable, Values] = LRUCache(
    KEPT_NUMBERS, lambda values: min(KEPT_NUMBERS, OVERHEAD + sum(map(len, values.values())))
)
_lock = Lock()


@cached(_kept, lambda stored: stored, _lock)
def exact_summary(stored: str) -> Values:
    return _values.validate_json(stored)


@cached(_kept, lambda stored, version, feedback: (stored, version.folder, feedback), _lock)
def shown_summary(stored: str, version: Version, feedback: Feedback) -> Values:
    return feedback.values(version.protocol, exact_summary(stored))
