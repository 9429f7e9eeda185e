"""Usual test sets, by the command, by the server and by the fastest peer's script."""

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import segboard
from benchmarks import dice_peers, surface_peers
from benchmarks.datasets import SOURCES, Pair, first_cases, real_pairs
from benchmarks.harness import inflating_seconds, run, seconds_of, side_by_side, without_warnings
from benchmarks.in_checkout import Job, best_in_turns, score_command

# With surfaces, the peers take a minute or more on these sets. They get so many cases, among
# which is each of the real pairs, and their time after starting is scaled up.
PEER_CASES = {"amos22": 4, "brats2020": 100, "kits23": 24}


class WholeSet(NamedTuple):
    """Seconds. `command` and `upload` have one figure for each checkout."""

    name: str
    protocol: str
    cases: int
    peer: str
    peer_seconds: float
    command: list[float]
    upload: list[float]
    inflating: tuple[float, float]  # the references, and the predictions

    @property
    def is_dice(self) -> bool:
        return self.protocol == SOURCES[self.name].dice_protocol

    @property
    def title(self) -> str:
        return f"{self.name}, {self.cases} cases, `{self.protocol}`"


def fastest_peer(name: str, preset: str) -> tuple[str, list[object], list[object]]:
    """By a trial on two real pairs. Also what its script takes before and after the folders."""
    protocol = segboard.load_protocol(preset)
    if preset == SOURCES[name].dice_protocol:
        module, last = dice_peers, list(protocol.labels.values())
        peers = {peer: partial(score, labels=last) for peer, score in dice_peers.PEERS.items()}
    else:
        module, last = surface_peers, [preset]
        # MedPy would take two distance transforms of the whole volume for each region.
        names = surface_peers.PEERS.keys() - {"MedPy"}
        peers = {p: partial(surface_peers.score_with, p, protocol=protocol) for p in names}
    pairs = real_pairs(name)[:2]
    trial = {peer: lambda s=score: [s(*pair) for pair in pairs] for peer, score in peers.items()}
    with without_warnings():
        for score in peers.values():
            score(*real_pairs("ACDC")[0])  # for its imports
        seconds = side_by_side(trial, rounds=3 if module is dice_peers else 1)
    peer = min(seconds, key=seconds.__getitem__)
    return peer, [sys.executable, "-m", module.__name__, peer], last


def peer_seconds(name: str, preset: str, folders: Pair) -> tuple[str, float]:
    peer, script, last = fastest_peer(name, preset)
    cases = len(list(folders[0].iterdir()))

    def on_first(count: int) -> float:
        return seconds_of(partial(run, *script, *(first_cases(f, count) for f in folders), *last))

    if (some := PEER_CASES.get(preset, cases)) >= cases:
        return peer, on_first(cases)
    one, more = on_first(1), on_first(1 + some)
    return f"{peer}, scaled up", one + (more - one) * (cases - 1) / some


def command_seconds(checkouts: list[Path], job: Job) -> list[float]:
    commands = {str(each): partial(run, *score_command(each, job)) for each in checkouts}
    return list(side_by_side(commands).values())


def whole_sets(checkouts: list[Path], sets: dict[str, Pair]) -> list[WholeSet]:
    named = [(name, SOURCES[name].dice_protocol) for name in sets]
    named += [(name, SOURCES[name].surface_protocol) for name in sets]
    jobs = [(*sets[name], protocol) for name, protocol in named]
    limits = {
        name: tuple(inflating_seconds(side.iterdir(), 2) for side in sides)
        for name, sides in sets.items()
    }
    uploads = zip(*best_in_turns(checkouts, "uploads", jobs), strict=True)
    return [
        WholeSet(
            name,
            protocol,
            len(list(job[0].iterdir())),
            *peer_seconds(name, protocol, sets[name]),
            command_seconds(checkouts, job),
            list(upload),
            limits[name],
        )
        for (name, protocol), job, upload in zip(named, jobs, uploads, strict=True)
    ]
