"""An upload, matched to the cases of a manifest. `score`, `check` and the server all read it so."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from statistics import median_high

from segboard.declarations import NO_DECLARATIONS, Declarations
from segboard.io import names
from segboard.io.archives.contents import Contents, Source, VolumeFile, open_contents
from segboard.io.archives.tars import Budget
from segboard.io.channels import label_classes
from segboard.io.decoding import Decoded, Decoder, Opener
from segboard.io.formats.readers import open_volume
from segboard.io.matching import Matcher, is_named_after
from segboard.io.nnunet import decode_nnunet
from segboard.masks.runs import Runs
from segboard.problems import Problem, Refused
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
        sizes = [self._max_bytes(case) for case in manifest.grids]
        budget = Budget(max(sizes), manifest.limits.tar_factor * sum(sizes))
        with ExitStack() as cleanup:
            contents = open_contents(source, manifest.limits, budget, cleanup, name=name)
            self.push(cleanup.pop_all())
        self.problems = list(contents.problems)
        self.notes: list[str] = []
        self.files: dict[str, list[VolumeFile]] = defaultdict(list)
        self._match(contents, Matcher(manifest.grids, left_out))
        is_filled = manifest.missing == "worst"
        self.cases = [case for case in manifest.grids if is_filled or case in self.files]

    def _match(self, contents: Contents, matcher: Matcher) -> None:
        cases = self.manifest.grids
        unmatched, renamed = [], []
        for volume in contents.volumes:
            case = matcher.case_of(volume.name)
            if case is None and contents.is_one_file and len(cases) == 1:
                (case,) = cases
                self.notes.append(f"{volume.name} was taken as the only case, {case}")
            elif case is not None and not is_named_after(volume.name, case):
                renamed.append(f"{volume.name} as {case}")
            if case is None:
                unmatched.append(volume.name)
            else:
                self.files[case].append(volume)
        if renamed:
            self.notes.append(f"taken by a part of the name: {names.listing(renamed, 3)}")
        if unmatched:
            self.notes.append(f"matching no case, and left out: {names.listing(unmatched)}")
        missing = [case for case in cases if case not in self.files]
        if missing and (self.manifest.missing == "refuse" or not self.files):
            strays = f" These match no case: {names.listing(unmatched)}." if unmatched else ""
            message = (
                f"there is no prediction for {names.listing(missing, 1000)}. Add one file a case, "
                f"named like {missing[0]}.nii.gz.{strays}"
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
        return score_case(protocol, reference, self.decode(reference.case, reference.marked))

    def mask(self, reference: Reference) -> Runs:
        """The prediction as it is scored against `reference.mask`."""
        if reference.case not in self.files:
            return Runs.empty(reference.window.shape)
        return reference.without_ignored(self.decode(reference.case).mask)

    def decode(self, case: str, truth: Runs | None = None) -> Decoded:
        files = sorted(self.files[case], key=lambda file: names.suffix(file.name) != ".npz")
        decoder = Decoder(
            self.manifest.protocol, self.declarations, self.manifest.grids[case], truth
        )
        first, *others = (self._opener(case, file) for file in files)
        if not others:
            decoded = decoder.decode(first)
        elif not self._is_nnunet_pair(files, first):
            rest = names.listing(file.name for file in files[1:])
            message = (
                f"is a prediction for {case}, and so is {rest}. "
                "Send one file a case, without the scans."
            )
            raise Refused.because("duplicate_case", message, files[0].name)
        elif "probabilities" in self.manifest.kinds:
            decoded = decode_nnunet(decoder, first, others[0])
        else:
            decoded = decoder.decode(others[0])
        if decoded.kind not in self.manifest.kinds:
            message = f"holds {decoded.kind}, but this phase takes only {self.manifest.kinds[0]}."
            raise Refused.because("wrong_kind", message, files[0].name)
        return decoded

    def _is_nnunet_pair(self, files: list[VolumeFile], first: Opener) -> bool:
        if [names.suffix(file.name) == ".npz" for file in files] != [True, False]:
            return False
        with first() as volume:
            return volume.convention == "nnunet"

    def _opener(self, case: str, file: VolumeFile) -> Opener:
        limits, protocol = self.manifest.limits, self.manifest.protocol
        return partial(
            open_volume, file, limits, self._max_bytes(case), protocol, self.manifest.grids[case]
        )

    def _max_bytes(self, case: str) -> int:
        grid, protocol = self.manifest.grids[case], self.manifest.protocol
        # The `slices` layout pads a short axis up to the crop.
        voxels = max(math.prod(grid.shape), (protocol.crop or 0) ** 2 * max(grid.shape))
        channels = max(len(protocol.labels) + 1, len(protocol.regions))
        return self.manifest.limits.member_bytes(voxels * channels)
