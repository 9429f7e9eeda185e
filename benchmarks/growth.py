"""Ten times the cases, and two cores, through the command: python -m benchmarks.growth"""

from functools import partial

from benchmarks.datasets import SOURCES, large_set
from benchmarks.harness import SEGBOARD, peak_megabytes, print_table, run, side_by_side, times


def growth_row(name: str) -> list[str]:
    source = SOURCES[name]
    usual, tenfold = (
        [
            SEGBOARD,
            "score",
            *large_set(name, count, quick=True),
            "--protocol",
            source.surface_protocol,
        ]
        for count in (source.usual_size, 10 * source.usual_size)
    )
    commands = {
        "usual": [*usual, "--jobs=1"],
        "tenfold": [*tenfold, "--jobs=1"],
        "two": [*tenfold, "--jobs=2"],
    }
    seconds = side_by_side({key: partial(run, *command) for key, command in commands.items()}, 1)
    return [
        f"{name} {source.usual_size}, `{source.surface_protocol}`",
        f"{seconds['usual']:.2f}",
        f"{seconds['tenfold']:.2f}",
        times(seconds["tenfold"] / seconds["usual"]),
        " → ".join(f"{peak_megabytes(*commands[key]):.0f}" for key in ("usual", "tenfold")),
        times(seconds["tenfold"] / seconds["two"]),
    ]


def main() -> None:
    header = [
        "set",
        "seconds",
        "ten times the cases",
        "ratio",
        "peak MB",
        "gain from a second core",
    ]
    print_table(header, map(growth_row, SOURCES))


if __name__ == "__main__":
    main()
