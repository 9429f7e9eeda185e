"""Keep tus metadata"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("uploads", sa.Column("metadata_header", sa.String(), nullable=True))
