"""The per-case values of several entries, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Column = tuple[str, str]
"""A metric and a region."""

MEAN = "mean"
"""The region under which a case's mean over its regions is kept."""


@dataclass(frozen=True)
class Scores:
    """`values[metric, region]` has a row for each name and a column for each case.

    NaN is an undefined value. `patients[i]` is the patient of `cases[i]`.
    """

    names: Sequence[str]
    cases: Sequence[str]
    patients: Sequence[str]
    values: Mapping[Column, Floats]

    def regions(self, metric: str) -> list[str]:
        return [region for name, region in self.values if name == metric and region != MEAN]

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
            np.add.reduceat(np.nan_to_num(ordered), starts, axis=1),
            np.add.reduceat(~np.isnan(ordered), starts, axis=1, dtype=np.float64),
        )

    def by_patient(self, values: Floats) -> Floats:
        """Average (entries, cases) values into (entries, patients)."""
        return quotient(*self.patient_totals(values))

    def only_entries(self, kept: list[int]) -> Self:
        return replace(
            self,
            names=[self.names[index] for index in kept],
            values={column: values[kept] for column, values in self.values.items()},
        )

    def only_cases(self, kept: list[int]) -> Self:
        return replace(
            self,
            cases=[self.cases[index] for index in kept],
            patients=[self.patients[index] for index in kept],
            values={column: values[:, kept] for column, values in self.values.items()},
        )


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
