"""The tables of the performance page, and the speed targets: python -m benchmarks.headline"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import segboard
from benchmarks.datasets import SOURCES, Pair, first_cases, large_set, tenfold
from benchmarks.harness import (
    ms,
    print_table,
    seconds_and_megabytes,
    side_by_side,
    times,
    use_one_core,
)
from benchmarks.in_checkout import HERE, best_in_turns, measure, score_command
from benchmarks.small_cases import PICTURE_SIDE, discs, tiny_volumes
from benchmarks.whole_sets import WholeSet, command_seconds, whole_sets

TINY_CASES, PICTURES = 1000, 10_000
# What is measured, its figure in each checkout, the target, and whether this checkout meets it.
Target = tuple[str, list[str], str, bool]


class Growth(NamedTuple):
    """Of the command. The lists have one figure for each checkout."""

    title: str
    usual_megabytes: float
    megabytes: float
    one_core: list[float]
    two_cores: list[float]

    @property
    def gains(self) -> list[float]:
        return [one / two for one, two in zip(self.one_core, self.two_cores, strict=True)]


def begin(section: str) -> None:
    print(f"<!-- benchmarks.{section} -->", flush=True)


def first(folders: Pair, count: int) -> Pair:
    return first_cases(folders[0], count), first_cases(folders[1], count)


def print_whole_sets(sets: list[WholeSet]) -> None:
    def against_peer(one: WholeSet, seconds: float) -> str:
        return f"{seconds:.2f} s, {times(one.peer_seconds / seconds)}"

    begin("headline.sets")
    header = ["test set", "fastest peer", "command", "upload to leaderboard"]
    rows = (
        [
            one.title,
            f"{one.peer_seconds:.1f} s ({one.peer})",
            against_peer(one, one.command[0]),
            against_peer(one, one.upload[0]),
            "{:.2f} + {:.2f} s".format(*one.inflating),
        ]
        for one in sets
    )
    print_table([*header, "inflating references + predictions"], rows)
    begin("headline.summary")
    pairs = zip(sets[: len(sets) // 2], sets[len(sets) // 2 :], strict=True)
    rows = (
        [f"{both[0].name}, {both[0].cases} cases", *(against_peer(s, s.command[0]) for s in both)]
        for both in pairs
    )
    print_table(["test set", "Dice", "with the challenge's surface metric"], rows)


def whole_set_targets(sets: list[WholeSet]) -> Iterator[Target]:
    for one in sets:
        if one.name == "BraTS":
            aim, gains = 10 if one.is_dice else 35, [one.peer_seconds / s for s in one.upload]
            title = f"upload over the fastest peer, {one.title}"
            yield title, list(map(times, gains)), f"{aim}×", gains[0] >= aim
        else:
            figures, aim = [f"{s:.2f} s" for s in one.upload], one.upload[-1] / 1.5
            yield f"upload, {one.title}", figures, f"{aim:.2f} s", one.upload[0] <= aim
    for one in sets:
        figures, aim = [f"{s:.2f} s" for s in one.command], 1.1 * one.command[-1]
        yield f"command, {one.title}", figures, f"{aim:.2f} s", one.command[0] <= aim


def small_jobs(checkouts: list[Path], brains: Pair, share: int) -> list[Target]:
    """Prints their table."""
    one_brain = (*first(brains, 1), "brats2020")
    start_up = command_seconds(checkouts, one_brain)
    [upload] = measure(HERE, "uploads", [one_brain])

    cases = TINY_CASES // share
    jobs = [(*tiny_volumes(cases, seed), "iac-brats") for seed in range(5)]
    fixed = [min(own) / cases for own in best_in_turns(checkouts, "calls", jobs)]

    folders = discs(PICTURES // share)
    files = [path for folder in folders for path in folder.iterdir()]
    contenders = {
        "Pillow": lambda: sum(np.asarray(Image.open(file)).size for file in files),
        "segboard": partial(segboard.score, *folders, "isic2018", jobs=1),
    }
    pillow, pictures = side_by_side(contenders, rounds=2).values()
    png = f"{len(files) // 2:,} PNG pairs of {PICTURE_SIDE}×{PICTURE_SIDE}, `isic2018`"

    begin("headline.small")
    rows = [
        ["one BraTS case, `brats2020`, by the command", ms(start_up[0])],
        ["the same, from upload to leaderboard", ms(upload)],
        ["each case of a set of tiny volumes, `iac-brats`", ms(fixed[0])],
        [png, ms(pictures)],
        ["Pillow, only decoding those files", ms(pillow)],
    ]
    print_table(["job", "ms"], rows)
    ratio, absent = pictures / pillow, ["–"] * len(checkouts[1:])
    return [
        ("fixed cost of a case", [f"{ms(s)} ms" for s in fixed], "0.3 ms", fixed[0] <= 0.0003),
        (f"{png}, over Pillow", [times(ratio), *absent], "2×", ratio <= 2),
        ("upload of one BraTS case", [f"{upload:.2f} s", *absent], "0.3 s", upload <= 0.3),
    ]


def growth(checkouts: list[Path], name: str, share: int, cores: list[int]) -> Growth:
    protocol, usual = SOURCES[name].surface_protocol, SOURCES[name].usual_size // share
    folders = first(tenfold(name), 10 * usual)
    for path in (path for folder in folders for path in folder.iterdir()):
        path.read_bytes()  # into the page cache

    def on(count: int, checkout: Path, sides: Pair) -> tuple[float, float]:
        """The best of three runs, or of fewer once they have taken three seconds."""
        os.sched_setaffinity(0, cores[-count:])
        runs: list[tuple[float, float]] = []
        while len(runs) < 3 and sum(seconds for seconds, _ in runs) < 3:
            runs.append(seconds_and_megabytes(*score_command(checkout, (*sides, protocol))))
        return min(runs)

    one, two = ([on(count, each, folders) for each in checkouts] for count in (1, 2))
    return Growth(
        f"{name}, {10 * usual:,} cases, `{protocol}`",
        on(1, HERE, first(folders, usual))[1],
        one[0][1],
        *([seconds for seconds, _ in runs] for runs in (one, two)),
    )


def print_growth(grown: list[Growth]) -> None:
    begin("headline.growth")
    header = ["ten times the usual set", "one core, s", "two cores, s", "gain"]
    rows = (
        [
            one.title,
            f"{one.one_core[0]:.2f}",
            f"{one.two_cores[0]:.2f}",
            times(one.gains[0]),
            f"{one.usual_megabytes:.0f} → {one.megabytes:.0f}",
        ]
        for one in grown
    )
    print_table([*header, "peak MB, usual set → this one"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, help="a checkout of 0.1.0, with its own .venv")
    parser.add_argument("--share", type=int, default=1, help="divide the number of cases by this")
    options = parser.parse_args()
    checkouts = [HERE, options.released.resolve()] if options.released else [HERE]
    cores, share = sorted(os.sched_getaffinity(0)), options.share
    use_one_core()

    names = "KiTS", "AMOS", "BraTS"
    sets = {name: first(large_set(name), SOURCES[name].usual_size // share) for name in names}
    print_whole_sets(whole := whole_sets(checkouts, sets))
    targets = [*whole_set_targets(whole), *small_jobs(checkouts, sets["BraTS"], share)]
    print_growth(grown := [growth(checkouts, name, share, cores) for name in SOURCES])
    for one in grown:
        gains = list(map(times, one.gains))
        targets.append((f"a second core, {one.title}", gains, "1.7×", one.gains[0] >= 1.7))
    if options.released:
        begin("headline.targets")
        rows = (
            [what, *both, aim, "yes" if is_met else "no"] for what, both, aim, is_met in targets
        )
        print_table(["", "now", "0.1.0", "target", "met"], rows)
    if share == 1:
        begin("functions")
        subprocess.run([sys.executable, "-m", "benchmarks.functions"], check=True)


if __name__ == "__main__":
    main()
