"""Keep a picture and the viewer's geometry with each error map."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    # A worker makes each again when it is next asked for.
    op.execute(sa.table("error_maps").delete())
    with op.batch_alter_table("error_maps") as table:
        table.drop_column("worst_point")
        table.add_column(sa.Column("geometry", sa.JSON(none_as_null=True), nullable=False))
        table.add_column(sa.Column("png", sa.LargeBinary(), nullable=False))
        table.add_column(sa.Column("scan_keys", sa.JSON(none_as_null=True), nullable=False))
