"""One scoring job through the library, the command and REST, at each of its sizes."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import segboard
from benchmarks.harness import SEGBOARD, run, seconds_of
from benchmarks.servers import create_challenge, upload_to_leaderboard, zip_of
from tests.processes import Installation

INTERFACES = ("library", "command", "REST")
SLUGS = (f"challenge-{number}" for number in itertools.count())


def best_seconds(work: Callable[[], object], budget: float = 4) -> float:
    """Of three rounds, or of fewer once they have taken `budget` seconds."""
    rounds: list[float] = []
    while len(rounds) < 3 and sum(rounds) < budget:
        rounds.append(seconds_of(work))
    return min(rounds)


def load_references(site: Installation, reference: Path, protocol: str) -> tuple[str, float]:
    """The slug of a new challenge, and the seconds that it took."""
    slug = next(SLUGS)
    return slug, seconds_of(partial(create_challenge, site, slug, reference, protocol))


def scoring_seconds(
    site: Installation,
    slug: str,
    protocol: str,
    reference: Path,
    given: Path,
    budget: float = 4,
    **declared: str,
) -> dict[str, float]:
    """`given` is a folder or an archive, and `slug` a challenge that has the same reference."""
    upload = zip_of(given) if given.is_dir() else given.read_bytes()
    options = {"protocol": protocol, "crop": "none", **declared}
    arguments = [f"--{key}={value}" for key, value in options.items()]
    ways = (
        partial(segboard.score, reference, given, **options),
        partial(run, SEGBOARD, "score", reference, given, *arguments),
    )
    seconds = [best_seconds(way, budget) for way in ways]
    seconds.append(upload_to_leaderboard(site, slug, upload, **declared))
    return dict(zip(INTERFACES, seconds, strict=True))


def worst_growth(columns: Iterable[list[float]]) -> str:
    """The largest ratio of the time at ten times the usual size to that at the usual size."""
    return f"{max(seconds[2] / seconds[1] for seconds in columns):.1f}×"
