"""Sort a set's files into cases, by the protocol's patterns or else by a few rules about names.

Names decide. A file's values are looked at only where its name leaves a doubt.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from segboard.io import names, patterns
from segboard.io.matching import (
    GENERIC_WORDS,
    LETTERS,
    MASK_WORDS,
    SCAN_WORDS,
    USUAL_MODALITY,
    Matcher,
    count_words,
    folded,
    path_parts,
    words,
)
from segboard.io.stacks import series_of
from segboard.io.structures import StructureNames, ValuesIn
from segboard.problems import Problem
from segboard.protocols import Protocol

MASK_ENDING = r"(?<=.)(?:_seg|-seg|_gt)"
KITS_NAMES = ("segmentation", "imaging")  # these need their folder even in a set of one
ONLY_CASE = "case"  # the id of structures' files that lie in no folder


class Role(NamedTuple):
    """What a file is to its case. `name` is a structure's, a label's or a rater's."""

    kind: Literal["mask", "structure", "rater", "probabilities", "box", "skeleton", "branches"]
    name: str = ""

    def __str__(self) -> str:
        return self.name if self.kind == "structure" else " ".join(self).strip()


MASK = Role("mask")
Placed = dict[str, tuple[str, Role]]  # each file's case and role


@dataclass
class Layout:
    placed: Placed
    # By case: the files that lie among its structures' files, but name none of the protocol's.
    unnamed: dict[str, list[str]] = field(default_factory=dict)
    # Masks that no rule gives a case, and other volumes that seem to be of a case with no mask.
    stray_masks: list[str] = field(default_factory=list)
    stray_scans: list[str] = field(default_factory=list)


def reference_layout(
    volumes: Sequence[str], others: Sequence[str], protocol: Protocol, values_in: ValuesIn
) -> Layout:
    """`others` are the files that are no volumes."""
    patterns_ = reference_patterns(protocol)
    boxes = by_patterns(others, {r: p for r, p in patterns_.items() if r.kind == "box"}, protocol)
    named = by_patterns(volumes, {r: p for r, p in patterns_.items() if r.kind != "box"}, protocol)
    if protocol.files.masks or protocol.files.raters:
        layout = Layout({})
    else:
        layout = _by_rules([file for file in volumes if file not in named], protocol, values_in)
    layout.placed |= named
    cases = {folded(case) for case, _ in layout.placed.values()}
    layout.placed |= {file: its for file, its in boxes.items() if folded(its[0]) in cases}
    return layout


def reference_patterns(protocol: Protocol) -> dict[Role, str]:
    files = protocol.files
    raters = {Role("rater", str(n)): pattern for n, pattern in enumerate(files.raters, start=1)}
    single = {
        MASK: files.masks,
        Role("box"): files.box,
        Role("skeleton"): files.skeleton,
        Role("branches"): files.branches,
    }
    return {role: pattern for role, pattern in single.items() if pattern} | raters


def prediction_layout(
    files: Sequence[str], matcher: Matcher, protocol: Protocol, pattern: str, values_in: ValuesIn
) -> Layout:
    """A declared `pattern` alone decides. The rules serve the cases that the protocol's lack."""
    roles = {Role("probabilities", name): p for name, p in protocol.files.probabilities.items()}
    if labels := pattern or protocol.files.labels:
        roles[MASK] = labels
    named = by_patterns(files, roles, protocol)
    placed = {f: (case, role) for f, (own, role) in named.items() if (case := matcher.case_of(own))}
    layout = Layout(placed)
    if pattern:
        return layout
    settled = {case for case, role in placed.values() if role.kind != "probabilities"}
    rest = [file for file in files if file not in named]
    found = StructureNames(protocol).among(rest, values_in, matcher)
    for file in rest:
        role = MASK
        if structure := found.files.get(file):
            # The structure's name is left out first, since rib_left_1 is not the case 1.
            case = matcher.case_of(structure.owner) or matcher.case_of(file, by_number=False)
            role = Role("structure", structure.name)
        elif file in found.unnamed and not matcher.is_id(names.stem(file)):
            if case := matcher.case_of(found.unnamed[file]):
                layout.unnamed.setdefault(case, []).append(file)
            continue
        else:
            case = matcher.case_of(file)
        if case and case not in settled:
            placed[file] = case, role
    return layout


