"""Store standings, and keep ranks and analyses in one table.

The server fills in the standings when it starts.
"""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

NO_CASE_TABLE: dict[str, object] = {"patients": {}, "factors": {}}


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
        sa.Column("drawn", sa.JSON(none_as_null=True), nullable=True),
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
    """`inputs` named the entries by their scores, and now names them by their submissions."""
    connection, metadata = op.get_bind(), sa.MetaData()
    old, new, versions, scores, case_tables = (
        sa.Table(table, metadata, autoload_with=connection)
        for table in (name, "board_results", "versions", "scores", "case_tables")
    )
    case_table = sa.select(case_tables.c.table).filter_by(phase_id=versions.c.phase_id)
    stored = sa.select(old, case_table.scalar_subquery().label("case_table")).join(versions)
    for result in connection.execute(stored).mappings().all():
        rows, table = result[rows_column] or {}, result["case_table"]
        submissions = sorted(map(int, rows))
        of_version = sa.select(scores.c.id).filter_by(version_id=result["version_id"])
        of_entries = of_version.where(scores.c.submission_id.in_(submissions))
        score_ids = connection.scalars(of_entries.order_by(scores.c.submission_id)).all()
        # One that was made with another case table is out of date.
        if rows and result["inputs"] == _hash(1, score_ids, table or NO_CASE_TABLE):
            kept = {key: result[key] for key in result if key in new.c}
            kept |= {"kind": kind, "rows": rows, "inputs": _hash(submissions, table, None)}
            kept["findings"] = None  # they follow from the scores, and lacked each region's
            connection.execute(new.insert(), kept | {"revision": -1})  # a worker looks once more
    op.drop_table(name)


def _hash(*inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
