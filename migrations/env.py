from typing import Literal

from alembic import context

from app.core.orm import UtcDateTime
from migrations.schema import metadata


def render_item(kind: str, item: object, _context: object) -> str | Literal[False]:
    """Keep the application's own types out of migrations, which must outlive them."""
    return "sa.DateTime()" if kind == "type" and isinstance(item, UtcDateTime) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_item=render_item,
)
with context.begin_transaction():
    context.run_migrations()
