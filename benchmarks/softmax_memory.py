"""Peak memory on the largest softmaxes: python -m benchmarks.softmax_memory"""

import os
import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

import segboard
from benchmarks.harness import SEGBOARD, megabytes, peak_megabytes, print_table
from benchmarks.servers import create_challenge, wait_until_scored, zip_of
from segboard.io.formats.nifti import write_header
from segboard.masks.grid import Grid
from segboard.scoring.manifest import Manifest
from tests.processes import Installation

PROTOCOL, CLASSES = "kits23", 4


def write(folder: Path, grid: Grid, labels_of: Callable[[int], np.ndarray]) -> None:
    """A reference and its softmax, a slab at a time. Confidence varies inside the organs."""
    noise = np.random.default_rng(0).uniform(0.3, 1, grid.shape[0] * grid.shape[1]).astype("f4")

    @lru_cache(8)
    def slab(content: bytes, channel: int | None) -> bytes:
        labels = np.frombuffer(content, np.uint8)
        if channel is None:
            return igzip.compress(content)
        best = np.where(labels, noise, np.float32(0.9997))
        return igzip.compress(np.where(labels == channel, best, (1 - best) / (CLASSES - 1)))

    for side, channels in (("reference", [None]), ("prediction", range(CLASSES))):
        (folder / side).mkdir()
        with (folder / side / "case.nii.gz").open("wb") as file:
            dtype = "u1" if side == "reference" else "f4"
            file.write(igzip.compress(write_header(grid, dtype, len(channels))))
            for channel in channels:
                for k in range(grid.shape[2]):
                    file.write(slab(labels_of(k).tobytes("F"), channel))
    manifest = Manifest(protocol=segboard.load_protocol(PROTOCOL), grids={"case": grid})
    (folder / "manifest.json").write_text(manifest.model_dump_json())


def synthetic(folder: Path) -> str:
    organs = np.zeros((512, 512), np.uint8)
    organs[100:200, 200:320], organs[120:150, 220:260], organs[170:180, 300:310] = 1, 2, 3
    grid = Grid.of((512, 512, 2000), np.diag([0.8, 0.8, 0.5, 1]), (0.8, 0.8, 0.5))
    write(folder, grid, lambda k: organs * (900 < k < 1200))
    return "synthetic, 512×512×2000"


def largest_kits(folder: Path) -> str:
    masks = Path(os.environ["SEGBOARD_REFERENCE_DATA"], "kits/reference").rglob("*.nii.gz")
    image = max(map(nib.load, masks), key=lambda image: np.prod(image.shape))
    labels = np.asanyarray(image.dataobj).astype(np.uint8)
    grid = Grid.of(image.shape, image.affine, tuple(map(float, image.header.get_zooms())))
    write(folder, grid, lambda k: labels[:, :, k])
    return f"made from a KiTS mask, {'×'.join(map(str, image.shape))}"


def worker_peak(folder: Path) -> float:
    """Of the process that checks and scores the upload."""
    (folder / "server").mkdir()
    with Installation(folder / "server") as site:
        create_challenge(site, "test", folder / "reference", PROTOCOL)
        server, user = site.serve(), site.add_user("team")
        number = site.submit(user, zip_of(folder / "prediction"))
        wait_until_scored(site, number, pause=0.5)
        assert site.submission(user, number)["status"] == "scored"
        return max(megabytes(process.pid, "VmHWM") for process in server.job_processes())


def row(make: Callable[[Path], str]) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        title, given = make(folder), folder / "prediction"
        commands = [
            ("check", given, "--manifest", folder / "manifest.json"),
            ("score", folder / "reference", given, "--protocol", PROTOCOL),
        ]
        peaks = [*(peak_megabytes(SEGBOARD, *command) for command in commands), worker_peak(folder)]
        return [title, *(f"{peak:.0f}" for peak in peaks)]


if __name__ == "__main__":
    print_table(
        ["a softmax of 4 channels, MB", "`check`", "`score`", "worker"],
        map(row, (synthetic, largest_kits)),
    )
