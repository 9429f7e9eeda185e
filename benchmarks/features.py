"""Each preset and command through each interface, on one core: python -m benchmarks.features"""

import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np

import segboard
from benchmarks.datasets import brats_softmax, built, data, large_set, real_pairs
from benchmarks.harness import (
    SEGBOARD,
    inflate,
    ms,
    print_table,
    run,
    side_by_side,
    times,
    use_one_core,
)
from benchmarks.servers import create_challenge, upload_to_leaderboard, wait_until_idle, zip_of
from segboard.protocols import preset_names
from tests.processes import Installation, Program
from tests.services import wait_until

TEAMS = (f"team-{number}" for number in itertools.count())


class Job(NamedTuple):
    name: str
    protocol: str
    reference: Path
    predictions: Path


def remade(
    name: str, folder: Path, change: Callable[[np.ndarray], np.ndarray], suffix: str = ".nii.gz"
) -> Path:
    def build(destination: Path) -> None:
        for path in folder.iterdir():
            image = nib.load(path)
            changed = nib.Nifti1Image(change(np.asanyarray(image.dataobj)), image.affine)
            changed.to_filename(destination / path.name.replace(".nii.gz", suffix))

    return built(name, build)


def preset_jobs() -> Iterator[Job]:
    """Every preset on a set of the usual size."""
    brats, kits = large_set("BraTS"), large_set("KiTS")
    sets = {
        "acdc": large_set("ACDC"),
        "amos": large_set("AMOS"),
        "brats2023": [remade(f"2023-{f.name}", f, lambda mask: np.minimum(mask, 3)) for f in brats],
        "brats": brats,
        "kits19": (remade("kits19", kits[0], lambda mask: np.where(mask == 3, 1, mask)), kits[1]),
        "kits": kits,
    }
    for preset in preset_names():
        folders = next(folders for family, folders in sets.items() if family in preset)
        yield Job(f"`{preset}`", preset, *folders)


def other_jobs(folder: Path) -> Iterator[Job]:
    """Inputs unlike those that the engine was tuned on."""
    rng = np.random.default_rng(0)
    reference, predictions = large_set("BraTS", 20)

    def ragged(mask: np.ndarray) -> np.ndarray:
        return np.where(rng.random(mask.shape) < 0.3, np.roll(mask, (3, 2, 2), (0, 1, 2)), mask)

    def softmax(mask: np.ndarray) -> np.ndarray:
        weights = np.exp(6 * (mask[..., None] == np.arange(4)) + rng.normal(size=(*mask.shape, 4)))
        return np.float32(weights / weights.sum(axis=-1, keepdims=True))

    yield Job(
        "ragged masks, `brats2020`", "brats2020", reference, remade("ragged", predictions, ragged)
    )
    yield Job(
        "float labels, `brats2020`",
        "brats2020",
        reference,
        remade("float", predictions, np.float32),
    )
    plain = remade("plain", predictions, np.asarray, ".nii")
    yield Job("uncompressed, `brats2020`", "brats2020", reference, plain)
    hearts = large_set("ACDC")
    yield Job("softmax, `iac-acdc`", "iac-acdc", hearts[0], remade("soft", hearts[1], softmax))
    one_reference, one_softmax = brats_softmax()
    yield Job("softmax, `iac-brats`", "iac-brats", one_reference.parent, one_softmax.parent)
    for name, labels, predicted in (("totalseg", 117, "fast"), ("spine", 208, "model")):
        lines = (f"label_{label} = {label}" for label in range(1, labels + 1))
        protocol = folder / f"{name}.toml"
        metrics = "metrics = { dice = {}, hd95 = {}, nsd = {} }"
        protocol.write_text("\n".join([f'name = "{name}"', metrics, "[labels]", *lines]))
        what = f"{name}, {labels} labels, Dice, HD95 and NSD"
        yield Job(what, str(protocol), data() / name / "reference", data() / name / predicted)


