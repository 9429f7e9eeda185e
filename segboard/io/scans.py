"""Find each case's scans, one for each modality, among a data set's files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack

from segboard.io import names
from segboard.io.archives.contents import Source, VolumeFile, open_contents
from segboard.io.archives.tars import Budget
from segboard.io.formats.readers import open_volume
from segboard.io.limits import DEFAULT_LIMITS
from segboard.io.matching import is_marked_as_mask, reference_ids
from segboard.io.volume import Volume
from segboard.problems import Problem, Refused

# What lies beside the scans in ACDC (the whole cycle) and KiTS (each annotator's masks).
NOT_A_SCAN = re.compile(r"_4d\.|(^|/)instances/", re.I)
NNUNET_ONLY_MODALITY = re.compile(r"(?<=\d)_0000$")


class ScanSet(ExitStack):
    """`files` has each case's scans in the order of `modalities`, which gives their endings."""

    def __init__(
        self, source: Source, modalities: Mapping[str, Sequence[str]], cases: Sequence[str] | None
    ) -> None:
        super().__init__()
        with ExitStack() as cleanup:
            contents = open_contents(
                source,
                DEFAULT_LIMITS,
                Budget.for_any_grid(DEFAULT_LIMITS),
                cleanup,
                follow_links=True,
            )
            scans = [
                file
                for file in contents.volumes
                if not is_marked_as_mask(file.name) and not NOT_A_SCAN.search(file.name)
            ]
            found = _by_modality(scans, modalities) if modalities else _only_modality(scans)
            self.modalities = list(modalities or ["scan"])
            self.files = _complete(found, modalities or {"scan": ()}, cases)
            self.push(cleanup.pop_all())

    def open(self, file: VolumeFile) -> AbstractContextManager[Volume]:
        return open_volume(file, DEFAULT_LIMITS, Budget.for_any_grid(DEFAULT_LIMITS).member)


Found = list[tuple[str, str, VolumeFile]]  # case, modality, file


def _only_modality(scans: list[VolumeFile]) -> Found:
    ids = reference_ids([file.name for file in scans])
    return [(NNUNET_ONLY_MODALITY.sub("", ids[file.name]), "scan", file) for file in scans]


def _by_modality(scans: list[VolumeFile], modalities: Mapping[str, Sequence[str]]) -> Found:
    named = {end.lower(): name for name, endings in modalities.items() for end in endings}
    found = []
    for file in scans:
        *start, ending = re.split(r"[-_](?=[^-_]*$)", names.stem(file.name))
        if ending.lower() in named:
            found.append(
                (start[0] if start else names.folder(file.name), named[ending.lower()], file)
            )
    return found


def _complete(
    found: Found, modalities: Mapping[str, Sequence[str]], cases: Sequence[str] | None
) -> dict[str, list[VolumeFile]]:
    files = defaultdict(list)
    for case, modality, file in found:
        files[case.lower(), modality].append(file)
    cases = sorted({case for case, _, _ in found}) if cases is None else cases
    problems = (
        [] if cases else [Problem("", "no_volumes", f"there is no {names.listing(modalities)}.")]
    )
    for case in cases:
        for modality, endings in modalities.items():
            its = [file.name for file in files[case.lower(), modality]]
            if not its:
                example = "_".join([case, *endings[:1]])
                message = f"{case} has no {modality}. Add it, named like {example}.nii.gz."
                problems.append(Problem("", "missing_scan", message))
            elif its[1:]:
                message = f"is the {modality} of {case}, and so is {names.listing(its[1:])}."
                problems.append(Problem(its[0], "duplicate_case", message))
    if problems:
        raise Refused(problems)
    return {case: [files[case.lower(), name][0] for name in modalities] for case in cases}
