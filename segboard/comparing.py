"""`segboard.compare`: entries of any kind, scored where need be, and ranked."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from segboard.io import names
from segboard.io.contents import Source
from segboard.io.tables import read_table
from segboard.problems import Refused, map_or_refuse
from segboard.protocols import Protocol, ProtocolSource, load_protocol
from segboard.protocols.model import Crop
from segboard.scoring.parallel import Progress
from segboard.scoring.results import Result
from segboard.stats.comparison import Compared, compare_files
from segboard.stats.entry_tables import EntryTable
from segboard.stats.gaps import Missing
from segboard.stats.score_tables import Entry, ranked_by

NO_RULES = {"name", "title", "source", "ranking", "clinical"}  # for measuring a case
FROM_TABLES = (
    "Tables, which do not record how they were scored. The rules below hold only if that was by "
    "this protocol, and with this crop."
)


def compare(
    tables_or_results: Mapping[str, Any] | Iterable[Any],
    protocol: ProtocolSource | None = None,
    *,
    reference: Source | None = None,
    metric: str | None = None,
    crop: Crop = None,
    missing: Missing = "refuse",
    case_table: str | Path | None = None,
    progress: Progress | None = None,
) -> Compared:
    """Rank several entries on the same cases, and test which differences are real.

    An entry is a `Result`, the path of a per-case table, a pandas table, or a folder or archive of
    predictions, which is scored against `reference`. Give a dict to name the entries. In a list,
    a path is named by its last part, and any other entry by its place.

    Entries are ranked as `protocol` says, or else by the mean of `metric`. Without either, results
    are ranked by their own protocol, and tables by their first metric. `missing` says what a case
    gets that an entry lacks, and `case_table` is a file of the cases' patients and subgroups.
    `crop` replaces the protocol's window: masks are scored in it, and the report states it.

    >>> results = {name: segboard.score("references", name) for name in ("predictions", "better")}
    >>> [(row.rank, row.team, round(row.score, 2)) for row in segboard.compare(results).rows]
    [(1, 'better', 0.9), (2, 'predictions', 0.8)]
    """
    if metric and protocol is not None:
        raise Refused.because("bad_option", "Give --metric or --protocol, not both.")
    if missing not in get_args(Missing):
        raise Refused.because("bad_option", 'missing must be "refuse", "skip" or "worst".')
    entries = _named(tables_or_results)
    chosen = None if protocol is None else load_protocol(protocol).adjusted(crop)
    if folders := {name: entry for name, entry in entries.items() if _holds_masks(entry)}:
        entries |= _scored(
            folders,
            reference,
            chosen,
            crop=crop,
            metrics=[metric] if metric else [],
            missing=missing,
            progress=progress,
        )
    results = {name: entry for name, entry in entries.items() if isinstance(entry, Result)}
    if results:
        chosen = _protocol_of(results, chosen, crop)
        chosen = ranked_by(chosen, metric) if metric else chosen
    tables = {name: _as_table(name, entry) for name, entry in entries.items()}
    compared = compare_files(
        tables, chosen, missing, Path(case_table) if case_table else None, metric
    )
    if chosen and results:
        # The report must say how they were measured, whichever protocol ranks them.
        measured = next(iter(results.values())).protocol
        described = measured.model_copy(update={"ranking": chosen.ranking})
        compared = replace(compared, layout=replace(compared.layout, protocol=described))
    elif chosen:
        compared = replace(compared, facts=compared.facts | {"Source": FROM_TABLES})
    return replace(compared, scoring_notes=_notes({name: results[name] for name in folders}))


def _notes(results: Mapping[str, Result]) -> list[str]:
    """Each with its entry's name, unless all entries have it."""
    own = [(name, note) for name, r in results.items() for note in (*r.notes, *r.hints)]
    counts = Counter(note for _, note in own)
    named = (note if counts[note] == len(results) > 1 else f"{name}: {note}" for name, note in own)
    return list(dict.fromkeys(named))


