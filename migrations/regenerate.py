"""Rewrite the initial migration from the models: `python -m migrations.regenerate`."""

import subprocess
import sys
from pathlib import Path

from alembic import command
from sqlalchemy import create_engine

from migrations import configuration


def regenerate() -> None:
    path = Path(__file__).parent / "versions" / "0001_initial.py"
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    with create_engine("sqlite://").begin() as connection:
        command.revision(configuration(connection), "Initial", autogenerate=True, rev_id="0001")
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if "# ###" not in line))
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", path], check=True)


if __name__ == "__main__":
    regenerate()
