"""Poor predictions of a real BraTS case, on one core: python -m benchmarks.poor_predictions"""

import argparse
import tempfile
from math import isclose
from pathlib import Path

import nibabel as nib
import numpy as np

import segboard
from benchmarks.datasets import data
from benchmarks.harness import SEGBOARD, ms, peak_megabytes, print_table, side_by_side, use_one_core
from tests.geometry import oracles

SPACING = (1.0, 1.0, 1.0)


def poor_row(name: str, folder: Path) -> list[str]:
    image = nib.load(max((data() / "brats" / "reference2023").rglob("*.nii.gz")))
    reference = np.asanyarray(image.dataobj)
    prediction = oracles.poor_prediction(name, reference, [1, 2, 3])
    paths = Path(image.get_filename()), folder / "prediction.nii.gz"
    nib.Nifti1Image(prediction, image.affine).to_filename(paths[1])
    protocol = segboard.load_protocol("brats2023")
    masks = {
        region: (np.isin(reference, labels), np.isin(prediction, labels))
        for region, labels in protocol.regions.items()
    }
    # With its defaults, `hd_percentile` is the HD95 of `brats2020`.
    ours = segboard.score(*paths, protocol, metrics=["hd_percentile"]).summary
    expected = {}

    def theirs() -> None:
        expected.update({("hd95", r): oracles.surfel_hd95(*m, SPACING) for r, m in masks.items()})

    seconds = side_by_side(
        {"segboard": lambda: segboard.score(*paths, protocol, jobs=1), "theirs": theirs}, rounds=1
    )
    # The other two oracles are as slow again, so they check one region.
    expected["hd_percentile", "ET"] = np.percentile(
        oracles.voxel_distances(*masks["ET"], SPACING), 95
    )
    for metric, value in oracles.lesion_scores(*masks["ET"], SPACING).items():
        expected[metric, "ET"] = value
    for (metric, region), value in expected.items():
        assert isclose(ours[metric][region], value, abs_tol=1e-6), (name, metric, region)
    peak = peak_megabytes(SEGBOARD, "score", *paths, "--protocol", protocol.name)
    return [name, *map(ms, seconds.values()), f"{peak:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=oracles.POOR_PREDICTIONS)
    names = parser.parse_args().names
    use_one_core()
    header = [
        "poor prediction",
        "all of `brats2023` from files, ms",
        "surface-distance's HD95 from arrays, ms",
        "peak of `segboard score`, MB",
    ]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, (poor_row(name, Path(folder)) for name in names))


if __name__ == "__main__":
    main()
