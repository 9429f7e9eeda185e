"""An organizer's table of cases: their subgroups, and which of them are one patient."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from pydantic import BaseModel

from segboard.io.case_lists import case_finder
from segboard.io.tables import BLANKS, PATIENT_COLUMN, read_table
from segboard.problems import Refused

MAX_GROUPS = 20
NOT_GIVEN = "not given"
UNKNOWN = BLANKS - {"none"}  # which may be a treatment, or a grade
BAND = re.compile(r"(?:(<=?|≤|under|below|up to)|(>=?|≥|over|above))? *(.*)", re.DOTALL)


class CaseTable(BaseModel):
    patients: dict[str, str] = {}
    """The patient of each case that names one."""
    factors: dict[str, dict[str, str]] = {}
    """For each column, such as site, each case's group."""

    def patients_of(self, cases: Sequence[str], otherwise: Callable[[str], str]) -> list[str]:
        # The prefixes keep the table's patient "1" apart from a case named "1".
        return [
            f"table {self.patients[case]}" if case in self.patients else f"case {otherwise(case)}"
            for case in cases
        ]

    def subgroups_of(self, cases: Sequence[str], columns: Sequence[str]) -> list[int]:
        """A number for each case, the same where these columns are. Without a table, none."""
        if not (self.factors or self.patients) or not columns:
            return []
        factors = {name.casefold(): groups for name, groups in self.factors.items()}
        if absent := [name for name in columns if name.casefold() not in factors]:
            message = f"the case table has no column {absent[0]!r}, whose subgroups are ranked."
            raise Refused.because("missing_column", message)
        numbers: dict[tuple[str, ...], int] = {}
        keys = (tuple(_group(factors[name.casefold()], case) for name in columns) for case in cases)
        return [numbers.setdefault(key, len(numbers)) for key in keys]

    def groups(self, cases: Sequence[str]) -> dict[str, dict[str, list[int]]]:
        """For each factor that divides these cases into a few groups, the positions in each."""
        found: dict[str, dict[str, list[int]]] = {factor: {} for factor in self.factors}
        for factor, groups in found.items():
            for position, case in enumerate(cases):
                groups.setdefault(_group(self.factors[factor], case), []).append(position)
        return {
            factor: {name: groups[name] for name in sorted(groups, key=_reading_order)}
            for factor, groups in found.items()
            if 1 < len(groups) <= MAX_GROUPS
        }


def _group(groups: dict[str, str], case: str) -> str:
    name = groups.get(case, "")
    return NOT_GIVEN if name.lower() in UNKNOWN else name


def _reading_order(name: str) -> tuple[bool, list[str | float], int, list[str | float]]:
    """Numbers by their size, so that <5, 5-10, 10-20 and >20 stand in that order."""
    band = BAND.fullmatch(name.casefold())
    assert band is not None
    parts = re.split(r"(\d+(?:[.,]\d+)?)", band[3])
    # Text and numbers take turns, so two names never compare one with the other.
    by_size = [float(part.replace(",", ".")) if at % 2 else part for at, part in enumerate(parts)]
    return name == NOT_GIVEN, by_size[:2], bool(band[2]) - bool(band[1]), by_size[2:]


def read_case_table(
    data: bytes, file: str, cases: Sequence[str], patient_of: Callable[[str], str]
) -> CaseTable:
    """A row describes the case, or all cases of the patient, that its first cell names."""
    table = read_table(data, file)
    known = case_finder([*map(patient_of, cases), *cases])
    rows = {known(name): row for name, row in table.by_case().items()}
    found = {case: rows.get(case) or rows.get(known(patient_of(case))) for case in cases}
    if absent := [case for case, row in found.items() if row is None]:
        message = (
            f"has no row for {len(absent)} of the {len(cases)} cases, such as {absent[0]}. The "
            "first column names the case; leave the other cells blank where nothing is known."
        )
        raise Refused.because("missing_case", message, file)
    result = CaseTable()
    for index, heading in enumerate(table.header[1:], 1):
        column = {case: row.cells[index] for case, row in found.items() if row and row.cells[index]}
        column = _spelled_alike(column)
        if PATIENT_COLUMN.fullmatch(heading):
            # Cases whose patient is "NA" are not one patient.
            result.patients = {c: name for c, name in column.items() if name.lower() not in BLANKS}
        else:
            result.factors[heading] = column
    return result


def _spelled_alike(column: dict[str, str]) -> dict[str, str]:
    """`South` and `south` are one group, named as it was first written."""
    first: dict[str, str] = {}
    return {
        case: first.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        for case, name in column.items()
    }
