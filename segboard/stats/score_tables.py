"""Per-case tables, one for each entry, lined up so that all are ranked on the same cases."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from segboard.io.names import listing
from segboard.io.tables import Table, read_table
from segboard.metrics.registry import find_metric
from segboard.metrics.values import MEAN, MISS, WHOLE_CASE, Column
from segboard.problems import Refused, map_or_refuse
from segboard.protocols import Protocol
from segboard.protocols.default import DEFAULT
from segboard.protocols.metric_spec import MetricSpec
from segboard.stats.entry_tables import EntryTable, read_entry, unnamed_scores
from segboard.stats.gaps import Missing, Stack, settle_gaps
from segboard.stats.headings import UNNAMED, metric_named
from segboard.stats.long_tables import widened
from segboard.stats.rules import Rules
from segboard.stats.scores import Floats, Scores, case_means, with_misses_filled

Entry = Path | Table | EntryTable

UNNAMED_METRIC = "score"


@dataclass(frozen=True)
class Comparison:
    scores: Scores
    rules: Rules
    notes: list[str]
    """How the tables were read, and how missing values were handled."""
    protocol: Protocol | None
    """With its labels, if it takes them from the reference."""


def line_up(
    files: Mapping[str, Entry],
    protocol: Protocol | None = None,
    missing: Missing = "refuse",
    metric: str | None = None,
) -> Comparison:
    """Without a protocol, entries are ranked by the mean of `metric`, or else of the first one."""
    tables = read_entries(files, protocol)
    entries = list(tables.values())
    if protocol and protocol.needs_labels:
        protocol = _with_regions(protocol, entries)
    if protocol:
        rules = Rules.of(protocol)
        specs = {name: protocol.metrics[name] for name in rules.metrics_used}
    else:
        rules, specs = _plain_rules(entries[0], metric)
    spelled = {region.casefold(): region for region in protocol.regions} if protocol else {}
    is_named = bool(protocol or metric)
    entries = map_or_refuse(lambda own: _ranked(own, specs, protocol, spelled, is_named), entries)
    stack = Stack.of(entries)
    _check_scales(stack, specs)
    kept, gap_notes = settle_gaps(stack, specs, missing, has_protocol=protocol is not None)

    cases = [case for case, keep in zip(stack.cases, kept, strict=True) if keep]
    values = with_misses_filled({column: own[:, kept] for column, own in stack.values.items()})
    for name in specs.keys() - rules.whole_set.keys():
        values[name, MEAN] = case_means(values, name)
    patients = [protocol.patient_of(case) for case in cases] if protocol else cases
    notes = list(dict.fromkeys(note for entry in entries for note in entry.notes))
    return Comparison(
        Scores(list(tables), cases, patients, values), rules, notes + gap_notes, protocol
    )


def ranked_by(protocol: Protocol, metric: str) -> Protocol:
    """With the mean of one of its metrics in the place of its own ranking."""
    return Protocol.checked(protocol.model_dump() | {"ranking": {"metrics": [metric]}})


def read_entries(files: Mapping[str, Entry], protocol: Protocol | None) -> dict[str, EntryTable]:
    def read(table: Table | EntryTable) -> EntryTable:
        regions = protocol.regions if protocol else ()
        return read_entry(table, regions) if isinstance(table, Table) else table

    tables = _tables(files)
    return dict(zip(tables, map_or_refuse(read, tables.values()), strict=True))


def _own_tables(entry: Entry) -> Mapping[str, Table | EntryTable]:
    if isinstance(entry, Path):
        try:
            entry = read_table(entry.read_bytes(), str(entry))
        except OSError as error:
            raise Refused.because(
                "unreadable", f"cannot be read: {error.strerror}.", str(entry)
            ) from None
    return widened(entry) if isinstance(entry, Table) else {"": entry}


def _tables(files: Mapping[str, Entry]) -> dict[str, Table | EntryTable]:
    """By entry. A file is one entry, unless it names several."""
    read = map_or_refuse(_own_tables, files.values())
    tables: dict[str, Table | EntryTable] = {}
    for file_name, own in zip(files, read, strict=True):
        for name, table in own.items():
            if tables.setdefault(name or file_name, table) is not table:
                message = (
                    f"is the entry {name or file_name}, and so is {tables[name or file_name].file}."
                )
                raise Refused.because("duplicate_table", message, table.file)
    return tables


def _with_regions(protocol: Protocol, entries: list[EntryTable]) -> Protocol:
    """The default protocol's may have names. Their labels have no bearing on a ranking."""
    places = (place.partition("/")[0] for entry in entries for _, place in entry.columns)
    regions = [name for name in dict.fromkeys(places) if name not in (MEAN, WHOLE_CASE)]
    if protocol.name == DEFAULT and not all(map(str.isdecimal, regions)):
        labels = {name: label for label, name in enumerate(regions, start=1)}
        return Protocol.checked(protocol.model_dump(exclude={"regions"}) | {"labels": labels})
    numbers = [int(region) for region in regions if region.isdecimal()]
    if not numbers:
        message = "needs columns such as dice/1, since this protocol names regions by their labels."
        entries[0].refuse("wrong_columns", message)
    return protocol.with_labels(numbers)


