"""The long fault run: `python -m benchmarks.faults`. It needs root, to mount a small disk.

Half of it keeps the files in S3, and half in a folder on a disk that fills up.
"""

import sys
import tempfile
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

import click

from benchmarks.harness import print_table
from tests.production.faults import run_with_folder, run_with_s3


@click.command()
@click.option("--seed", default=1)
@click.option("--teams", default=3, help="Teams of five good entries that submit under each fault.")
def main(seed: int, teams: int) -> None:
    seen: Counter[str] = Counter()
    for run in (run_with_s3, run_with_folder):
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            seen += run(Path(folder), seed, teams)
    rows = [(name.replace("_", " "), count) for name, count in sorted(seen.items())]
    print_table([f"fault run, seed {seed}", "times"], rows)


if __name__ == "__main__":
    main()
