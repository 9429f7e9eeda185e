"""Store standings, and keep ranks and analyses in one table.

The server fills in the standings when it starts.
"""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "board_results",
        sa.Column("version_id", sa.Integer(), nullable=False),
        sa.Column("part", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("inputs", sa.String(), nullable=False),
        sa.Column("rows", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("findings", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["version_id"],
            ["versions.id"],
            name=op.f("fk_board_results_version_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("version_id", "part", "kind", name=op.f("pk_board_results")),
    )
    op.create_table(
        "standings",
        sa.Column("score_id", sa.Integer(), nullable=False),
        sa.Column("part", sa.String(), nullable=False),
        sa.Column("version_id", sa.Integer(), nullable=False),
        sa.Column("is_entry", sa.Boolean(), nullable=False),
        sa.Column("record", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["score_id"], ["scores.id"], name=op.f("fk_standings_score_id")),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name=op.f("fk_standings_version_id")
        ),
        sa.PrimaryKeyConstraint("score_id", "part", name=op.f("pk_standings")),
    )
    op.create_index(op.f("ix_standings_version_id"), "standings", ["version_id"], unique=False)
    _move("rankings", "ranks", "standings")
    _move("analyses", "analysis", "intervals")


def _move(name: str, kind: str, rows_column: str) -> None:
    """Keeps the results that are up to date. `inputs` now names entries by their submissions."""
    connection, metadata = op.get_bind(), sa.MetaData()
    old, new, versions, phases, case_tables = (
        sa.Table(table, metadata, autoload_with=connection)
        for table in (name, "board_results", "versions", "phases", "case_tables")
    )
    current = (
        sa.select(old, case_tables.c.table.label("case_table"))
        .select_from(old.join(versions).join(phases).outerjoin(case_tables))
        .where(old.c.revision == phases.c.revision)
    )
    for result in connection.execute(current).mappings().all():
        if rows := result[rows_column]:
            inputs = json.dumps([sorted(map(int, rows)), result["case_table"], None])
            kept = {key: result[key] for key in result if key in new.c}
            kept |= {"kind": kind, "rows": rows}
            kept["inputs"] = hashlib.sha256(inputs.encode()).hexdigest()
            connection.execute(new.insert(), kept)
    op.drop_table(name)
