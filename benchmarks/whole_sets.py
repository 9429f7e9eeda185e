"""Usual test sets against a peer's script, on one core: python -m benchmarks.whole_sets"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import segboard
from benchmarks import dice_peers, surface_peers
from benchmarks.datasets import SOURCES, large_set
from benchmarks.harness import (
    SEGBOARD,
    inflating_seconds,
    print_table,
    run,
    seconds_of,
    side_by_side,
    times,
    use_one_core,
)
from benchmarks.servers import create_challenge, upload_to_leaderboard, wait_until_idle, zip_of
from tests.processes import Installation, Program

# The speed-ups aimed at, for the command and for the server.
TARGETS = {
    ("AMOS", "Dice"): (10, 20),
    ("BraTS", "Dice"): (4, 10),
    ("KiTS", "Dice"): (12, 20),
    ("AMOS", "surfaces"): (20, 30),
    ("BraTS", "surfaces"): (15, 25),
    ("KiTS", "surfaces"): (30, 40),
}


def peer_scripts(name: str, metrics: str, folders: tuple[Path, Path]) -> dict[str, list[object]]:
    """Every Dice peer; of the surface peers, the one that is fastest on a small case, warm."""
    python = [sys.executable, "-m"]
    if metrics == "Dice":
        labels = segboard.load_protocol(SOURCES[name].dice_protocol).labels.values()
        return {p: [*python, dice_peers.__name__, p, *folders, *labels] for p in dice_peers.PEERS}
    protocol = segboard.load_protocol(SOURCES[name].surface_protocol)
    case = min(folders[0].iterdir(), key=lambda path: path.stat().st_size).name
    pair = [folder / case for folder in folders]
    peers = [peer for peer in surface_peers.PEERS if peer != "MedPy"]
    trial = side_by_side(
        {p: partial(surface_peers.score_with, p, *pair, protocol) for p in peers}, 2
    )
    peer = min(trial, key=trial.__getitem__)
    return {peer: [*python, surface_peers.__name__, peer, *folders, protocol.name]}


def rows(site: Installation, server: Program, name: str, metrics: str) -> Iterator[list[str]]:
    source, folders = SOURCES[name], large_set(name)
    protocol = source.dice_protocol if metrics == "Dice" else source.surface_protocol
    slug, archive = f"{name}-{metrics}".lower(), zip_of(folders[1])
    create_challenge(site, slug, folders[0], protocol)
    uploads = []
    for _ in range(3):
        wait_until_idle(server)
        uploads.append(upload_to_leaderboard(site, slug, archive))
    wait_until_idle(server)
    command = [SEGBOARD, "score", *folders, "--protocol", protocol, "--crop", "none"]
    own = seconds_of(partial(run, *command), 3)
    references, predictions = (inflating_seconds(folder.iterdir()) for folder in folders)
    scripts = peer_scripts(name, metrics, folders)
    peers = side_by_side({peer: partial(run, *script) for peer, script in scripts.items()}, 1)
    peer = min(peers, key=peers.__getitem__)
    doors = {"command": (own, references + predictions), "server": (min(uploads), predictions)}
    for (door, (seconds, limit)), target in zip(doors.items(), TARGETS[name, metrics], strict=True):
        yield [
            f"{name} {source.usual_size}, `{protocol}`, {door}",
            f"{peers[peer]:.1f} ({peer})",
            f"{seconds:.2f}",
            times(peers[peer] / seconds),
            f"{target}×",
            times(peers[peer] / limit),
            times(seconds / limit),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["AMOS", "BraTS", "KiTS"])
    chosen = [key for key in TARGETS if key[0] in parser.parse_args().names]
    use_one_core()
    header = [
        "seconds",
        "fastest peer",
        "segboard",
        "speed-up",
        "target",
        "speed-up of inflating alone",
        "÷ inflating",
    ]
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        server = site.serve()
        print_table(header, (row for key in chosen for row in rows(site, server, *key)))


if __name__ == "__main__":
    main()