def _plain_rules(first: EntryTable, asked: str | None) -> tuple[Rules, dict[str, MetricSpec]]:
    name = asked or _first_metric(first)
    if name == UNNAMED:
        return Rules("mean", {UNNAMED_METRIC: 1}), {UNNAMED_METRIC: MetricSpec(function="dice")}
    spec = MetricSpec(function=name if find_metric(name) else metric_named(name) or name)
    if spec.about.better is None:
        message = (
            f"whether a higher {name!r} is better is not known. Give --protocol to say how, or "
            "choose another metric with --metric."
        )
        first.refuse("unknown_metric", message)
    signs = {spec.function: 1 if spec.about.better == "higher" else -1}
    specs = {spec.function: spec}
    return Rules("mean", signs, whole_set=specs if spec.about.sums else {}), specs


def _first_metric(entry: EntryTable) -> str:
    first, *others = entry.metrics
    if first != UNNAMED or not others:
        return first
    unnamed = entry.regions(UNNAMED)
    if shares := [name for name, values in unnamed.items() if not np.any(values > 1)]:
        message = (
            f"has {others[0]}, and before it {listing(shares, 3)}, of no known metric. Say which "
            "to rank by with --metric, or name each column metric/region."
        )
        entry.refuse("unknown_metric", message)
    return others[0]


def _ranked(
    entry: EntryTable,
    specs: Mapping[str, MetricSpec],
    protocol: Protocol | None,
    spelled: dict[str, str],
    is_named: bool,
) -> EntryTable:
    """With only the columns that the ranking needs, named as in the other tables.

    `spelled` collects how each region was first written, so that letter case does not matter.
    """
    columns: dict[Column, Floats] = {}
    notes = list(entry.notes)
    for metric, spec in specs.items():
        own = entry.regions(metric)
        stated = protocol.regions_of(metric) if protocol else ()
        if not own and not columns and UNNAMED in entry.metrics:
            own, more = unnamed_scores(entry, stated, is_named=is_named)
            notes += more
            if not is_named:
                notes.append(
                    f"The headings {listing(own, 5)} name no metric, and were averaged as one "
                    "where higher is better; --metric says otherwise."
                )
        elif not protocol and len(entry.metrics) > 1:
            notes.append(f"Entries were ranked by {metric} alone; --metric chooses another.")
        own = _by_region(own, stated, spelled)
        regions = stated or list(dict.fromkeys(place.partition("/")[0] for place in own))
        parts = [f"/{name}" for name in spec.about.sums] or [""]
        wanted = [region + part for region in regions for part in parts]
        if not own or set(wanted) != {place for place in own if not place.endswith(f"/{MISS}")}:
            names = ", ".join(f"{metric}/{place}" for place in wanted or ["REGION"])
            message = f"the ranking needs the columns {names}, and no other region of {metric}."
            entry.refuse("wrong_columns", message)
        misses = [place for region in regions if (place := f"{region}/{MISS}") in own]
        columns |= {(metric, place): own[place] for place in (*wanted, *misses)}
    return replace(entry, columns=columns, notes=notes)


def _by_region(
    own: Mapping[str, Floats], stated: tuple[str, ...], spelled: dict[str, str]
) -> dict[str, Floats]:
    if len(own) == 1 and (only := next(iter(own))) in (MEAN, WHOLE_CASE):
        return {stated[0] if len(stated) == 1 else WHOLE_CASE: own[only]}
    columns = {}
    for place, values in own.items():
        region, slash, part = place.partition("/")
        if region not in stated:
            region = spelled.setdefault(region.casefold(), region)
        if region != MEAN:
            columns[region + slash + part] = values
    return columns


def _check_scales(stack: Stack, specs: Mapping[str, MetricSpec]) -> None:
    """No share is infinite or negative, and none is in percent in only some tables or columns."""
    for name, spec in specs.items():
        metric = spec.metric
        if metric.better != "higher" or metric.worst != 0 or metric.version:
            continue
        values = np.array(
            [own for (of, place), own in stack.values.items() if of == name and "/" not in place]
        )
        if not len(values):
            continue
        highest, lowest = (
            np.fmax.reduce(values, (0, 2), initial=0),
            np.fmin.reduce(values, (0, 2), initial=0),
        )
        top = stack.entries[int(highest.argmax())]
        if np.isinf(highest).any():
            top.refuse("not_a_number", f"has an infinite {name}, which is no score.")
        if lowest.min() < -1e-6:
            message = f"has {lowest.min():g} as {name}, which is no score. Leave such cells blank."
            stack.entries[int(lowest.argmin())].refuse("not_a_number", message)
        tops = np.append(highest, np.fmax.reduce(values, (1, 2), initial=0))
        if tops.max() > 1 + 1e-6 and np.any((tops > 0) & (tops <= 1)):
            message = (
                f"has {name} above 1, unlike other tables or columns. Write all without percent."
            )
            top.refuse("mixed_scales", message)
