"""A small synthetic challenge, with any number of entries that all score differently."""

import gzip

import nibabel
import numpy as np

import segboard
from app.core.database import session
from app.submissions.models import Submission
from tests.hostile import zipped

PROTOCOL = """
name = "blocks"
title = "Synthetic blocks"

[labels]
outer = 1
inner = 2

[metrics.dice]

[ranking]
scheme = "mean"
metrics = ["dice"]
"""


def mask_file(*seed, side=32, label=2):
    chance = np.random.default_rng(seed)
    mask = np.zeros((side,) * 3, np.uint8)
    for value, margin in ((1, side // 8), (label, side // 4)):
        bounds = chance.integers(margin, margin + side // 6, (3, 2))
        mask[tuple(slice(low, side - high) for low, high in bounds)] = value
    return gzip.compress(nibabel.Nifti1Image(mask, np.diag([2, 2, 3, 1])).to_bytes(), 1)


class Contest:
    def __init__(self, installation, slug="test", cases=16, side=32, owner=None):
        self.folder = installation.folder / slug
        self.side = side
        self.names = [f"case_{case:03}.nii.gz" for case in range(cases)]
        self.reference = self.folder / "reference"
        self.reference.mkdir(parents=True)
        for name, data in self.files(0).items():
            (self.reference / name).write_bytes(data)
        self.protocol = self.folder / "protocol.toml"
        self.protocol.write_text(PROTOCOL)
        options = ["--protocol", self.protocol, "--reference", self.reference]
        options += ["--owner", owner] if owner else []
        installation.command("challenge", "create", slug, *options)

    def files(self, entry, **options):
        return {
            name: mask_file(entry, case, side=self.side, **options)
            for case, name in enumerate(self.names)
        }

    def archive(self, entry, **options):
        return zipped(self.files(entry, **options))

    def offline(self, archive):
        """The summary that `segboard score` gives."""
        path = self.folder / "offline.zip"
        path.write_bytes(archive)
        return segboard.score(self.reference, path, self.protocol, jobs=1).summary


def stored_summary(number):
    """At full precision, which no participant is shown."""
    with session() as db:
        return db.get_one(Submission, number).scores[-1].public_summary