def job_row(site: Installation, server: Program, number: int, job: Job) -> list[object]:
    files = [*job.reference.iterdir(), *job.predictions.iterdir()]
    for path in files:
        path.read_bytes()  # into the page cache
    options = {"protocol": job.protocol, "crop": "none"}
    library = partial(segboard.score, job.reference, job.predictions, **options)
    first = min(job.reference.iterdir()), min(job.predictions.iterdir())
    one_case = side_by_side({"": partial(segboard.score, *first, **options)})[""]
    slug, arguments = f"job-{number}", [f"--{key}={value}" for key, value in options.items()]
    seconds = side_by_side(
        {
            "inflating": lambda: inflate(path for path in files if path.suffix == ".gz"),
            "library": library,
            "command": partial(run, SEGBOARD, "score", job.reference, job.predictions, *arguments),
            "loading": partial(create_challenge, site, slug, job.reference, job.protocol),
        },
        rounds=1,
    )
    wait_until_idle(server)
    seconds["server"] = upload_to_leaderboard(site, slug, next(TEAMS), zip_of(job.predictions))
    wait_until_idle(server)
    ratio = times(seconds["library"] / seconds["inflating"])
    return [job.name, len(files) // 2, ms(one_case), *map(ms, seconds.values()), ratio]


def scans() -> Path:
    """Five BraTS cases with synthetic MRI in four modalities."""

    def build(folder: Path) -> None:
        rng, image = np.random.default_rng(0), nib.load(real_pairs("BraTS")[0][0])
        head = sum((axis / 80) ** 2 for axis in np.ogrid[-120:120, -120:120, -77:78]) < 1
        for case in range(5):
            nib.save(image, folder / f"case_{case}_seg.nii.gz")
            for ending in ("t1", "t1ce", "t2", "flair"):
                scan = np.int16(rng.normal(500, 90, head.shape) * head)
                nib.save(
                    nib.Nifti1Image(scan, image.affine), folder / f"case_{case}_{ending}.nii.gz"
                )

    return built("scans", build)


def organizer_rows(site: Installation, server: Program) -> Iterator[list[str]]:
    """The other commands and the pages, on BraTS 250 under `brats2020` with ten entries."""
    reference, predictions = large_set("BraTS")
    organizer, archive = site.add_user("organizer"), zip_of(predictions)
    create_challenge(site, "brains", reference, "brats2020")
    run(SEGBOARD, "challenge", "add-organizer", "brains", "organizer")
    for _ in range(10):
        upload_to_leaderboard(site, "brains", next(TEAMS), archive)
    wait_until_idle(server)
    phase = "/challenges/brains/phases/main"
    os.environ["SEGBOARD_TOKEN"] = organizer["Authorization"].split()[1]
    to, tables = ["--to", site.url + phase], sorted((data() / "touchstone").iterdir())
    compare = ["compare", *tables, "--missing=skip"]
    commands = {
        "`check`": ["check", predictions, *to],
        "`submit`, until it prints the scores": ["submit", predictions, *to],
        "`prepare`, 5 cases of 4 scans": [
            "prepare",
            scans(),
            site.folder / "inputs",
            "--protocol=iac-brats",
            "--labels",
            scans(),
        ],
        "`compare`, 19 tables of 743 scans": compare,
        "the same with `--report`": [*compare, "--report", site.folder / "report.html"],
    }
    for name, command in commands.items():
        yield [name, ms(side_by_side({"": partial(run, SEGBOARD, *command)}, 2)[""])]
        wait_until_idle(server)
    ((entry,),) = site.query("SELECT max(id) FROM submissions")
    pages = {
        "challenge list": "/",
        "challenge": "/challenges/brains",
        "phase": phase,
        "upload page": f"{phase}/submit",
        "submissions": f"{phase}/submissions",
        "submission": f"/submissions/{entry}",
        "leaderboard": f"{phase}/leaderboard",
        "analysis": f"{phase}/analysis",
        "head to head": f"{phase}/analysis/head-to-head?a={entry}&b={entry - 2}",
        "viewer": f"/submissions/{entry}/viewer?case=case_00000",
        "teams": "/challenges/brains/teams",
        "audit log": "/challenges/brains/audit",
        "example archive": f"/api/v1{phase}/example",
        "report": f"/api/v1{phase}/report",
        "export": "/api/v1/challenges/brains/export",
    }
    for name, path in pages.items():
        get = partial(site.http.get, path, headers=organizer, follow_redirects=True)
        yield [f"GET {name}", ms(side_by_side({"": lambda get=get: get().raise_for_status()})[""])]
    start = time.perf_counter()
    change = {"protocol": (None, "iac-brats")}
    site.http.post(f"/api/v1{phase}/versions", files=change, headers=organizer).raise_for_status()
    retired = "SELECT id FROM versions WHERE status = 'retired'"
    wait_until(lambda: site.query(retired), "the new version", 300)
    yield ["rescoring 12 entries under `iac-brats`", ms(time.perf_counter() - start)]


def main() -> None:
    use_one_core()
    header = [
        "ms",
        "cases",
        "one case, library",
        "inflating",
        "library",
        "command",
        "loading the reference",
        "upload to leaderboard",
        "library ÷ inflating",
    ]
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        jobs = [*preset_jobs(), *other_jobs(Path(folder))]
        server = site.serve()
        others = list(organizer_rows(site, server))
        print_table(header, (job_row(site, server, *numbered) for numbered in enumerate(jobs)))
        print_table(["BraTS 250, ten entries", "ms"], others)


if __name__ == "__main__":
    main()
