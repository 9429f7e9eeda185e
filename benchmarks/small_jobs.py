"""Start-up, and arrays that are already in memory, on one core: python -m benchmarks.small_jobs"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np

import segboard
from benchmarks import dice_peers
from benchmarks.datasets import SOURCES, real_pairs
from benchmarks.harness import SEGBOARD, ms, print_table, run, side_by_side, times, use_one_core

NAMES = ("BraTS", "AMOS", "KiTS")


def median_pair(name: str) -> tuple[Path, Path]:
    pairs = sorted(real_pairs(name), key=lambda pair: pair[0].stat().st_size)
    return pairs[len(pairs) // 2]


def start_up_rows() -> Iterator[list[str]]:
    def row(name: str, ours: list[object], what: str, theirs: list[object]) -> list[str]:
        seconds = side_by_side({"ours": partial(run, *ours), "theirs": partial(run, *theirs)}, 7)
        own, other = seconds.values()
        return [name, ms(own), f"{ms(other)} ({what})", times(own / other)]

    importing = [sys.executable, "-c", "import numpy"]
    yield row("`segboard --help`", [SEGBOARD, "--help"], "`import numpy`", importing)
    for name in NAMES:
        protocol = segboard.load_protocol(SOURCES[name].dice_protocol)
        with (
            tempfile.TemporaryDirectory() as reference,
            tempfile.TemporaryDirectory() as prediction,
        ):
            for folder, path in zip((reference, prediction), median_pair(name), strict=True):
                Path(folder, "case.nii.gz").write_bytes(path.read_bytes())
            script = [sys.executable, "-m", dice_peers.__name__, "SimpleITK", reference, prediction]
            command = [SEGBOARD, "score", reference, prediction, "--protocol", protocol.name]
            yield row(
                f"`segboard score`, one {name} case",
                [*command, "--crop", "none"],
                "SimpleITK script",
                [*script, *protocol.labels.values()],
            )


def array_row(name: str, order: str) -> list[str]:
    import mikan
    import SimpleITK

    protocol = segboard.load_protocol(SOURCES[name].dice_protocol).adjusted("none")
    labels = list(protocol.labels.values())
    arrays = [
        np.asarray(nib.load(path).dataobj).astype(np.uint8, order) for path in median_pair(name)
    ]
    # Each peer gets the layout that suits it, outside the timing.
    in_c_order = [array if order == "C" else array.T for array in arrays]
    images = list(map(SimpleITK.GetImageFromArray, in_c_order))
    peers = {
        "mikan-rs": lambda: (
            mikan.ArrayEvaluator(*in_c_order, (1, 1, 1)).labels(labels).metrics("dice")
        ),
        "SimpleITK": lambda: SimpleITK.LabelOverlapMeasuresImageFilter().Execute(*images),
        "numpy": lambda: dice_peers.numpy_dice(*arrays, labels),
    }
    own = {
        "reading": lambda: [array.max() for array in arrays],
        "ours": lambda: segboard.score_arrays(*arrays, protocol),
    }
    seconds = side_by_side(own | peers, 9)
    tool = min(seconds["mikan-rs"], seconds["SimpleITK"])
    speed_ups = (times(other / seconds["ours"]) for other in (tool, seconds["numpy"]))
    return [f"{name}, {order} order", *map(ms, seconds.values()), *speed_ups]


def main() -> None:
    use_one_core()
    print_table(["whole process, ms", "segboard", "against", "ratio"], start_up_rows())
    header = ["Dice of two arrays, ms", "reading both once", "`score_arrays`", *dice_peers.PEERS]
    header += ["speed-up on the faster tool", "on numpy"]
    print_table(header, (array_row(name, order) for name in NAMES for order in "FC"))


if __name__ == "__main__":
    main()
