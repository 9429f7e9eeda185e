"""Bringing what an earlier release stored up to this one."""

from app.core.database import migrated_session
from app.submissions.standings import add_missing_standings


def upgrade_database() -> None:
    """Migrate the tables, then fill in what only this release's own code can work out."""
    with migrated_session() as db:
        add_missing_standings(db)
        db.commit()