def by_patterns(files: Iterable[str], roles: Mapping[Role, str], protocol: Protocol) -> Placed:
    """Of several patterns that fit a file, the longest decides, so `{id}_skel` before `{id}`."""
    structures = StructureNames(protocol)
    placed = {}
    for file in files:
        for role, pattern in sorted(roles.items(), key=lambda pair: -len(pair[1])):
            found = patterns.match(pattern, file)
            if found and not found.label:
                placed[file] = found.case, role
            elif found and (structure := structures.named(found.label)):
                placed[file] = found.case, Role("structure", structure)
            if found:
                break
    return placed


def mask_ending(endings: Iterable[str] = ()) -> re.Pattern[str]:
    return re.compile(f"(?:{'|'.join([MASK_ENDING, *map(re.escape, endings)])})$", re.I)


def _by_rules(files: Sequence[str], protocol: Protocol, values_in: ValuesIn) -> Layout:
    ending = mask_ending(protocol.mask_endings)
    ended = [file for file in files if has_mask_ending(file, ending)]
    masks = ended or _without_scans(files, values_in)
    layout = _with_structures(masks, protocol, values_in, ending, len(masks) < len(files))
    others = sorted(set(files) - set(masks))
    matcher = Matcher(case for case, _ in layout.placed.values() if others)
    for file in others:
        if matcher.case_of(file, by_number=False) is not None:
            continue
        if ended and values_in(file) is not None:
            layout.stray_masks.append(file)
        elif matcher.case_of(file) is None and not is_extra(file):
            layout.stray_scans.append(file)
    return layout


def has_mask_ending(file: str, ending: re.Pattern[str]) -> bool:
    stem = names.stem(file)
    return bool(ending.search(stem)) or stem.lower() == "segmentation"


def is_extra(file: str) -> bool:
    """What lies beside the scans in ACDC (the whole cycle) and KiTS (each annotator's masks)."""
    return bool(re.search(r"_4d\.|(^|/)instances/", file, re.I))


def scans_among(files: Sequence[str], protocol: Protocol | None = None) -> set[str]:
    """The files whose names neither the rules nor the protocol give to a mask."""
    ending = mask_ending(protocol.mask_endings if protocol else ())
    masks = marked_as_masks(files)
    if protocol:
        roles = {role: p for role, p in reference_patterns(protocol).items() if role.kind != "box"}
        masks |= by_patterns(files, roles, protocol).keys()
        masks |= set(filter(StructureNames(protocol).is_bare_name, files))
    return {
        file
        for file in files
        if not (file in masks or has_mask_ending(file, ending) or is_extra(file))
        and MASK_WORDS.isdisjoint(map(str.lower, LETTERS.findall(names.stem(file))[-1:]))
    }


def marked_as_masks(files: Sequence[str], marks: frozenset[str] = MASK_WORDS) -> set[str]:
    """The files whose paths have more of a mask's words than some other file's has."""
    counts = {file: count_words(file, marks) for file in files}
    least = min(counts.values(), default=0)
    return {file for file in files if counts[file] > least}


def _without_scans(files: Sequence[str], values_in: ValuesIn) -> list[str]:
    """Where some files are marked as masks or as scans, those that may be scans are looked into."""
    marked = marked_as_masks(files)
    named_as_scans = marked_as_masks(files, SCAN_WORDS) | set(filter(_ends_in_modality, files))
    if not marked and len(named_as_scans) == len(files):
        return list(files)
    matcher = Matcher(mask_ids(sorted(marked)).values())

    def is_mask(file: str) -> bool:
        if file in marked or not (marked or file in named_as_scans):
            return True
        is_its_scan = file in named_as_scans and matcher.case_of(file) is not None
        return not is_its_scan and values_in(file) is not None

    return list(filter(is_mask, files))


