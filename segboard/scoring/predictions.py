"""An upload, matched to the cases of a manifest. `score`, `check` and the server all read it so."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from statistics import median_high

from segboard.declarations import NO_DECLARATIONS, Declarations
from segboard.io import dataset_json, names
from segboard.io.archives.member import VolumeFile
from segboard.io.archives.tars import Budget
from segboard.io.channels import label_classes
from segboard.io.contents import Contents, Source, open_contents
from segboard.io.decoding import Decoded, Decoder
from segboard.io.formats.readers import open_volume
from segboard.io.labels import distinct_values
from segboard.io.layouts import MASK, Role, prediction_layout
from segboard.io.matching import Matcher, folded, is_named_after
from segboard.io.structures import StructureNames, unknown_structure
from segboard.masks.runs import Runs
from segboard.problems import Problem, Refused
from segboard.scoring.case_files import CaseFiles
from segboard.scoring.case_scoring import score_case, score_missing
from segboard.scoring.manifest import Manifest
from segboard.scoring.parallel import useful_threads
from segboard.scoring.reference import Reference
from segboard.scoring.results import CaseScore


class Predictions(ExitStack):
    """A folder, an archive or one file, open until the `with` block ends.

    `problems` and `notes` are about the upload as a whole, and `cases` are those to score. No
    problem or note, here or from a case, depends on the contents of a reference mask.
    `left_out` are the reference's other cases, where the manifest has only some.
    """

    def __init__(
        self,
        source: Source,
        manifest: Manifest,
        declarations: Declarations = NO_DECLARATIONS,
        name: str = "",
        left_out: Iterable[str] = (),
    ) -> None:
        super().__init__()
        self.manifest, self.declarations = manifest, declarations
        label_classes(manifest.protocol, declarations)  # refuses a wrong map once, not in each case
        sizes = [manifest.max_case_bytes(case) for case in manifest.grids]
        self._largest = max(sizes)
        budget = Budget(max(sizes), manifest.max_archive_bytes())
        with ExitStack() as cleanup:
            contents = open_contents(source, manifest.limits, budget, cleanup, name=name)
            self.push(cleanup.pop_all())
        self.problems = list(contents.problems)
        self._volumes = {volume.name: volume for volume in contents.volumes}
        matcher = Matcher(manifest.grids, left_out)
        only_case = next(iter(manifest.grids)) if len(manifest.grids) == 1 else None
        self._layout = prediction_layout(
            list(self._volumes), matcher, manifest.protocol, declarations.pattern, self._values_in
        )
        self.notes: list[str] = []
        self._match_by_uid(contents.volumes)
        if only_case and not self._layout.placed and not declarations.pattern:
            self._take_as(only_case, contents)
        spare = self._spare(contents.spare, matcher)
        self._datasets = dataset_json.among(contents.others)
        self.files: dict[str, list[VolumeFile]] = defaultdict(list)
        self._sort([*contents.volumes, *spare])
        masks = {file: case for file, (case, role) in self._layout.placed.items() if role == MASK}
        if not (declarations.label_map or declarations.pattern or self._datasets):
            self.problems += unknown_structure(masks, self._values_in, manifest.protocol)
        is_filled = manifest.missing == "worst"
        self.cases = [case for case in manifest.grids if is_filled or case in self.files]

    def _match_by_uid(self, volumes: list[VolumeFile]) -> None:
        """A DICOM file says which scan it was drawn on, and that outweighs its name."""
        files = [file for file in volumes if (row := names.format_of(file.name)) and row.has_series]
        if not files:
            return
        from segboard.io.formats.dicom import identifiers

        grids, placed = self.manifest.grids, self._layout.placed
        ids, by_series = {folded(case): case for case in grids}, defaultdict(list)
        for case, grid in grids.items():
            by_series[grid.series].append(case)
        for file in files:
            own = identifiers(file)
            named = [placed[file.name][0]] if file.name in placed else []
            on_scan = by_series.get(own[0], []) if own else []
            if len(on_scan) == 1 and on_scan != named:
                placed[file.name] = on_scan[0], MASK
            elif not named and (cases := [ids[folded(one)] for one in own if folded(one) in ids]):
                placed[file.name] = cases[0], MASK

    def _take_as(self, case: str, contents: Contents) -> None:
        """One file, or one folder of structures, need not be named after the only case."""
        files = list(self._volumes)
        found = StructureNames(self.manifest.protocol).among(files, self._values_in)
        is_one_folder = {its.owner for its in found.files.values()} == {""}
        if is_one_folder or contents.is_one_file:
            roles = {file: Role("structure", its.name) for file, its in found.files.items()}
            self._layout.placed = {
                f: (case, role) for f, role in (roles or {files[0]: MASK}).items()
            }
            self._layout.unnamed = {case: list(found.unnamed)}
            self.notes.append(
                f"{names.listing(self._layout.placed, 3)} was taken as the only case, {case}"
            )

    def _spare(self, files: list[VolumeFile], matcher: Matcher) -> list[VolumeFile]:
        """A file of a secondary format is a preview, unless its case has no other."""
        volumes, protocol = {file.name: file for file in files}, self.manifest.protocol
        self._volumes |= volumes
        pattern, settled = self.declarations.pattern, {c for c, _ in self._layout.placed.values()}
        layout = prediction_layout(list(volumes), matcher, protocol, pattern, self._values_in)
        taken = {file: its for file, its in layout.placed.items() if its[0] not in settled}
        self._layout.placed |= taken
        return [volumes[file] for file in taken]

    def _sort(self, volumes: list[VolumeFile]) -> None:
        cases, placed = self.manifest.grids, self._layout.placed
        for volume in volumes:
            if volume.name in placed:
                self.files[placed[volume.name][0]].append(volume)
        renamed = (
            []
            if self.notes
            else [
                f"{files[0].name} as {case}"
                for case, files in self.files.items()
                if not is_named_after(files[0].name, case)
            ]
        )
        unnamed = {file for files in self._layout.unnamed.values() for file in files}
        unmatched = [v.name for v in volumes if v.name not in placed and v.name not in unnamed]
        if unnamed:
            stems = sorted(set(map(names.stem, unnamed)))
            self.notes.append(f"not in the protocol, and left out: {names.listing(stems)}")
        if renamed:
            self.notes.append(f"taken by a part of the name: {names.listing(renamed, 3)}")
        if unmatched:
            self.notes.append(f"matching no case, and left out: {names.listing(unmatched)}")
        missing = [case for case in cases if case not in self.files]
        if missing and (self.manifest.missing == "refuse" or not self.files):
            strays = f" These match no case: {names.listing(unmatched)}." if unmatched else ""
            message = (
                f"there is no prediction for {names.listing(missing, 1000)}. "
                f"Add one file for each case, named like {missing[0]}.nii.gz.{strays}"
            )
            self.problems.append(Problem("", "missing_case", message))
        elif missing and self.manifest.missing == "skip":
            self.notes.append(f"without a prediction, and skipped: {names.listing(missing)}")

    @property
    def useful_threads(self) -> int:
        grids, files = self.manifest.grids, self.files
        threads = [
            useful_threads(grids[case], file.member) for case in files for file in files[case]
        ]
        return median_high(threads or [1])

    def score(self, reference: Reference) -> CaseScore:
        protocol = self.manifest.protocol
        if reference.case not in self.files:
            return score_missing(protocol, reference)
        return score_case(
            protocol, reference, self.decode(reference.case, reference.truth(protocol))
        )

    def mask(self, reference: Reference) -> Runs:
        """The prediction as it is scored against `reference.mask`."""
        if reference.case not in self.files:
            return Runs.empty(reference.window.shape)
        return reference.without_ignored(self.decode(reference.case).mask.cropped(reference.window))

    def decode(self, case: str, truth: Runs | None = None) -> Decoded:
        """Without `truth`, all is read now. With it, `maps` are read when they are scored."""
        manifest, files = self.manifest, self.files[case]
        declarations = self._declarations_of(case)
        decoder = Decoder(manifest.protocol, declarations, manifest.grids[case], truth)
        return CaseFiles(
            case, files, decoder, manifest, self._layout, self._volumes, self._values_in
        ).decode()

    def _declarations_of(self, case: str) -> Declarations:
        dataset = self._datasets.get(self.files[case][0].name.rpartition("/")[0])
        if dataset is None:
            return self.declarations
        return dataset_json.declared_by(dataset, self.manifest.protocol, self.declarations)

    def _values_in(self, file: str) -> set[int] | None:
        limits, protocol = self.manifest.limits, self.manifest.protocol
        try:
            with open_volume(self._volumes[file], limits, self._largest, protocol) as volume:
                return distinct_values(volume, len(protocol.labels))
        except Refused:
            return None
