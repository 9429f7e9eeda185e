"""The plain functions on arrays in memory, against numpy, MONAI, MedPy and mikan-rs, on one core.

python -m benchmarks.functions

Masks are boolean and in C order, as a training loop has them. A peer gets whole arrays, as its
documentation shows, and its value is checked against ours. One that needs seconds runs only once.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import nibabel
import numpy as np

import segboard
from benchmarks.datasets import data
from benchmarks.harness import print_table, times, use_one_core

SECONDS_EACH = 0.2
MAX_MEDPY_VOXELS = 10_000_000  # it takes a distance transform of the whole array, twice


def read(file: str, labels: list[int]) -> tuple[np.ndarray, tuple[float, ...]]:
    image = nibabel.load(data() / file)
    mask = np.ascontiguousarray(np.isin(np.asarray(image.dataobj), labels))
    return mask, tuple(map(float, image.header.get_zooms()))


def pairs() -> Iterator[tuple[str, np.ndarray, np.ndarray, tuple[float, ...]]]:
    brain, spacing = read("brats2018/reference/Brats18_2013_3_1_seg.nii.gz", [1, 2, 4])
    model, _ = read("brats2018/model/Brats18_2013_3_1.nii.gz", [1, 2, 3])
    x, y, z = np.argwhere(brain).mean(axis=0).astype(int)
    for name, part in (
        ("a small slice", np.s_[x - 32 : x + 32, y - 32 : y + 32, z]),
        ("a slice", np.s_[:, :, z]),
        ("a patch", np.s_[x - 32 : x + 32, y - 32 : y + 32, z - 32 : z + 32]),
        ("a brain's tumour", np.s_[:]),
    ):
        yield name, brain[part].copy(), model[part].copy(), spacing[: brain[part].ndim]
    kidneys, spacing = read("kits/reference/case_00004/segmentation.nii.gz", [1, 2, 3])
    yield "kidneys", kidneys, read("kits/kits19/prediction_00004.nii.gz", [1, 2])[0], spacing


def best_seconds(work: Callable[[], object]) -> tuple[float, float]:
    """The shortest of as many runs as fit into a moment, and the value."""
    best, deadline = float("inf"), time.perf_counter() + SECONDS_EACH
    while best == float("inf") or time.perf_counter() < deadline:
        start = time.perf_counter()
        value = work()
        best = min(best, time.perf_counter() - start)
    return best, float(value)


def overlap_peers(a: np.ndarray, b: np.ndarray) -> dict[str, dict[str, Callable[[], object]]]:
    count = np.count_nonzero
    return {
        "dice": {"numpy": lambda: 2 * count(a & b) / (count(a) + count(b))},
        "iou": {"numpy": lambda: count(a & b) / count(a | b)},
    }


def distance_peers(
    a: np.ndarray, b: np.ndarray, spacing: tuple[float, ...]
) -> dict[str, dict[str, Callable[[], object]]]:
    import mikan
    import torch
    from medpy.metric import binary
    from monai import metrics

    tensors = [torch.from_numpy(mask)[None, None] for mask in (b, a)]
    options = {"include_background": True, "spacing": spacing}
    hausdorff = partial(metrics.compute_hausdorff_distance, *tensors, **options)
    mean = partial(metrics.compute_average_surface_distance, *tensors, symmetric=True, **options)
    peers = {
        "hd": {"MONAI": hausdorff},
        "hd95": {"MONAI": partial(hausdorff, percentile=95)},
        "assd": {"MONAI": mean},
        "nsd": {"MONAI": partial(metrics.compute_surface_dice, *tensors, [1.0], **options)},
    }

    def with_mikan(name: str) -> float:
        evaluator = mikan.ArrayEvaluator(a.view(np.uint8), b.view(np.uint8), spacing[::-1])
        return evaluator.labels(1).metrics(name)

    for name in ("hd", "hd95", "assd"):
        if a.size <= MAX_MEDPY_VOXELS and (name == "hd95" or a.size < MAX_MEDPY_VOXELS / 10):
            peers[name]["MedPy"] = partial(getattr(binary, name), b, a, spacing)
        if a.ndim == 3:
            peers[name]["mikan-rs"] = partial(with_mikan, name)
    return peers


def rows() -> Iterator[list[str]]:
    for title, a, b, spacing in pairs():
        for name, peers in (overlap_peers(a, b) | distance_peers(a, b, spacing)).items():
            ours = partial(getattr(segboard, name), a, b, *[spacing] * ("numpy" not in peers))
            # MONAI's conventions; the other peers differ from it in the first of them.
            as_monai = {"hd95": {"directions": "max"}, "nsd": {"surface": "voxel"}}.get(name, {})
            ours()
            seconds, _ = best_seconds(ours)
            timed = {peer: best_seconds(work) for peer, work in peers.items()}
            for peer in timed.keys() - {"mikan-rs"}:
                expected = ours(**as_monai if peer == "MONAI" else {})
                np.testing.assert_allclose(timed[peer][1], expected, rtol=1e-4, err_msg=peer)
            fastest = min(timed, key=timed.__getitem__)
            yield [
                f"{title}, {'×'.join(map(str, a.shape))}",
                f"`{name}`",
                f"{seconds * 1000:.3g}",
                f"{timed[fastest][0] * 1000:,.{3 if timed[fastest][0] < 0.1 else 4}g} ({fastest})",
                times(timed[fastest][0] / seconds),
            ]


if __name__ == "__main__":
    use_one_core()
    warnings.simplefilter("ignore")
    print_table(["masks", "function", "segboard, ms", "the fastest peer, ms", "speed-up"], rows())
