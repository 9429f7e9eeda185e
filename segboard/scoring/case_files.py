"""From the files that an upload has for one case to its mask."""

from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from segboard.declarations import Declarations
from segboard.io import names, structures
from segboard.io.archives.member import VolumeFile
from segboard.io.decoding import Decoded, Decoder, Opener
from segboard.io.formats.readers import open_volume
from segboard.io.labels import distinct_values
from segboard.io.layouts import MASK, Layout, Role, duplicates, marked_as_masks
from segboard.io.matching import MASK_WORDS, OUTPUT_WORDS
from segboard.io.nnunet import decode_nnunet
from segboard.io.probability_maps import Channel, ProbabilityMaps
from segboard.io.stacks import as_stack
from segboard.io.structures import ValuesIn
from segboard.masks.runs import Runs
from segboard.problems import Refused
from segboard.scoring.manifest import Manifest

MAX_SCANS = 16  # of a case's files, so many are looked into


@dataclass(frozen=True)
class CaseFiles:
    """`layout`, `volumes` and `values_in` are those of the whole upload."""

    case: str
    files: list[VolumeFile]
    decoder: Decoder
    manifest: Manifest
    layout: Layout
    volumes: dict[str, VolumeFile]
    values_in: ValuesIn

    def decode(self) -> Decoded:
        manifest = self.manifest
        by_role: dict[Role, list[VolumeFile]] = defaultdict(list)
        for file in self.files:
            by_role[self.layout.placed[file.name][1]].append(file)
        masks = by_role.pop(MASK, [])
        for role, files in by_role.items():
            if rivals := files[1:] or (masks if role.kind == "structure" else []):
                raise self._duplicates(role, [files[0], *rivals])
        parts = {role: files[0] for role, files in by_role.items()}
        named = {role.name: file.name for role, file in parts.items() if role.kind == "structure"}
        maps = {role.name: file for role, file in parts.items() if role.kind == "probabilities"}
        if maps:
            self._require_every_file(maps, has_labels=bool(masks or named))
        if named:
            decoded = self._structures(named)
        else:
            with _explaining(self.decoder.declarations):
                decoded = self._masks(masks)
        if maps and "probabilities" in manifest.kinds:
            decoded = self._with_maps(decoded, maps)
        if decoded.kind not in manifest.kinds:
            message = f"holds {decoded.kind}, but this phase takes only {manifest.kinds[0]}."
            raise Refused.because("wrong_kind", message, self.files[0].name)
        return decoded

    def _masks(self, files: list[VolumeFile]) -> Decoded:
        if min(self.decoder.grid.shape) > 1:
            files = as_stack(files)
        files = sorted(files, key=lambda file: names.suffix(file.name) != ".npz")
        first, *others = (self._opener(file) for file in files)
        if not others:
            return self.decoder.decode(first)
        if self._is_nnunet_pair(files, first):
            if "probabilities" in self.manifest.kinds:
                return decode_nnunet(self.decoder, first, others[0])
            return self.decoder.decode(others[0])
        marked = marked_as_masks([file.name for file in files], MASK_WORDS | OUTPUT_WORDS)
        scans = [f for f in files[:MAX_SCANS] if f.name not in marked and self._is_scan(f)]
        kept = [file for file in files if file not in scans]
        if not scans or not kept:
            raise self._duplicates(MASK, files)
        decoded = self._masks(kept)
        return replace(decoded, notes=[*decoded.notes, "the scans beside it were left out"])

    def _structures(self, files: dict[str, str]) -> Decoded:
        notes = []

        def read(file: str) -> Runs:
            with self._opener(self.volumes[file])() as volume:
                values, own_notes = self.decoder.values(volume)
                notes.extend(own_notes)
                return structures.binary(values)

        unnamed = (
            f for f in self.layout.unnamed.get(self.case, ()) if self.values_in(f) is not None
        )
        mask, own_notes = structures.joined(files, unnamed, read, self.decoder.protocol)
        notes += [*own_notes, *self.decoder.map_notes(by_name=True)]
        return Decoded(mask, "labels", list(dict.fromkeys(notes)))

    def _require_every_file(self, maps: Container[str], *, has_labels: bool) -> None:
        files = self.manifest.protocol.files
        lacking = [pattern for name, pattern in files.probabilities.items() if name not in maps]
        lacking += [] if has_labels else [str(files.labels)]
        if lacking:
            paths = names.listing(pattern.replace("{id}", self.case) for pattern in lacking)
            raise Refused.because("missing_file", f"{self.case} also needs {paths}. Add it.")

    def _with_maps(self, labels: Decoded, files: dict[str, VolumeFile]) -> Decoded:
        """The labels as they were sent, with one file of probabilities for each."""
        protocol, placements, channels = self.decoder.protocol, [], []
        for name, file in files.items():
            channels.append(Channel(self._opener(file), 0, protocol.class_names.index(name)))
            with channels[-1].open() as volume:
                placements.append(replace(self.decoder.one_channel(volume), notes=[]))
                if placements[-1] != placements[0]:
                    message = "has its voxels in another order than the case's other probabilities."
                    raise Refused.because("wrong_geometry", f"{message} Save them all alike.")
        maps = ProbabilityMaps(channels, placements[0], len(protocol.class_labels))
        if self.decoder.truth is None:
            maps.check()
        return replace(labels, kind="probabilities", maps=maps)

    def _duplicates(self, role: Role, files: list[VolumeFile]) -> Refused:
        rivals = [file.name for file in files]
        return Refused([duplicates(self.case, role, rivals, list(self.volumes), "--pattern")])

    def _is_scan(self, file: VolumeFile) -> bool:
        try:
            with self._opener(file)() as volume:
                distinct_values(volume, len(self.manifest.protocol.labels))
        except Refused as refusal:
            return refusal.problems[0].code == "not_a_mask"
        return False

    def _is_nnunet_pair(self, files: list[VolumeFile], first: Opener) -> bool:
        if [names.suffix(file.name) == ".npz" for file in files] != [True, False]:
            return False
        with first() as volume:
            return volume.convention == "nnunet"

    def _opener(self, file: VolumeFile) -> Opener:
        limits, protocol = self.manifest.limits, self.manifest.protocol
        return partial(
            open_volume,
            file,
            limits,
            self.manifest.max_case_bytes(self.case),
            protocol,
            self.decoder.grid,
        )


@contextmanager
def _explaining(declarations: Declarations) -> Iterator[None]:
    """Files that were converted after nnU-Net wrote them no longer fit its dataset.json."""
    try:
        yield
    except Refused as refusal:
        if not declarations.source:
            raise
        message = (
            f"holds a label that {declarations.source} does not list. If the files already have "
            "the protocol's labels, remove that file."
        )
        raise Refused(
            replace(problem, message=message) if problem.code == "unknown_label" else problem
            for problem in refusal.problems
        ) from None
