"""A set of reference masks: each read when it is asked for, with the set's checks."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

from segboard.io import structures
from segboard.io.archives.member import VolumeFile
from segboard.io.archives.tars import Budget
from segboard.io.boxes import read_box
from segboard.io.contents import Source, open_contents
from segboard.io.formats.readers import open_volume
from segboard.io.labels import distinct_values, read_values
from segboard.io.layouts import Role, reference_layout, reference_patterns
from segboard.io.limits import DEFAULT_LIMITS, Limits
from segboard.io.names import listing
from segboard.io.placement import place
from segboard.io.volume import Volume
from segboard.masks.grid import Grid
from segboard.masks.runs import Runs
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol
from segboard.protocols.model import MAX_LABELS
from segboard.scoring.parallel import for_each_case, useful_threads
from segboard.scoring.reference import Mask, Reference, grid_of, read_classes, read_mask
from segboard.scoring.reference_cases import PATTERN_OPTION, files_by_case, grid_file, select_cases
from segboard.scoring.results import merge_notes

MIN_KEPT_SHARE = 0.5
MAX_KEPT_RUNS = 8_000_000  # 6 bytes each; a usual test set has about so many


class ReferenceSet(ExitStack):
    """The cases in a folder, an archive or one file. Each is read when it is asked for.

    `find_labels` comes before `read`. With `is_lenient`, what is wrong with the set's files is
    left in `problems` and not raised.
    """

    def __init__(
        self,
        source: Source,
        protocol: Protocol,
        cases: Sequence[str] | None = None,
        limits: Limits = DEFAULT_LIMITS,
        name: str = "",
        *,
        is_lenient: bool = False,
    ) -> None:
        super().__init__()
        budget = Budget.for_any_grid(limits)
        self.protocol, self._limits, self._max_bytes = protocol, limits, budget.member
        self._notes: dict[str, list[str]] = {}
        self._foreground: dict[str, tuple[int, int]] = {}
        self.records = self._notes, self._foreground  # all that `read` changes, by case
        self._kept: dict[str, Mask] = {}
        with ExitStack() as cleanup:
            self.contents = open_contents(
                source, limits, budget, cleanup, name=name, follow_links=True
            )
            self._volumes = {volume.name: volume for volume in self.contents.volumes}
            others = [member.name for member in self.contents.others]
            self.layout = reference_layout(list(self._volumes), others, protocol, self.values_in)
            self._all, self.faults = files_by_case(self.contents, self.layout, protocol)
            self.files, unknown = select_cases(self._all, cases)
            self.problems = [*self._problems(cases), *unknown]
            self.problems += (fault for case in self.files for fault in self.faults[case])
            if self.problems and not is_lenient:
                raise Refused(self.problems)
            self.left_out = set(self._all) - set(self.files)
            self.push(cleanup.pop_all())

    def _problems(self, cases: Sequence[str] | None) -> list[Problem]:
        problems = list(self.contents.problems)
        if not self._all:
            patterns = listing(reference_patterns(self.protocol).values())
            message = f"no file is named like {patterns}: there is {listing(self._volumes, 3)}."
            problems.append(Problem("", "no_volumes", message))
        if cases is None:
            like = next(iter(self.layout.placed), "")
            message = (
                f"holds a mask, but is not named like the others, such as {like}, so its case "
                f"would be left out. Rename or remove it, or give {PATTERN_OPTION} or --cases."
            )
            problems += (Problem(file, "stray_mask", message) for file in self.layout.stray_masks)
        return problems

    def open(self, file: VolumeFile) -> AbstractContextManager[Volume]:
        protocol = None if self.protocol.needs_labels else self.protocol
        return open_volume(file, self._limits, self._max_bytes, protocol)

    def values_in(self, file: str) -> set[int] | None:
        try:
            with self.open(self._volumes[file]) as volume:
                return distinct_values(volume, len(self.protocol.labels))
        except Refused:
            return None

    def grid(self, case: str) -> Grid:
        with self.open(grid_file(self._all[case])) as volume:
            return grid_of(volume)[0]

    @property
    def useful_threads(self) -> int:
        """Judged by the first mask. If that cannot be read, reading it will say why."""
        try:
            case = next(case for case in self.files if not self.faults[case])
            return useful_threads(self.grid(case), grid_file(self.files[case]).member)
        except (Refused, StopIteration):
            return 1

    def find_labels(self, jobs: int | None = None) -> Protocol:
        """The protocol with its labels. Those from the reference are of all its cases."""
        if self.protocol.labels_from != "reference":
            return self.protocol
        room = MAX_KEPT_RUNS

        def labels_of(case: str) -> list[int]:
            nonlocal room
            if self.faults[case]:
                raise Refused(self.faults[case])
            mask = self.mask(case)
            if case in self.files and (room := room - len(mask.runs.starts)) > 0:
                self._kept[case] = mask  # so that it is inflated only once
            return mask.runs.present_classes

        found, problems = for_each_case(labels_of, self._all, jobs or self.useful_threads)
        if problems:
            raise Refused(problems)
        labels = set().union(*found.values()) - {0, self.protocol.ignore_label}
        if not 0 < len(labels) <= MAX_LABELS:
            message = (
                f"the masks hold {len(labels):,} labels, where the protocol takes 1 to "
                f'{MAX_LABELS:,}. For numbered instances, use labels = "instances".'
            )
            raise Refused.because("unknown_label", message)
        self.protocol = self.protocol.with_labels(labels)
        return self.protocol

    def read(self, case: str) -> Reference:
        files, mask = self.files[case], self._kept.pop(case, None) or self.mask(case)
        box = (
            read_box(files[role].member, mask.grid.shape)
            if (role := Role("box")) in files
            else None
        )
        reference = Reference.of(case, mask, self.protocol, box)
        notes = list(mask.notes)

        def part(role: Role) -> Runs:
            return self._on_grid(files[role], mask.grid, role, notes).cropped(reference.window)

        if self.protocol.files.raters:
            others = [part(role) for role in files if role.kind == "rater" and role.name != "1"]
            reference.add_raters(others)
        if self.protocol.files.skeleton:
            branches = part(Role("branches")) if self.protocol.files.branches else None
            reference.add_centreline(part(Role("skeleton")), branches)
        if self.protocol.crop:
            whole = Reference.of(case, mask, self.protocol.model_copy(update={"crop": None}))
            self._foreground[case] = reference.foreground, whole.foreground
        self._notes[case] = list(dict.fromkeys(notes))
        return reference

    def mask(self, case: str) -> Mask:
        files = self._all[case]
        named = {role.name: file for role, file in files.items() if role.kind == "structure"}
        with self.open(grid_file(files)) as volume:
            if not named:
                return read_mask(volume, self.protocol)
            grid, notes = grid_of(volume)

        def read(file: str) -> Runs:
            return self._on_grid(self._volumes[file], grid, Role("structure"), notes)

        unnamed = (f for f in self.layout.unnamed.get(case, ()) if self.values_in(f) is not None)
        paths = {name: file.name for name, file in named.items()}
        runs, own_notes = structures.joined(paths, unnamed, read, self.protocol)
        return Mask(grid, runs, [*notes, *own_notes])

    def _on_grid(self, file: VolumeFile, grid: Grid, role: Role, notes: list[str]) -> Runs:
        """A further volume of a case, which is placed on its grid as a prediction is."""
        with self.open(file) as volume:
            placement = place(volume, grid, None)
            if placement.channels > 1:
                raise Refused.because("wrong_shape", "holds several volumes, but must hold one.")
            read = (
                partial(read_classes, protocol=self.protocol)
                if role.kind == "rater"
                else read_values
            )
            stored, own_notes = read(volume, placement.shape)
            notes += (f"{role}: {note}" for note in [*placement.notes, *own_notes])
            runs = placement.to_reference(stored)
            return structures.binary(runs) if role.kind == "structure" else runs

    @property
    def notes(self) -> list[str]:
        """On the set's files, and on the masks read so far."""
        return [f"reference, {note}" for note in (*merge_notes(self._notes), *self.file_notes)]

    @property
    def file_notes(self) -> list[str]:
        notes = []
        if strays := [*self.layout.stray_masks, *self.layout.stray_scans]:
            notes.append(f"belonging to no case that has a mask, and left out: {listing(strays)}")
        if spare := [file.name for file in self.contents.spare]:
            notes.append(f"taken for previews or scans, and left out: {listing(spare, 3)}")
        return notes

    @property
    def kept_share(self) -> float:
        """How much of the foreground read so far lies in the protocol's window."""
        kept, whole = map(sum, zip((0, 0), *self._foreground.values(), strict=True))
        return kept / whole if whole else 1.0

    @property
    def crop_problems(self) -> list[Problem]:
        if self.kept_share >= MIN_KEPT_SHARE:
            return []
        crop = self.protocol.crop
        message = (
            f"the central {crop}×{crop} window keeps only {self.kept_share:.1%} "
            "of the reference's foreground, so its scores would say little. Choose: "
            f"--crop {crop} keeps the window, and --crop none takes whole volumes."
        )
        return [Problem("", "crop_loses_foreground", message)]


def reference_files(folder: Path, protocol: Protocol, cases: Sequence[str] | None) -> list[str]:
    """The paths, within `folder`, that give the same cases again without the scans.

    A DICOM mask's scan is among them, since it gives the grid.
    The masks of other cases are among them only where the ids or the labels depend on those.
    """
    with ReferenceSet(folder, protocol, cases) as references:
        placed, contents = references.layout.placed, references.contents
        chosen = (file for files in references.files.values() for file in files.values())
        wanted = {member.name for file in chosen for member in (file.member, *file.slices)}
        volumes = [file.name for file in contents.volumes if file.name in wanted]
        others = [member.name for member in contents.others if member.name in wanted]
        alone = reference_layout(volumes, others, protocol, references.values_in).placed
        if protocol.labels_from == "reference" or alone != {file: placed[file] for file in wanted}:
            wanted = set(placed).union(*references.layout.unnamed.values())
        files = [*contents.volumes, *map(VolumeFile, contents.others)]
        members = (
            m for file in files if file.name in wanted for m in (*file.members, *file.scan())
        )
        return list(dict.fromkeys(member.name for member in members))
