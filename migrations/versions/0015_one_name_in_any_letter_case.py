"""Keep two new challenges from differing only in the letter case of their short names."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("challenges", sa.Column("slug_key", sa.String(), nullable=True))
    op.create_index(op.f("ix_challenges_slug_key"), "challenges", ["slug_key"], unique=True)
