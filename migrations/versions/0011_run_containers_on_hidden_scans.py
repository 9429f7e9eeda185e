"""Run containers on hidden scans, and let organizers resume their uploads."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "hidden_scans",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("phase_id", sa.Integer(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("file_name", sa.String(), nullable=False),
        sa.Column("source_key", sa.String(), nullable=True),
        sa.Column("folder", sa.String(), nullable=False),
        sa.Column("problems", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("modalities", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("files", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["phase_id"], ["phases.id"], name=op.f("fk_hidden_scans_phase_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_hidden_scans")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_hidden_scans_phase_id"), "hidden_scans", ["phase_id"], unique=False)
    op.create_table(
        "container_entries",
        sa.Column("submission_id", sa.Integer(), nullable=False),
        sa.Column("phase_id", sa.Integer(), nullable=False),
        sa.Column("image_key", sa.String(), nullable=True),
        sa.Column("image_name", sa.String(), nullable=False),
        sa.Column("image_size", sa.BigInteger(), nullable=False),
        sa.Column("interface", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("tryout_manifest", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("declarations", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("allows_missing", sa.Boolean(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("turn", sa.BigInteger(), nullable=False),
        sa.Column("replaces_id", sa.Integer(), nullable=True),
        sa.Column("started_at", sa.DateTime(), nullable=True),
        sa.Column("reached_hidden", sa.Boolean(), nullable=False),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.Column("output_key", sa.String(), nullable=True),
        sa.Column("problems", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("server_fault", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(
            ["phase_id"], ["phases.id"], name=op.f("fk_container_entries_phase_id")
        ),
        sa.ForeignKeyConstraint(
            ["replaces_id"], ["submissions.id"], name=op.f("fk_container_entries_replaces_id")
        ),
        sa.ForeignKeyConstraint(
            ["submission_id"], ["submissions.id"], name=op.f("fk_container_entries_submission_id")
        ),
        sa.PrimaryKeyConstraint("submission_id", name=op.f("pk_container_entries")),
    )
    op.create_index(
        op.f("ix_container_entries_replaces_id"), "container_entries", ["replaces_id"], unique=False
    )
    op.create_table(
        "container_runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("submission_id", sa.Integer(), nullable=False),
        sa.Column("cases", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("is_tryout", sa.Boolean(), nullable=False),
        sa.Column("is_scored", sa.Boolean(), nullable=False),
        sa.Column("is_done", sa.Boolean(), nullable=False),
        sa.Column("failure", sa.String(), nullable=True),
        sa.Column("detail", sa.String(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("peak_memory", sa.BigInteger(), nullable=False),
        sa.Column("log", sa.String(), nullable=False),
        sa.Column("output_key", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(
            ["submission_id"],
            ["container_entries.submission_id"],
            name=op.f("fk_container_runs_submission_id"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_container_runs")),
    )
    op.create_index(
        op.f("ix_container_runs_submission_id"), "container_runs", ["submission_id"], unique=False
    )
    op.add_column("phases", sa.Column("containers", sa.JSON(none_as_null=True), nullable=True))
    op.add_column(
        "uploads", sa.Column("is_source", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.add_column("uploads", sa.Column("file_key", sa.String(), nullable=True))
    op.add_column("uploads", sa.Column("sha256", sa.String(), nullable=True))
