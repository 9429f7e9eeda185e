from sqlalchemy import Connection, inspect, select
from sqlalchemy.orm import Mapped, mapped_column

from app.core.orm import Base


class Installation(Base):
    """One row, whose name is also written into the storage. No backup holds it."""

    __tablename__ = "installation"

    name: Mapped[str] = mapped_column(primary_key=True)


def installation_name(connection: Connection) -> str | None:
    """None until the database has claimed a storage."""
    # `backup` and `restore` also open a database that is not migrated.
    if not inspect(connection).has_table(Installation.__tablename__):
        return None
    return connection.scalar(select(Installation.name))