def _named(given: Mapping[str, Any] | Iterable[Any]) -> dict[str, Any]:
    """A path by its name, or by all of it where two share a name."""
    if isinstance(given, str | os.PathLike | Result) or hasattr(given, "to_csv"):
        given = [given]
    pairs = given.items() if isinstance(given, Mapping) else enumerate(given, start=1)
    entries = {key: Path(e) if isinstance(e, str | os.PathLike) else e for key, e in pairs}
    if not entries:
        raise Refused.because("empty_table", "there are no entries to compare.")
    if isinstance(given, Mapping):
        return {str(name): entry for name, entry in entries.items()}
    paths = [entry for entry in entries.values() if isinstance(entry, Path)]
    if twice := [path for path, count in Counter(map(Path.resolve, paths)).items() if count > 1]:
        raise Refused.because("duplicate_table", "is given twice.", str(twice[0]))
    short = {n: _stem(e) if isinstance(e, Path) else f"entry {n}" for n, e in entries.items()}
    counts = Counter(short.values())
    return {
        str(entry) if isinstance(entry, Path) and counts[short[n]] > 1 else short[n]: entry
        for n, entry in entries.items()
    }


def _stem(path: Path) -> str:
    if path.is_dir():
        return Path(os.path.abspath(path)).name  # noqa: PTH100 - a link keeps its own name
    return names.stem(names.ARCHIVE.sub("", path.name)) if _holds_masks(path) else path.stem


def _holds_masks(entry: Any) -> bool:
    if not isinstance(entry, Path):
        return False
    return entry.is_dir() or bool(names.ARCHIVE.search(entry.name)) or names.is_volume(entry.name)


def _scored(
    folders: Mapping[str, Path],
    reference: Source | None,
    protocol: Protocol | None,
    **options: Any,
) -> dict[str, Result]:
    from segboard.scoring.offline import score  # tables alone need no compiler

    if reference is None:
        message = "holds masks and not scores. Say what to score them against, with --reference."
        raise Refused.because("no_reference", message, str(next(iter(folders.values()))))

    def score_one(name: str, rules: Protocol | None) -> tuple[str, Result]:
        try:
            return name, score(reference, folders[name], rules, **options)
        except Refused as refusal:
            named = (replace(p, file=f"{name}, {p.file}".rstrip(", ")) for p in refusal.problems)
            raise Refused(named) from None

    results = dict(map_or_refuse(lambda name: score_one(name, protocol), folders))
    # A dataset.json among one entry's predictions names the labels of those that have none.
    named = [
        r.protocol for r in results.values() if not all(map(str.isdecimal, r.protocol.regions))
    ]
    numbered = [name for name, r in results.items() if all(map(str.isdecimal, r.protocol.regions))]
    if named:
        results.update(map_or_refuse(lambda name: score_one(name, named[0]), numbered))
    return results


def _protocol_of(results: Mapping[str, Result], stated: Protocol | None, crop: Crop) -> Protocol:
    """Values that were measured by different rules cannot be compared."""
    (first, own), *others = ((name, result.protocol) for name, result in results.items())
    if crop not in (None, own.crop or "none"):
        raise Refused.because("bad_option", "was scored with another crop. Score it again.", first)
    rules = own.model_dump(exclude=NO_RULES)
    for name, other in others:
        if keys := [k for k, v in other.model_dump(exclude=NO_RULES).items() if v != rules[k]]:
            message = f"was scored with other {keys[0]} than {first}. Score both by one protocol."
            raise Refused.because("bad_protocol", message, name)
    return own if stated is None or (stated.needs_labels and stated.name == own.name) else stated


def _as_table(name: str, entry: Any) -> Entry:
    if isinstance(entry, Result):
        columns = {column: np.array(own, np.float64) for column, own in entry.columns().items()}
        if not columns:
            raise Refused.because("empty_table", "has no scores of a case.", name)
        return EntryTable(name, list(entry.cases), columns, [])
    if isinstance(entry, Path):
        return entry
    if hasattr(entry, "to_csv"):
        return read_table(entry.to_csv().encode(), name)
    message = f"is a {type(entry).__name__}, but must be a Result, a path or a pandas table."
    raise Refused.because("bad_table", message, name)
