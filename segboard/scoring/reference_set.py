"""A set of reference masks: which files they are, and their checks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from segboard.io.archives.contents import Source, VolumeFile, open_contents
from segboard.io.archives.tars import Budget
from segboard.io.formats.readers import open_volume
from segboard.io.limits import DEFAULT_LIMITS, Limits
from segboard.io.matching import reference_ids
from segboard.io.names import listing
from segboard.masks.grid import Grid
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol
from segboard.scoring.parallel import useful_threads
from segboard.scoring.reference import Reference, grid_of, read_reference
from segboard.scoring.results import merge_notes

MIN_KEPT_SHARE = 0.5


class ReferenceSet(ExitStack):
    """The masks in a folder, an archive or one file. Each is read when it is asked for."""

    def __init__(
        self,
        source: Source,
        cases: Sequence[str] | None = None,
        limits: Limits = DEFAULT_LIMITS,
        name: str = "",
    ) -> None:
        super().__init__()
        budget = Budget.for_any_grid(limits)
        self._limits, self._max_bytes = limits, budget.member
        self._notes: dict[str, list[str]] = {}
        self._foreground: dict[str, tuple[int, int]] = {}
        with ExitStack() as cleanup:
            contents = open_contents(source, limits, budget, cleanup, name=name, follow_links=True)
            ids = reference_ids([volume.name for volume in contents.volumes])
            self.files = _select(contents.volumes, ids, cases, contents.problems)
            self.left_out = set(ids.values()) - set(self.files)
            self.push(cleanup.pop_all())

    def grid(self, case: str, protocol: Protocol) -> Grid:
        with open_volume(self.files[case], self._limits, self._max_bytes, protocol) as volume:
            return grid_of(volume)[0]

    def useful_threads(self, protocol: Protocol) -> int:
        """Judged by the first mask. If that cannot be read, reading it will say why."""
        case, file = next(iter(self.files.items()))
        try:
            return useful_threads(self.grid(case, protocol), file.member)
        except Refused:
            return 1

    def read(self, case: str, protocol: Protocol) -> Reference:
        with open_volume(self.files[case], self._limits, self._max_bytes, protocol) as volume:
            reference, self._foreground[case], self._notes[case] = read_reference(
                case, volume, protocol
            )
        return reference

    @property
    def notes(self) -> list[str]:
        """On the masks read so far."""
        return [f"reference, {note}" for note in merge_notes(self._notes)]

    @property
    def kept_share(self) -> float:
        """How much of the foreground read so far lies in the protocol's window."""
        kept, whole = map(sum, zip((0, 0), *self._foreground.values(), strict=True))
        return kept / whole if whole else 1.0

    def crop_problems(self, protocol: Protocol) -> list[Problem]:
        if self.kept_share >= MIN_KEPT_SHARE:
            return []
        message = (
            f"the central {protocol.crop}×{protocol.crop} window keeps only {self.kept_share:.1%} "
            "of the reference's foreground, so its scores would say little. Choose: "
            f"--crop {protocol.crop} keeps the window, and --crop none takes whole volumes."
        )
        return [Problem("", "crop_loses_foreground", message)]


def _select(
    volumes: list[VolumeFile],
    ids: dict[str, str],
    cases: Sequence[str] | None,
    problems: Iterable[Problem],
) -> dict[str, VolumeFile]:
    by_id = defaultdict(list)
    for volume in volumes:
        if volume.name in ids:
            by_id[ids[volume.name].lower()].append(volume)
    wanted = {case.lower(): case for case in (by_id if cases is None else cases)}
    problems = list(problems)
    if absent := [case for lower, case in wanted.items() if lower not in by_id]:
        message = (
            f"the list of cases has {listing(absent, 50)}, which the reference lacks: "
            f"it has {listing(ids.values(), 3)}."
        )
        problems.append(Problem("", "unknown_case", message))
    if not wanted:
        problems.append(Problem("", "unknown_case", "the list of cases is empty."))
    files = {}
    for first, *others in (by_id[lower] for lower in sorted(wanted) if lower in by_id):
        files[ids[first.name]] = first
        if others:
            message = (
                f"is the case {ids[first.name]}, and so is {listing(o.name for o in others)}. "
                "Keep one mask a case, or end the masks' names in _seg to tell them from scans."
            )
            problems.append(Problem(first.name, "duplicate_case", message))
    if problems:
        raise Refused(problems)
    return files


def mask_files(folder: Path, cases: Sequence[str] | None = None) -> list[str]:
    """The paths, within `folder`, of the files that are the masks of `cases`."""
    with ReferenceSet(folder, cases) as references:
        files = references.files.values()
        return [member.name for file in files for member in (file.member, file.voxels) if member]
