import shutil

import numpy as np
import pytest

import segboard
from segboard.io.archives.member import Member
from segboard.masks.grid import Grid
from segboard.scoring import parallel
from tests import plain


@pytest.mark.parametrize(
    ("shape", "name", "size", "threads"),
    [
        ((216, 256, 10), "heart.nii.gz", 5_000, 1),
        ((216, 256, 10), "softmax.npz", 3_000_000, 6),
        ((240, 240, 155), "brain.nii.gz", 15_000, 2),
        ((240, 240, 155), "brain.nii", 8_928_352, 2),
        ((512, 512, 600), "abdomen.nii.gz", 700_000, 8),
    ],
)
def test_threads_follow_the_work_that_releases_the_gil(monkeypatch, shape, name, size, threads):
    monkeypatch.setattr(parallel, "usable_cores", lambda: 8)
    grid = Grid.of(shape, np.eye(4), (1, 1, 1))
    assert parallel.useful_threads(grid, Member(name, size, open)) == threads


def test_threads_that_share_an_archive_give_the_same_scores_and_problems(tmp_path):
    rng = np.random.default_rng(0)
    for side in ("reference", "predictions"):
        for case in range(40):
            mask = plain.boxes(rng, (30, 24, 12), [1, 2, 3])
            plain.save(tmp_path / f"{side}/case_{case}.nii.gz", mask, np.eye(4))
    archive = shutil.make_archive(tmp_path / "entry", "zip", tmp_path / "predictions")

    def score(jobs, **options):
        return segboard.score(tmp_path / "reference", archive, "kits23", jobs=jobs, **options)

    def problems(jobs):
        with pytest.raises(segboard.Refused) as refusal:
            score(jobs, channels="tumor", layout="-ikj")
        return refusal.value.problems

    assert score(5) == score(1)
    assert len(problems(1)) == 40
    assert problems(5) == problems(1)
