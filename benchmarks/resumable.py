"""A large upload, cut twice, through `segboard submit`: `python -m benchmarks.resumable`.

The predictions are synthetic, uncompressed probabilities of BraTS's size. It needs three times
the upload's size in temporary disk space.
"""

import json
import math
import os
import tempfile
import time
import zipfile
from pathlib import Path

import click
import nibabel
import numpy as np

import segboard
from benchmarks.harness import SEGBOARD, megabytes, print_table, run
from tests.flaky_link import flaky_link
from tests.processes import Installation

SHAPE = (240, 240, 155)
CLASSES = 4
PROTOCOL = "iac-acdc"
MAX_GROWTH_MEGABYTES = 100


def write_cases(reference: Path, archive: Path, count: int) -> None:
    reference.mkdir()
    with zipfile.ZipFile(archive, "w") as members:
        for case in range(count):
            mask = np.zeros(SHAPE, np.uint8, order="F")
            for label in range(1, CLASSES):
                mask[(slice(60 + 10 * label + case % 9, 150 - 10 * label),) * 3] = label
            nibabel.save(nibabel.Nifti1Image(mask, np.eye(4)), reference / f"case_{case}.nii.gz")
            one_hot = np.roll(mask, 2, axis=0)[..., None] == np.arange(CLASSES)
            soft = np.where(one_hot, np.float32(0.97), np.float32(0.01))
            members.writestr(f"case_{case}.nii", nibabel.Nifti1Image(soft, np.eye(4)).to_bytes())


@click.command()
@click.option("--gigabytes", default=2.0)
def main(gigabytes: float) -> None:
    with tempfile.TemporaryDirectory() as name, Installation(Path(name)) as site:
        reference, archive = Path(name, "reference"), Path(name, "predictions.zip")
        write_cases(
            reference, archive, math.ceil(gigabytes * 1e9 / (math.prod(SHAPE) * CLASSES * 4))
        )
        size = archive.stat().st_size
        run(
            SEGBOARD,
            "challenge",
            "create",
            "test",
            "--protocol",
            PROTOCOL,
            "--reference",
            reference,
        )
        os.environ["SEGBOARD_TOKEN"] = json.loads(run(SEGBOARD, "user", "add", "a", "--json"))[
            "token"
        ]
        server = site.serve()
        before, began = megabytes(server.pid, "VmRSS"), time.perf_counter()
        with flaky_link(site.url, [size // 3, size * 2 // 3]) as link:
            phase = f"{link.url}/challenges/test/phases/main"
            found = json.loads(run(SEGBOARD, "submit", archive, "--to", phase, "--json"))
        seconds, growth = time.perf_counter() - began, megabytes(server.pid, "VmHWM") - before
        offline = segboard.score(reference, archive, PROTOCOL).summary
    assert link.cuts == []
    assert found["summary"]["soft_dice"]["mean"] == round(offline["soft_dice"]["mean"], 4)
    print_table(
        ["upload, cut twice", "sent, MB", "check, upload and score, s", "web process grew, MB"],
        [[f"{size / 1e6:,.0f} MB", f"{link.sent / 1e6:,.0f}", f"{seconds:.1f}", f"{growth:.0f}"]],
    )
    if growth >= MAX_GROWTH_MEGABYTES:
        raise click.ClickException(f"The web process grew by {MAX_GROWTH_MEGABYTES} MB or more.")


if __name__ == "__main__":
    main()
