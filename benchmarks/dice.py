"""From `.nii.gz` files to Dice, in a warm process on one core: python -m benchmarks.dice"""

from functools import partial
from math import isclose

import segboard
from benchmarks.datasets import SOURCES, brats_softmax, real_pairs
from benchmarks.dice_peers import PEERS
from benchmarks.harness import (
    SEGBOARD,
    inflating_seconds,
    ms,
    peak_megabytes,
    print_table,
    seconds_of,
    side_by_side,
    times,
    use_one_core,
)
from segboard.io.formats.nifti import parse_header


def dice_row(name: str) -> list[str]:
    distinct = real_pairs(name)
    # One pair alone would time each tool on caches that the one before had emptied.
    pairs = distinct * (5 if len(distinct) == 1 else 1)
    protocol = segboard.load_protocol(SOURCES[name].dice_protocol).adjusted("none")
    labels = list(protocol.labels.values())
    answers = {}

    def ours() -> None:
        results = []
        for pair in pairs:
            parse_header.cache_clear()  # nothing is carried over from the pair before
            results.append(segboard.score(*pair, protocol, jobs=1))
        answers["segboard"] = [[r.summary["dice"][n] for n in protocol.labels] for r in results]

    def theirs(peer: str) -> None:
        answers[peer] = [PEERS[peer](*pair, labels) for pair in pairs]

    seconds = side_by_side(
        {"segboard": ours} | {peer: partial(theirs, peer) for peer in PEERS},
        rounds=3 if name == "KiTS" else 5,
    )
    seconds = {"inflate": inflating_seconds(path for pair in pairs for path in pair)} | seconds
    for peer in PEERS:
        for own, other in zip(answers["segboard"], answers[peer], strict=True):
            # Tools differ on a label that neither mask has.
            assert all(a == 1 or isclose(a, b) for a, b in zip(own, other, strict=True)), peer
    return [
        f"{name}, {len(distinct)} pair{'s' * (len(distinct) > 1)}",
        *(ms(total / len(pairs)) for total in seconds.values()),
        times(min(seconds[peer] for peer in PEERS) / seconds["segboard"]),
        times(seconds["segboard"] / seconds["inflate"]),
    ]


def softmax_row(crop: int | str) -> list[str]:
    reference, softmax = brats_softmax()
    limit = inflating_seconds([softmax])
    ours = seconds_of(
        partial(segboard.score, reference, softmax, "iac-brats", crop=crop, jobs=1), 5
    )
    size = f"{softmax.stat().st_size / 1e6:.0f} MB gzipped, crop {crop}"
    return [size, ms(limit), ms(ours), times(ours / limit)]


def memory_rows() -> list[list[str]]:
    largest = max(real_pairs("KiTS"), key=lambda pair: pair[0].stat().st_size)
    jobs = {
        "the largest KiTS case, `iac-kits`": (*largest, "--protocol", "iac-kits"),
        "the same, `kits23`": (*largest, "--protocol", "kits23"),
        "the BraTS softmax": (*brats_softmax(), "--protocol", "iac-brats"),
    }
    return [
        [name, f"{peak_megabytes(SEGBOARD, 'score', *arguments, '--crop', 'none'):.0f}"]
        for name, arguments in jobs.items()
    ]


def main() -> None:
    use_one_core()
    header = ["ms a case", "inflating", "segboard", *PEERS, "speed-up", "÷ inflating"]
    print_table(header, map(dice_row, ("KiTS", "BraTS", "AMOS")))
    header = ["soft Dice of a float32 softmax, ms", "inflating", "segboard", "÷ inflating"]
    print_table(header, map(softmax_row, (128, "none")))
    print_table(["peak memory of `segboard score`", "MB"], memory_rows())


if __name__ == "__main__":
    main()
