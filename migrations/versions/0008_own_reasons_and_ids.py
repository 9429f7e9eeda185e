"""Tell a team's disqualification from an entry's own, and never hand out an id twice."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    column = sa.Column[bool](
        "disqualified_with_team", sa.Boolean(), server_default=sa.false(), nullable=False
    )
    op.add_column("submissions", column)
    _mark_disqualified_teams()
    if op.get_bind().dialect.name == "sqlite":
        # No table refers to these, so making them anew deletes nothing.
        for table in ("api_tokens", "downloads", "invitations"):
            with op.batch_alter_table(
                table, recreate="always", table_kwargs={"sqlite_autoincrement": True}
            ):
                pass


def _mark_disqualified_teams() -> None:
    """The audit log tells which reasons were given for a whole team."""
    connection, metadata = op.get_bind(), sa.MetaData()
    events, entries = (
        sa.Table(name, metadata, autoload_with=connection)
        for name in ("audit_events", "submissions")
    )
    disqualifications = sa.select(events.c.details).filter_by(action="submission.disqualified")
    for details in connection.scalars(disqualifications).all():
        team = connection.scalar(sa.select(entries.c.team_id).filter_by(id=details["submission"]))
        if details["whole_team"] and team:
            alike = entries.update().filter_by(team_id=team, disqualified_reason=details["reason"])
            connection.execute(alike.values(disqualified_with_team=True))
