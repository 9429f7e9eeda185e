"""Keep the setup of a phase"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "setups",
        sa.Column("phase_id", sa.Integer(), nullable=False),
        sa.Column("source_key", sa.String(), nullable=False),
        sa.Column("pattern", sa.String(), nullable=True),
        sa.Column("survey_json", sa.String(), nullable=True),
        sa.Column("choices_json", sa.String(), nullable=False),
        sa.Column("protocol_json", sa.String(), nullable=True),
        sa.Column("sample_json", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(
            ["phase_id"], ["phases.id"], name=op.f("fk_setups_phase_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("phase_id", name=op.f("pk_setups")),
    )
