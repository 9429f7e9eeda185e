"""Each entry's mean in each region, tested against the leader's: the table of a paper."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from segboard.metrics.values import MEAN, WHOLE_CASE, Number
from segboard.stats.analysis import Analysis
from segboard.stats.pairs import compare_on
from segboard.stats.rules import Rules
from segboard.stats.scores import Floats, Scores, defined
from segboard.stats.significance import holm
from segboard.stats.summaries import summary

# The correction needs a test of every pair in every region.
MAX_TESTED_ENTRIES = 50
P_VALUES = (
    "Each p-value is of a paired test against {leader}. It is Holm-corrected over all pairs of "
    "entries and all regions of its metric or, for a ranked value, over the ranking's tests."
)


class RegionTable(BaseModel):
    """Of one metric. Both dicts are by entry, in the order of the ranking, and then by region."""

    title: str
    higher_is_better: bool
    means: dict[str, dict[str, Number | None]]
    p_holm: dict[str, dict[str, float]]

    @property
    def regions(self) -> list[str]:
        return list(next(iter(self.means.values())))

    def best(self, region: str) -> float | None:
        known = [value for row in self.means.values() if (value := row[region]) is not None]
        return (max if self.higher_is_better else min)(known, default=None)


def region_table(
    title: str, metric: str, scores: Scores, rules: Rules, analysis: Analysis
) -> RegionTable:
    leader, *others = names = [standing.name for standing in analysis.ranking]
    scores = scores.only_entries([scores.names.index(name) for name in names])
    own = scores.regions(metric)
    regions = [*own, MEAN] if len(own) > 1 else [MEAN] if own == [WHOLE_CASE] else own
    means = {region: summary(scores, rules, (metric, region))[0] for region in regions}
    p_holm: dict[str, dict[str, float]] = {name: {} for name in others}
    if 1 < len(names) <= MAX_TESTED_ENTRIES:
        for region, row in zip(regions, _corrected(metric, regions, scores, rules), strict=True):
            for entry, name in enumerate(others, start=1):
                if not np.isnan(means[region][[0, entry]]).any():
                    p_holm[name][region] = float(row[entry - 1])  # the leader's pairs come first
    for pair in analysis.pairs:
        if (pair.a, pair.metric) == (leader, metric):
            p_holm[pair.b][pair.region if len(regions) > 1 else regions[0]] = pair.p_holm
    return RegionTable(
        title=title,
        higher_is_better=rules.signs[metric] > 0,
        means={
            name: {region: defined(values[entry]) for region, values in means.items()}
            for entry, name in enumerate(names)
        },
        p_holm=p_holm,
    )


def _corrected(metric: str, regions: Sequence[str], scores: Scores, rules: Rules) -> Floats:
    """(regions, pairs). The leader was chosen by these data, so all pairs count as tests."""
    p = np.concatenate([compare_on(scores, rules, (metric, region))[0] for region in regions])
    return holm(p.reshape(1, -1)).reshape(p.shape)
