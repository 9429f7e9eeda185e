"""From files to Dice and a surface metric, warm and on one core: python -m benchmarks.surfaces"""

import argparse
from collections.abc import Iterator
from functools import partial
from math import isclose

import segboard
from benchmarks.challenge_sets import brains, challenge_set
from benchmarks.datasets import SOURCES, real_pairs
from benchmarks.harness import inflating_seconds, ms, print_table, side_by_side, times, use_one_core
from benchmarks.surface_peers import PEERS, Scores, score_with


def peer_rows(name: str, most_pairs: int | None) -> Iterator[list[str]]:
    """Against the peers on whole volumes, and then on bounding boxes."""
    pairs = real_pairs(name)[:most_pairs]
    protocol = segboard.load_protocol(SOURCES[name].surface_protocol)
    with_hd95 = protocol.adjusted(extra_metrics=["hd95"])
    answers: dict[str, list[dict[str, Scores]]] = {}

    def ours(chosen: segboard.Protocol) -> list[segboard.Result]:
        return [segboard.score(*pair, chosen, jobs=1) for pair in pairs]

    def theirs(peer: str, boxed: bool) -> None:
        answers[peer] = [score_with(peer, *pair, protocol, boxed=boxed) for pair in pairs]

    results = ours(with_hd95)
    for boxed in (False, True):
        # MedPy would take two distance transforms of the whole volume for each region.
        peers = [peer for peer in PEERS if boxed or peer != "MedPy"]
        seconds = side_by_side(
            {
                "segboard": partial(ours, protocol),
                "with hd95": partial(ours, with_hd95),
            }
            | {peer: partial(theirs, peer, boxed) for peer in peers},
            rounds=1 if name == "KiTS" else 3,
        )
        seconds["inflating"] = inflating_seconds(path for pair in pairs for path in pair)
        for peer in peers:
            check_agreement(peer, answers[peer], results)
        yield [
            f"{name}, `{protocol.name}`, {len(pairs)} pair{'s' * (len(pairs) > 1)}",
            "bounding boxes" if boxed else "whole volumes",
            *(
                ms(seconds[key] / len(pairs)) if key in seconds else "not run"
                for key in ("inflating", "segboard", "with hd95", *PEERS)
            ),
            times(min(seconds[peer] for peer in peers) / seconds["segboard"]),
            times(seconds["segboard"] / seconds["inflating"]),
        ]


def check_agreement(
    peer: str, answers: list[dict[str, Scores]], results: list[segboard.Result]
) -> None:
    """On Dice, and on the surface metric where the peer's definition is the protocol's."""
    metric = {"MedPy": "hd95", "surface-distance": "nsd"}.get(peer)
    for answer, result in zip(answers, results, strict=True):
        for region, (dice, value) in answer.items():
            assert isclose(dice, result.summary["dice"][region], abs_tol=1e-6), peer
            if metric in result.summary:
                assert isclose(value, result.summary[metric][region], abs_tol=1e-5), peer


def lesion_row() -> list[str]:
    pairs = real_pairs("BraTS")
    in_2023 = challenge_set("brats2024", partial(brains, (1, 2, 3)))
    pairs_2023 = list(zip(*(sorted(side.iterdir()) for side in in_2023), strict=True))
    old, new = map(segboard.load_protocol, ("brats2020", "brats2023"))
    seconds = side_by_side(
        {
            "old": lambda: [segboard.score(*pair, old, jobs=1) for pair in pairs],
            "new": lambda: [segboard.score(*p, new, jobs=1) for p in pairs_2023],
        },
        rounds=9,
    )
    each = (ms(total / len(pairs)) for total in seconds.values())
    return [f"BraTS, {len(pairs)} pairs", *each, times(seconds["new"] / seconds["old"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, help="at most this many of each source")
    parser.add_argument("--sources", nargs="+", default=["BraTS", "AMOS", "KiTS"])
    arguments = parser.parse_args()
    use_one_core()
    print_table(
        [
            "ms a case",
            "peers get",
            "inflating",
            "segboard",
            "with `hd95`",
            *PEERS,
            "speed-up",
            "÷ inflating",
        ],
        (row for name in arguments.sources for row in peer_rows(name, arguments.pairs)),
    )
    print_table(["ms a case", "`brats2020`", "`brats2023`", "ratio"], [lesion_row()])


if __name__ == "__main__":
    main()
