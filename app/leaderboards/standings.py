"""Each entry's score and rank, at full precision."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.leaderboards.entries import Entry, score_ids
from app.leaderboards.values import case_scores, summary_scores
from segboard.stats.ranking import Rules, rank
from segboard.stats.scores import defined, whole


def is_ranked_by_worker(version: Version) -> bool:
    """Testing every pair of entries is too much for a page request."""
    return version.protocol.ranking.scheme == "significance"


def standings_of(
    db: Session, version: Version, part: Part, ranked: Sequence[Entry]
) -> dict[str, dict[str, Any]]:
    if not ranked:
        return {}
    rules = Rules.of(version.protocol)
    if rules.needs_cases:
        scores = case_scores(db, version, part, score_ids(ranked))
    else:
        scores = summary_scores(version, ranked)
    [totals], [ranks] = rank(scores, rules)
    return {
        name: {"score": defined(total), "rank": whole(place)}
        for name, total, place in zip(scores.names, totals, ranks, strict=True)
    }
