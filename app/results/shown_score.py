"""One part of a score, as one reader may see it.

This is where a submission's numbers pass through the feedback policy. They are rounded here, so
no order, quartile or difference that is made of them tells more than they do.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sqlalchemy.orm import Session

from app.challenges.models import Part
from app.core.errors import Invalid
from app.submissions.case_values import count_undefined, read_arrays, values_of
from app.submissions.feedback import Feedback, feedback_for
from app.submissions.models import Score, Submission
from app.teams.access import Access
from segboard.metrics.values import Values
from segboard.protocols import Protocol
from segboard.stats.rules import sign_of
from segboard.stats.scores import Floats, with_misses_filled


@dataclass
class ShownScore:
    db: Session
    score: Score
    part: Part
    feedback: Feedback
    summary: Values
    ranked_summary: Values
    """With each miss at its worst value, as on the leaderboard."""
    has_viewer: bool
    """Whether this reader may open its cases in the viewer, and see pictures of them."""

    @property
    def protocol(self) -> Protocol:
        return self.score.version.protocol

    @cached_property
    def cases(self) -> list[str]:
        return self.score.version.cases(self.part)

    def metric(self, asked: str) -> str:
        """The one asked for, or by default the first that is ranked."""
        if asked and asked not in self.summary:
            raise Invalid(f"Choose one of the metrics {', '.join(self.summary)}.")
        return asked or self.protocol.ranking.metric_names[0]

    def sign(self, metric: str) -> int:
        """1 where higher is better, -1 where lower is, and 0 where neither is."""
        return sign_of(self.protocol, metric) if self.protocol.better(metric) else 0

    def values(self, metric: str, *, as_ranked: bool = False) -> dict[str, Floats]:
        """Each region's values over the cases, and their means. Empty where none may be shown."""
        if not self.feedback.per_case or metric not in self.summary:
            return {}
        if self.protocol.about[metric].sums:
            return {}
        arrays = read_arrays(self.db, self.score.id, self.part, metrics=[metric])
        if as_ranked:
            arrays = with_misses_filled(arrays)
        shown = {region: values for (_, region), values in arrays.items() if "/" not in region}
        return dict(zip(shown, self.feedback.round(np.array([*shown.values()])), strict=True))

    def case(self, name: str) -> Values:
        if not self.feedback.per_case:
            return {}
        arrays = read_arrays(self.db, self.score.id, self.part, self.cases.index(name))
        return self.feedback.values(self.protocol, values_of(arrays, 0))

    def undefined(self, regions: Collection[str]) -> dict[str, dict[str, int]]:
        """In how many cases each metric has no value for these regions."""
        if not self.feedback.per_case:
            return {}
        metrics = [name for name in self.summary if not self.protocol.about[name].sums]
        arrays = read_arrays(self.db, self.score.id, self.part, metrics=metrics, regions=regions)
        return count_undefined(arrays, metrics)


def shown_scores(db: Session, access: Access, submission: Submission) -> dict[Part, ShownScore]:
    """The parts that are scored, and that this reader may see."""
    score = submission.score
    if score is None:
        return {}
    version, shown = score.version, {}
    # The viewer draws only the live version's masks.
    can_draw = version.status == "live" and submission.shows_predictions(access.is_organizer)
    for part in score.scored_parts:
        feedback = feedback_for(submission.phase, access.is_organizer, part, version)
        if feedback.summary and (summary := score.summary(part)):
            plain = feedback.values(version.protocol, summary)
            ranked = feedback.values(version.protocol, score.summary_with_misses(part) or summary)
            has_viewer = can_draw and feedback.masks
            shown[part] = ShownScore(db, score, part, feedback, plain, ranked, has_viewer)
    return shown


def chosen_part(shown: dict[Part, ShownScore], part: Part | None) -> ShownScore | None:
    """As on the leaderboard, by default the private cases once they are revealed."""
    private = shown.get("private")
    if part is None and private and private.score.version.phase.revealed_at:
        return private
    return shown.get(part or "public")


def worst_first(values: Floats, sign: int) -> list[int]:
    """Positions. Undefined values come last, and equal ones keep their order.

    A metric that is best at neither end, such as a signed error, is worst furthest from zero.
    """
    order: list[int] = np.argsort(sign * values if sign else -abs(values), kind="stable").tolist()
    return order
