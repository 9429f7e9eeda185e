"""The challenges' presets on full-size masks, on one core: python -m benchmarks.challenges

Arguments choose presets, or the parts `peer` and `poor`. Times are CPU seconds.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import nibabel as nib
import numpy as np

import segboard
from benchmarks import challenge_sets as sets
from benchmarks.challenge_sets import Files, brains, challenge_set, kidneys
from benchmarks.datasets import SIDES, Pair, data, moved_set, voxels
from benchmarks.harness import (
    SEGBOARD,
    inflating_seconds,
    ms,
    peak_megabytes,
    print_table,
    run,
    times,
    use_one_core,
)
from tests.geometry.oracles import poor_prediction


def as_they_are(*paths: str) -> Files:
    for side, path in zip(SIDES, paths, strict=True):
        yield f"{side}/case", nib.load(data() / path)


small_brain = partial(
    as_they_are, "brats/reference/Brain_002/Brain_002_seg.nii.gz", "brats/isen/Brain_002.nii.gz"
)
spine = partial(as_they_are, "spine/reference/spine.nii.gz", "spine/model/spine.nii.gz")

# Each preset's masks, and the CPU seconds that its official code was measured to take for such a
# case. That code is not run here. Some of its figures leave out reading the files; ours never do.
JOBS: dict[str, tuple[Callable[[], Files], float]] = {
    "isles22": (partial(brains, (1, 1, 1)), 0.49),
    "isles24": (partial(brains, (1, 1, 1)), 0.60),
    "wmh2017": (partial(brains, (2, 1, 1)), 2.64),
    "brats2024": (partial(brains, (1, 2, 3)), 22.2),
    "brats2024-met": (partial(brains, (1, 2, 3)), 7.47),
    "brats2024-men-rt": (partial(brains, (1, 0, 1)), 2.19),
    "autopet": (partial(kidneys, 1, 1), 0.98),
    "autopet3": (partial(kidneys, 1, 1), 1.33),
    "hecktor2022": (partial(kidneys, 1, 2), 1.15),
    "hntsmrg2024": (partial(kidneys, 1, 2), 1.07),
    "lits": (partial(kidneys, 1, 2), 2.14),
    "flare22": (sets.organs, 4.1),
    "toothfairy2": (sets.teeth, 470),
    "topcow": (sets.vessels, 1.1),
    "atm22": (sets.airways, 15.7),
    "curvas": (sets.raters, 9.7),
    "monai": (small_brain, 1.1),
    "nnunet": (small_brain, 0.07),
    "metrics-reloaded": (small_brain, 9.8),
    "panoptica": (small_brain, 0.30),
    "instances": (spine, 0.14),
}
# Between them, these have every geometric metric but clDice, whose cost is scikit-image's.
ON_POOR_MASKS = ("isles24", "wmh2017", "brats2024", "brats2024-met", "lits", "monai", "panoptica")


def own_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def command_seconds(work: Callable[[], object]) -> tuple[float, object]:
    """The CPU time of the processes that `work` starts, and its result."""
    before, result, after = os.times(), work(), os.times()
    return sum(after[2:4]) - sum(before[2:4]), result


def preset_row(preset: str) -> list[str]:
    files, official = JOBS[preset]
    folders = challenge_set(preset, files)
    score = partial(segboard.score, *folders, preset, jobs=1)
    cases = len(score().cases)
    ours = min(own_seconds(score) for _ in range(3)) / cases
    inflating = inflating_seconds(folders[0].parent.rglob("*.gz")) / cases
    ratios = times(official / ours), times(ours / inflating)
    return [f"`{preset}`", ms(official), ms(ours), ms(inflating), *ratios]


def peer_row() -> list[str]:
    def pairs() -> list[Pair]:
        folders = challenge_set("brats2024", JOBS["brats2024"][0])
        return list(zip(*(sorted(folder.iterdir()) for folder in folders), strict=True))

    folders = moved_set("BraTS-2018-in-1-2-3", pairs, 250, quick=False)
    script = partial(run, sys.executable, "-m", "benchmarks.instance_peer", *folders, 1, 2, 3)
    command = partial(run, SEGBOARD, "score", *folders, "--protocol", "panoptica", "--json")
    ours, result = min(command_seconds(command) for _ in range(2))
    theirs, printed = command_seconds(script)
    found = json.loads(result)["summary"]["panoptic_quality"]
    assert np.allclose([found[label] for label in "123"], np.float64(printed.split()))
    inflating = inflating_seconds(folders[0].parent.rglob("*.gz"), 1)
    return ["250 brains", *(f"{s:.2f}" for s in (theirs, ours, inflating)), times(theirs / ours)]


def poor_masks(kind: str, labels: list[int]) -> Files:
    brain = np.minimum(voxels(nib.load(sets.ordinary_brains()[0][0])), labels[-1])
    reference = np.pad(brain, [(8, 8), (8, 8), (0, 0)])
    if kind == "noise":
        prediction = poor_prediction("noise", reference, labels)
    else:
        # Rods of three voxels, too far apart for one dilation to join them.
        prediction = np.zeros_like(reference)
        prediction[:252:6, ::4, ::4].flat[:100_000] = labels[-1]
        prediction[1:252:6] = prediction[2:252:6] = prediction[:252:6]
        if kind.endswith("on both sides"):
            reference = np.roll(prediction, 1, axis=0)
    yield "reference/case", sets.image(reference)
    yield "predictions/case", sets.image(prediction)


def poor_rows() -> Iterator[list[str]]:
    for preset in ON_POOR_MASKS:
        labels = sorted(segboard.load_protocol(preset).labels.values())[:3] or [1, 2, 3]
        cells = []
        for kind in ("noise", "100,000 components", "100,000 components on both sides"):
            folders = challenge_set(f"{kind}-{len(labels)}", partial(poor_masks, kind, labels))
            command = SEGBOARD, "score", *folders, "--protocol", preset
            seconds, peak = command_seconds(partial(peak_megabytes, *command))
            cells.append(f"{seconds:.1f} s, {peak:.0f} MB")
        yield [f"`{preset}`", *cells]


def main() -> None:
    use_one_core()
    chosen = sys.argv[1:] or [*JOBS, "peer", "poor"]
    if presets := [name for name in chosen if name in JOBS]:
        header = ["ms a case", "official code", "segboard", "inflating", "speed-up", "÷ inflating"]
        print_table(header, map(preset_row, presets))
    if "peer" in chosen:
        header = ["`panoptica`, seconds", "SimpleITK and cc3d", "`segboard score`", "inflating"]
        print_table([*header, "speed-up"], [peer_row()])
    if "poor" in chosen:
        header = ["noise", "100,000 predicted components", "100,000 on both sides"]
        print_table(["`segboard score`, 256×256×155", *header], poor_rows())


if __name__ == "__main__":
    main()
