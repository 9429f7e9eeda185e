"""Each preset and kind of mask through each interface, on one core: python -m benchmarks.presets"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.challenges import JOBS as CHALLENGE_JOBS
from benchmarks.datasets import (
    Pair,
    changed_tenfold,
    data,
    first_cases,
    moved_set,
    on_voxels,
    remade,
    tenfold,
    three_sizes,
    voxels,
)
from benchmarks.harness import by_size, inflating_seconds, print_table, times, use_one_core
from benchmarks.interfaces import INTERFACES, load_references, scoring_seconds, worst_growth
from benchmarks.servers import wait_until_idle
from segboard.protocols import preset_names
from tests.processes import Installation, Program

# A row's title, its protocol, and folders of ten times the usual cases.
Job = tuple[str, str, Pair]
AS_IT_IS = on_voxels(np.asarray)


def preset_jobs() -> Iterator[Job]:
    in_2023_labels = on_voxels(lambda mask: np.minimum(mask, 3))
    without_cysts = on_voxels(lambda mask: np.where(mask == 3, 1, mask))
    sets = {
        "acdc": tenfold("ACDC"),
        "amos": tenfold("AMOS"),
        "brats2023": changed_tenfold("BraTS", "2023", in_2023_labels, in_2023_labels),
        "brats": tenfold("BraTS"),
        "kits19": changed_tenfold("KiTS", "2019", without_cysts, AS_IT_IS),
        "kits": tenfold("KiTS"),
    }
    # The others need files of their own, and `benchmarks.challenges` times them.
    for preset in preset_names():
        if preset not in CHALLENGE_JOBS and any(family in preset for family in sets):
            yield f"`{preset}`", preset, next(sets[family] for family in sets if family in preset)


def untuned_jobs(folder: Path) -> Iterator[Job]:
    """Inputs unlike those that the engine was tuned on."""
    rng = np.random.default_rng(0)

    def ragged(mask: np.ndarray) -> np.ndarray:
        return np.where(rng.random(mask.shape) < 0.3, np.roll(mask, (3, 2, 2), (0, 1, 2)), mask)

    def thick(image: nib.Nifti1Image) -> nib.Nifti1Image:
        return image.slicer[:, :, ::5]

    def write_softmax(path: Path, image: nib.Nifti1Image) -> None:
        one_hot = voxels(image)[..., None] == np.arange(4)
        weights = np.exp(6 * one_hot + rng.normal(size=one_hot.shape))
        softmax = np.float32(weights / weights.sum(axis=-1, keepdims=True))
        nib.Nifti1Image(softmax, image.affine).to_filename(path.with_suffix(".nii.gz"))

    for title, changes in {
        "ragged masks": (AS_IT_IS, on_voxels(ragged)),
        "5 mm slices": (thick, thick),
        "float labels": (AS_IT_IS, on_voxels(np.float32)),
    }.items():
        variant = title.replace(" ", "-")
        yield f"{title}, `brats2020`", "brats2020", changed_tenfold("BraTS", variant, *changes)
    reference, predictions = (first_cases(side, 250) for side in tenfold("BraTS"))
    plain = remade("plain-250", predictions, lambda to, image: nib.save(image, f"{to}.nii"))
    yield "uncompressed, `brats2020`", "brats2020", (reference, plain)
    hearts, labels = tenfold("ACDC")
    yield "softmax, `iac-acdc`", "iac-acdc", (hearts, remade("softmax-600", labels, write_softmax))
    for name, count, predicted in (("totalseg", 117, "fast"), ("spine", 208, "model")):
        lines = (f"label_{label} = {label}" for label in range(1, count + 1))
        protocol = folder / f"{name}.toml"
        metrics = "metrics = { dice = {}, hd95 = {}, nsd = {} }"
        protocol.write_text("\n".join([f'name = "{name}"', metrics, "[labels]", *lines]))
        pair = tuple(min((data() / name / side).iterdir()) for side in ("reference", predicted))
        folders = moved_set(name, [pair].copy, 200, quick=True)
        yield f"{count} labels, Dice, HD95 and NSD", str(protocol), folders


def row(site: Installation, server: Program, title: str, protocol: str, folders: Pair) -> list[str]:
    sizes, seconds = three_sizes(*folders), defaultdict(list)
    for reference, predictions in sizes.values():
        for path in [*reference.iterdir(), *predictions.iterdir()]:
            path.read_bytes()  # into the page cache
        slug, loading = load_references(site, reference, protocol)
        timed = scoring_seconds(site, slug, protocol, reference, predictions)
        for column, taken in (timed | {"loading": loading}).items():
            seconds[column].append(taken)
    wait_until_idle(server)
    masks, given = (inflating_seconds(side.glob("*.gz"), 2) for side in list(sizes.values())[1])
    limits = masks + given, masks + given, given, masks
    ratios = (
        times(taken[1] / limit) if limit else "–"
        for taken, limit in zip(seconds.values(), limits, strict=True)
    )
    return [
        title,
        f"{list(sizes)[1]}",
        *(
            f"{by_size(taken)} ({ratio})"
            for taken, ratio in zip(seconds.values(), ratios, strict=True)
        ),
        worst_growth(seconds.values()),
    ]


def main() -> None:
    use_one_core()
    header = ["ms", "usual cases", *INTERFACES, "loading the reference", "worst growth"]
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        jobs = [*preset_jobs(), *untuned_jobs(Path(folder))]
        chosen = [job for job in jobs if any(word in job[0] for word in sys.argv[1:] or [""])]
        server = site.serve()
        wait_until_idle(server)
        print_table(header, (row(site, server, *job) for job in chosen))


if __name__ == "__main__":
    main()
