"""Store a score's cases as one array for each metric and region."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    case_values = op.create_table(
        "case_values",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("score_id", sa.Integer(), nullable=False),
        sa.Column("part", sa.String(), nullable=False),
        sa.Column("metric", sa.String(), nullable=False),
        sa.Column("region", sa.String(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["score_id"], ["scores.id"], name=op.f("fk_case_values_score_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_case_values")),
        sa.UniqueConstraint(
            *("score_id", "part", "metric", "region"),
            name=op.f("uq_case_values_score_id_part_metric_region"),
        ),
    )
    connection, metadata = op.get_bind(), sa.MetaData()
    scores, versions = (
        sa.Table(name, metadata, autoload_with=connection) for name in ("scores", "versions")
    )
    for version_id in connection.scalars(sa.select(versions.c.id)).all():
        version = connection.execute(sa.select(versions).filter_by(id=version_id)).one()
        private = set(version.private_cases)
        parts = {
            "public": [case for case in version.grids if case not in private],
            "private": [case for case in version.grids if case in private],
        }
        scored = sa.select(scores.c.id).filter_by(version_id=version_id, status="scored")
        for score_id in connection.scalars(scored.order_by(scores.c.id)).all():
            cases = connection.scalars(sa.select(scores.c.cases).filter_by(id=score_id)).one()
            rows = [
                {"score_id": score_id, "part": part, **column}
                for part, names in parts.items()
                for column in _columns([cases[name] for name in names])
            ]
            connection.execute(case_values.insert(), rows)
    op.drop_column("scores", "cases")
    for name in ("public_ranked", "private_ranked"):
        op.add_column("scores", sa.Column(name, sa.JSON(none_as_null=True), nullable=True))


def _columns(cases: list[dict[str, Any]]) -> Iterator[dict[str, object]]:
    rows = [_cells(case) for case in cases]
    for metric, region in dict.fromkeys(column for row in rows for column in row):
        values = np.array([row.get((metric, region)) for row in rows], "<f8")
        yield {"metric": metric, "region": region, "data": values.tobytes()}


def _cells(case: dict[str, Any]) -> dict[tuple[str, str], float | None]:
    cells = {(name, region): row[region] for name, row in case["values"].items() for region in row}
    for region, (reference, prediction) in case["volumes"].items():
        cells["(volumes)", f"{region}/reference"] = reference
        cells["(volumes)", f"{region}/prediction"] = prediction
    return cells
