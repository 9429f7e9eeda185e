"""Rewrite the initial migration from the models: `python -m migrations.regenerate`."""

import subprocess
import sys
from pathlib import Path

from alembic import command
from sqlalchemy import create_engine

from migrations import configuration

TRIGGERS_IMPORT = "from migrations.audit_triggers import create_audit_triggers"


def regenerate() -> None:
    path = Path(__file__).parent / "versions" / "0001_initial.py"
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    with create_engine("sqlite://").begin() as connection:
        command.revision(configuration(connection), "Initial", autogenerate=True, rev_id="0001")
    lines = path.read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if "# ###" not in line)
    # Alembic finds tables and indexes by itself, but no triggers.
    text = text.replace("\nrevision =", f"\n{TRIGGERS_IMPORT}\n\nrevision =")
    path.write_text(f"{text.rstrip()}\n    create_audit_triggers(op.get_bind())\n")
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", path], check=True)


if __name__ == "__main__":
    regenerate()
