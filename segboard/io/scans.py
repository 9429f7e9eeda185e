"""Find each case's scans, one for each modality, among a data set's files."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import chain
from typing import NamedTuple

from segboard.io import names
from segboard.io.archives.member import VolumeFile
from segboard.io.archives.tars import Budget
from segboard.io.case_lists import named_cases
from segboard.io.contents import Source, open_contents
from segboard.io.dataset_json import channel_names
from segboard.io.formats.readers import open_volume
from segboard.io.layouts import mask_ids, scans_among
from segboard.io.limits import DEFAULT_LIMITS
from segboard.io.matching import FIRST_CHANNEL, USUAL_MODALITY, Matcher, folded, path_parts
from segboard.io.volume import Volume
from segboard.problems import Problem, Refused, map_or_refuse
from segboard.protocols import Protocol

ONLY_MODALITY = "scan"
CHANNEL = re.compile(r"000\d")

Modalities = Mapping[str, Sequence[str]]  # each one's endings


class Scan(NamedTuple):
    case: str
    modality: str
    file: VolumeFile


class Scans:
    """`files` has each case's scans in the order of `modalities`."""

    def __init__(self, modalities: list[str], files: dict[str, list[VolumeFile]]) -> None:
        self.modalities, self.files = modalities, files

    def open(self, file: VolumeFile) -> AbstractContextManager[Volume]:
        return open_volume(file, DEFAULT_LIMITS, Budget.for_any_grid(DEFAULT_LIMITS).member)

    def check_headers(self) -> None:
        """Refuse with every file that does not open as a volume."""

        def check(file: VolumeFile) -> None:
            with self.open(file):
                pass

        map_or_refuse(check, chain(*self.files.values()))


class ScanSet(Scans, ExitStack):
    """The scans in a folder or an archive, open until the `with` block ends.

    Where no modalities are given, they are found by nnU-Net's channel numbers or the usual
    endings. `protocol` tells its own masks from the scans, beside those that are named as usual.
    """

    def __init__(
        self,
        source: Source,
        modalities: Modalities,
        cases: Sequence[str] | None,
        protocol: Protocol | None = None,
    ) -> None:
        ExitStack.__init__(self)
        with ExitStack() as cleanup:
            budget = Budget.for_any_grid(DEFAULT_LIMITS)
            contents = open_contents(source, DEFAULT_LIMITS, budget, cleanup, follow_links=True)
            kept = scans_among([file.name for file in contents.volumes], protocol)
            files = [file for file in contents.volumes if file.name in kept]
            if modalities:
                found = _named(files, modalities, channel_names(contents.others))
            else:
                found = _discovered(files, cases or ())
                modalities = {name: [name] for name in sorted({scan.modality for scan in found})}
                if list(modalities) in ([], [ONLY_MODALITY]):
                    modalities = {ONLY_MODALITY: []}
            Scans.__init__(self, list(modalities), _complete(found, modalities, cases))
            self.push(cleanup.pop_all())


def _split(file: VolumeFile) -> tuple[str, str]:
    """Its path without the last word of its name, and that word."""
    *folders, stem = path_parts(file.name)
    *start, ending = re.split(r"[-_](?=[^-_]*$)", stem)
    return "/".join([*folders, *(start or [""])]), ending.lower()


def _with_ids(found: list[tuple[str, str, VolumeFile]]) -> list[Scan]:
    """From each scan's path less its modality. One case's scans may lie in several folders."""
    ids = mask_ids([path for path, _, _ in found if not names.stem(path)])
    return [Scan(names.stem(path) or ids[path], modality, file) for path, modality, file in found]


def _named(files: list[VolumeFile], modalities: Modalities, channels: dict[int, str]) -> list[Scan]:
    named = {end.lower(): name for name, ends in modalities.items() for end in (name, *ends)}
    for number, name in (channels or dict(enumerate(modalities))).items():
        # The Decathlon has T1w and t1gd.
        usual = name.lower().removesuffix("w").replace("t1gd", "t1ce")
        if modality := named.get(name.lower(), named.get(usual)):
            named.setdefault(f"{number:04}", modality)
    parts = [(*_split(file), file) for file in files]
    return _with_ids([(path, named[end], file) for path, end, file in parts if end in named])


def _discovered(files: list[VolumeFile], cases: Sequence[str]) -> list[Scan]:
    parts = [(*_split(file), file) for file in files]
    is_case = set(map(folded, cases)).__contains__
    firsts = {path for path, ending, _ in parts if ending == "0000"}
    # One name with the endings _0000, _0001 and so on may as well be a row of cases.
    has_channels = all(CHANNEL.fullmatch(end) and path in firsts for path, end, _ in parts) and (
        len(firsts) > 1
        or any(path[-1:].isdecimal() or is_case(names.stem(path)) for path in firsts)
    )
    found = _with_ids([part for part in parts if has_channels or USUAL_MODALITY.fullmatch(part[1])])
    is_own_case = any(is_case(folded(names.stem(s.file.name))) for s in found if not has_channels)
    if not is_own_case and max(Counter(scan.case for scan in found).values(), default=0) > 1:
        return found
    ids = mask_ids([file.name for file in files])
    by_folder = {
        scan.file.name: scan.case for scan in found if not names.stem(_split(scan.file)[0])
    }
    ids |= {file: case for file, case in by_folder.items() if case}
    return [
        Scan(
            case if is_case(folded(case := ids[file.name])) else FIRST_CHANNEL.sub("", case),
            ONLY_MODALITY,
            file,
        )
        for file in files
    ]


def _complete(
    found: list[Scan], modalities: Modalities, cases: Sequence[str] | None
) -> dict[str, list[VolumeFile]]:
    known = sorted({scan.case for scan in found})
    cases = known if cases is None else named_cases(cases, known)
    wanted, own = set(map(folded, cases)), {folded(scan.case) for scan in found}
    # A scan that has no case's id may belong to one that has no scan yet, as volume-1 does.
    matcher = Matcher(wanted - own, left_out=wanted & own)
    files = defaultdict(list)
    for case, modality, file in found:
        key = folded(case) if folded(case) in wanted else matcher.case_of(case)
        files[key, modality].append(file)
    problems = (
        [] if cases else [Problem("", "no_volumes", f"there is no {names.listing(modalities)}.")]
    )
    for case in cases:
        for modality, endings in modalities.items():
            its = [file.name for file in files[folded(case), modality]]
            if not its:
                example = "_".join([case, *endings[:1]])
                message = f"{case} has no {modality}. Add it, named like {example}.nii.gz."
                problems.append(Problem("", "missing_scan", message))
            elif its[1:]:
                message = f"is the {modality} of {case}, and so is {names.listing(its[1:])}."
                problems.append(Problem(its[0], "duplicate_case", message))
    if problems:
        raise Refused(problems)
    return {case: [files[folded(case), name][0] for name in modalities] for case in cases}
