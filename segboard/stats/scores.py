"""The per-case values of several entries, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from segboard.metrics.values import MEAN, MISS, Column

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# Stands in for infinity where that would give NaN: times 0 in a sample, or less itself in a pair.
# Real values, and so their sums, stay far below its square root.
HUGE = 1e250


@dataclass(frozen=True)
class Scores:
    """`values[metric, region]` has a row for each name and a column for each case.

    NaN is an undefined value. A metric of the whole test set has its sums in their place, under
    `region/NAME`. `patients[i]` and `subgroups[i]` are those of `cases[i]`.
    """

    names: Sequence[str]
    cases: Sequence[str]
    patients: Sequence[str]
    values: Mapping[Column, Floats]
    subgroups: Sequence[int] = ()
    shifts: Mapping[Column, Floats] = field(default_factory=dict)
    """What to add to each entry's summary of a column, where `values` were coarsened."""

    def regions(self, metric: str) -> list[str]:
        places = (place.partition("/")[0] for name, place in self.values if name == metric)
        return [region for region in dict.fromkeys(places) if region != MEAN]

    @property
    def subgroup_masks(self) -> list[NDArray[np.bool_]]:
        """Each subgroup's cases. Without subgroups, all cases are one."""
        numbers = np.array(self.subgroups or [0] * len(self.cases))
        return [numbers == number for number in np.unique(numbers)]

    @cached_property
    def patient_numbers(self) -> Ints:
        return np.unique(self.patients, return_inverse=True)[1]

    @property
    def patient_count(self) -> int:
        return int(self.patient_numbers.max()) + 1

    def patient_totals(self, values: Floats) -> tuple[Floats, Floats]:
        """Of (entries, cases) values, the (entries, patients) sums and counts of defined ones."""
        order = np.argsort(self.patient_numbers, kind="stable")
        starts = np.searchsorted(self.patient_numbers[order], np.arange(self.patient_count))
        ordered = values[:, order]
        return (
            np.add.reduceat(np.nan_to_num(ordered, posinf=HUGE, neginf=-HUGE), starts, axis=1),
            np.add.reduceat(~np.isnan(ordered), starts, axis=1, dtype=np.float64),
        )

    def by_patient(self, values: Floats) -> Floats:
        """Average (entries, cases) values into (entries, patients), which are `bounded`."""
        return bounded(unbounded(quotient(*self.patient_totals(values))))

    def only_entries(self, kept: list[int]) -> Self:
        return replace(
            self,
            names=[self.names[index] for index in kept],
            values={column: values[kept] for column, values in self.values.items()},
            shifts={column: shifts[kept] for column, shifts in self.shifts.items()},
        )

    def only_cases(self, kept: list[int]) -> Self:
        return replace(
            self,
            cases=[self.cases[index] for index in kept],
            patients=[self.patients[index] for index in kept],
            values={column: values[:, kept] for column, values in self.values.items()},
            subgroups=[self.subgroups[index] for index in kept] if self.subgroups else (),
        )


def with_misses_filled(columns: Mapping[Column, Floats]) -> dict[Column, Floats]:
    """Arrays of the columns of `Measures.flat`, as a ranking takes them: a miss has a value."""
    values = {column: array for column, array in columns.items() if not is_miss(column)}
    missed: dict[str, NDArray[np.bool_]] = {}
    for (metric, place), worst in columns.items():
        if is_miss((metric, place)):
            column, is_missed = (metric, place.partition("/")[0]), ~np.isnan(worst)
            values[column] = np.where(is_missed, worst, values[column])
            missed[metric] = missed.get(metric, False) | is_missed
    for metric, is_missed in missed.items():
        means = case_means(values, metric)
        values[metric, MEAN] = np.where(is_missed, means, values.get((metric, MEAN), means))
    return values


def is_miss(column: Column) -> bool:
    return column[1].endswith(f"/{MISS}")


def case_means(values: Mapping[Column, Floats], metric: str) -> Floats:
    regions = [array for (name, place), array in values.items() if name == metric and place != MEAN]
    return mean_of_defined(np.array(regions), axis=0)


def bounded(values: Floats) -> Floats:
    return np.clip(values, -HUGE, HUGE)


def unbounded(values: Floats) -> Floats:
    """Infinite again, wherever a `bounded` infinity went into a value."""
    return np.where(np.abs(values) > HUGE**0.5, np.copysign(np.inf, values), values)


def quotient(sums: Floats, counts: Floats) -> Floats:
    result: Floats = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
    return result


def mean_of_defined(values: Floats, axis: int) -> Floats:
    """As `numpy.nanmean`, without its warning where nothing is defined."""
    return quotient(np.nansum(values, axis=axis), np.sum(~np.isnan(values), axis=axis))


def defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def whole(rank: float) -> int | None:
    return None if np.isnan(rank) else int(rank)
