"""Check real PyTorch and MONAI objects, for which the tests have only stand-ins.

python -m benchmarks.tensors

It prints each check that passed, and stops at the first that fails.
"""

import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from monai import metrics, transforms
from monai.data import DataLoader, Dataset, decollate_batch
from torch import distributed

import segboard
from benchmarks.datasets import data

PROTOCOL = "kits23"
KEYS = "label", "prediction"
CASES = "00004", "00005", "00011"


def files(case: str) -> dict[str, object]:
    return {
        "id": f"case_{case}",
        "label": data() / f"kits/reference/case_{case}/segmentation.nii.gz",
        "prediction": data() / f"kits/kits19/prediction_{case}.nii.gz",
    }


def loader(*more: object, **options: object) -> DataLoader:
    steps = transforms.Compose([transforms.LoadImaged(KEYS, ensure_channel_first=True), *more])
    return DataLoader(Dataset(list(map(files, CASES)), steps), **options)


def check(what: str, ours: object, expected: object) -> None:
    np.testing.assert_allclose(ours, expected, rtol=1e-4, err_msg=what)
    print(f"- {what}")


def check_refused(what: str, work: partial[object]) -> None:
    try:
        work()
    except segboard.Refused:
        print(f"- {what} is refused")
    else:
        raise AssertionError(what)


def means(result: segboard.Result) -> list[float | None]:
    return [row["mean"] for case in result.cases.values() for row in case.values()]


def functions() -> None:
    batch = next(iter(loader()))
    a, b = (batch[key] > 0 for key in KEYS)
    spacing = a.pixdim[0].tolist()
    expected = float(metrics.compute_hausdorff_distance(b, a, True, spacing=spacing))
    check("a MetaTensor's spacing", segboard.hd(a, b), expected)
    narrow = b.to(torch.bfloat16).requires_grad_()
    check("bfloat16 with gradients", segboard.hd(a, narrow), expected)
    check("one-hot", segboard.hd(transforms.AsDiscrete(to_onehot=2)(a[0]), b), expected)
    check("Dice", segboard.dice(a, b), float(metrics.compute_dice(b, a)))
    for what, change in {
        "a permuted MetaTensor": lambda x: x.permute(0, 1, 4, 3, 2),
        "a MetaTensor's slice": lambda x: x[0, :, 30],
        "an interpolated MetaTensor": partial(torch.nn.functional.interpolate, scale_factor=0.5),
    }.items():
        check_refused(what, partial(segboard.hd, change(a.float()), change(b.float())))
    turned = transforms.Flip(1)(b[0])
    check_refused("a pair in two orientations", partial(segboard.dice, a[0], turned))


def batches() -> None:
    resize = transforms.Resized(KEYS, (48, 96, 96), mode="nearest")
    batch = next(iter(loader(resize, batch_size=3)))
    items = decollate_batch(batch)
    spacings = [item["label"].pixdim.tolist() for item in items]
    labels, argmax = (batch[key].long() for key in KEYS)
    one_hot = torch.stack([argmax[:, 0] == label for label in range(4)], dim=1)
    softmax = (5.0 * one_hot).requires_grad_().to(torch.bfloat16).softmax(dim=1)

    def scored(*arguments: object) -> list[float | None]:
        accumulator = segboard.Accumulator(PROTOCOL)
        accumulator.add(batch["id"], *arguments)
        return means(accumulator.result())

    expected = scored(labels.numpy(), argmax.numpy(), spacings)
    check("a resized batch and a bfloat16 softmax", scored(labels, softmax), expected)
    lists = ([item[key] for item in items] for key in KEYS)
    check("a decollated batch", scored(*lists), expected)
    stacked = (torch.stack([item[key] for item in items]) for key in KEYS)
    check_refused("torch.stack of MetaTensors", partial(scored, *stacked))


def process(rank: int, meeting: str) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    sampler = torch.utils.data.DistributedSampler(CASES)  # which repeats one of the three
    accumulator, parts = segboard.Accumulator(PROTOCOL), [None, None]
    for batch in loader(sampler=sampler):
        accumulator.add(batch["id"], batch["label"], batch["prediction"])
    distributed.all_gather_object(parts, accumulator)
    if rank == 0:
        folders, cases = (data() / "kits/reference", data() / "kits/kits19"), map(files, CASES)
        expected = segboard.score(*folders, PROTOCOL, cases=[case["id"] for case in cases])
        check("two processes", means(parts[0].merge(*parts[1:]).result()), means(expected))
    distributed.destroy_process_group()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    functions()
    batches()
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(process, (Path(folder, "meeting"),), nprocs=2)
