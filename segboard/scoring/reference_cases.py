"""Which files make up each case of a reference, and which cases are wanted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from segboard.io.archives.member import VolumeFile
from segboard.io.case_lists import named_cases
from segboard.io.contents import Contents
from segboard.io.layouts import MASK, Layout, Role, duplicates, reference_patterns
from segboard.io.matching import folded
from segboard.io.names import listing
from segboard.io.stacks import as_stack
from segboard.problems import Problem
from segboard.protocols import Protocol

PATTERN_OPTION = "--reference-pattern"

FilesByRole = dict[Role, VolumeFile]


def grid_file(files: FilesByRole) -> VolumeFile:
    """The volume that gives a case its grid."""
    named = (file for role, file in files.items() if role.kind == "structure")
    return files.get(MASK) or files.get(Role("rater", "1")) or next(named)


def files_by_case(
    contents: Contents, layout: Layout, protocol: Protocol
) -> tuple[dict[str, FilesByRole], dict[str, list[Problem]]]:
    """Each case's files, and what is wrong with them, which matters only if it is wanted."""
    spelling: dict[str, str] = {}
    found: dict[str, dict[Role, list[VolumeFile]]] = defaultdict(lambda: defaultdict(list))
    for file in [*contents.volumes, *map(VolumeFile, contents.others)]:
        if file.name in layout.placed:
            case, role = layout.placed[file.name]
            found[spelling.setdefault(folded(case), case)][role].append(file)
    for roles in found.values():
        roles |= {role: as_stack(its) for role, its in roles.items()}
    names = [volume.name for volume in contents.volumes]
    cases = {
        case: {role: its[0] for role, its in sorted(found[case].items())}
        for _, case in sorted(spelling.items())
    }
    return cases, {case: list(_faults(case, found[case], names, protocol)) for case in found}


def _faults(
    case: str, files: dict[Role, list[VolumeFile]], names: list[str], protocol: Protocol
) -> Iterator[Problem]:
    rivals = {role: [file.name for file in its] for role, its in files.items()}
    if named := [its[0] for role, its in rivals.items() if role.kind == "structure"]:
        rivals[MASK] = [*rivals.get(MASK, ()), named[0]]
    for role, its in rivals.items():
        if its[1:]:
            yield duplicates(case, role, its, names, PATTERN_OPTION)
            break
    needed = ({} if protocol.files.raters else {MASK: "{id}"}) | reference_patterns(protocol)
    for role, pattern in needed.items():
        if role not in rivals:
            message = f"{case} has no {role}. Add it, named like {pattern.replace('{id}', case)}."
            yield Problem("", "missing_file", message)


def select_cases(
    files: dict[str, FilesByRole], cases: Sequence[str] | None
) -> tuple[dict[str, FilesByRole], list[Problem]]:
    problems = []
    listed = files if cases is None else named_cases(cases, files)
    wanted = {folded(case): case for case in listed}
    known = set(map(folded, files))
    if absent := [case for key, case in wanted.items() if key not in known]:
        message = (
            f"the list of cases has {listing(absent, 50)}, which the reference lacks: "
            f"it has {listing(files, 3)}."
        )
        problems.append(Problem("", "unknown_case", message))
    if cases is not None and not wanted:
        problems.append(Problem("", "unknown_case", "the list of cases is empty."))
    return {case: its for case, its in files.items() if folded(case) in wanted}, problems