def _ends_in_modality(file: str) -> bool:
    return any(map(USUAL_MODALITY.fullmatch, words(names.stem(file))[-1:]))


def _with_structures(
    masks: Sequence[str],
    protocol: Protocol,
    values_in: ValuesIn,
    ending: re.Pattern[str],
    has_scans: bool,
) -> Layout:
    found = StructureNames(protocol).among(masks, values_in)
    if not found.is_grouped:
        ids = mask_ids(masks, ending, has_scans)
        roles = {file: Role("structure", its.name) for file, its in found.files.items()}
        return Layout({file: (ids[file], roles.get(file, MASK)) for file in masks})
    whole = [file for file in masks if file not in found.files and file not in found.unnamed]
    # Each case is named as if it had one mask, in the place of its structures' files.
    owners = [its.owner for its in found.files.values()]
    ids = mask_ids([*dict.fromkeys(owners), *whole], ending, has_scans)
    layout = Layout({file: (ids[file], MASK) for file in whole})
    for file, its in found.files.items():
        layout.placed[file] = ids[its.owner] or ONLY_CASE, Role("structure", its.name)
    for file, owner in found.unnamed.items():
        layout.unnamed.setdefault(ids[owner] or ONLY_CASE, []).append(file)
    return layout


def mask_ids(
    files: Sequence[str], ending: re.Pattern[str] | None = None, has_scans: bool = False
) -> dict[str, str]:
    """A file's name less its endings or, where files share that, the folders that part them."""
    ending = ending or mask_ending()
    by_name = defaultdict(list)
    for file in files:
        by_name[ending.sub("", names.stem(file))].append(file)
    ids: dict[str, str] = {}
    for name, group in by_name.items():
        # Two formats of one file are a duplicate, and not two folders' files of a common name.
        folders = {file: tuple(reversed(path_parts(file)[:-1])) for file in group}
        is_no_id = not name or name.lower() in KITS_NAMES or (has_scans and _is_generic(name))
        if is_no_id or len(set(folders.values())) > 1:
            telling = _telling_folders(set(folders.values()))
            ids |= {file: telling[folders[file]] or name or names.stem(file) for file in group}
        else:
            ids |= dict.fromkeys(group, name)
    # The last slices of the longest stack share their names with no other folder's.
    stacks = {series_of(file): ids[file] for file in files if ids[file] != names.stem(file)}
    stacks = {key: case for key, case in stacks.items() if key and case in key[0].split("/")[:-1]}
    return {file: stacks.get(series_of(file), case) for file, case in ids.items()}


def _is_generic(name: str) -> bool:
    return set(words(name)) <= GENERIC_WORDS


def _telling_folders(paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """For each path, innermost folder first, the fewest adjacent folders that tell it apart."""
    depth = max(map(len, paths))
    low = next((n for n in range(depth) if len({path[n : n + 1] for path in paths}) > 1), 0)
    high = next(n for n in range(low + 1, depth + 2) if len({p[:n] for p in paths}) == len(paths))
    return {path: "_".join(reversed(path[low:high])) for path in paths}


def duplicates(
    case: str, role: Role, rivals: Sequence[str], files: Sequence[str], option: str
) -> Problem:
    """The refusal of two files in one role, with the patterns that would settle it."""
    label = names.stem(rivals[0]) if role.kind == "structure" else ""
    namesakes = [file for file in files if names.stem(file) == names.stem(rivals[0])]
    what = "case" if role == MASK else f"{role} of"
    choices = " or ".join(
        f"{option} '{p}'" for p in patterns.proposals([*rivals[:3], *namesakes[:3]], files, label)
    )
    message = (
        f"is the {what} {case}, and so is {names.listing(rivals[1:])}. "
        f"Keep one of them, or say which files are meant, as with {choices}."
    )
    return Problem(rivals[0], "duplicate_case", message)
