"""Have the database itself keep the audit log append-only.

An event goes only with its challenge, and changes only to have a deleted user's name taken out.
On SQLite, a migration that rebuilds `challenges` or `audit_events` has to drop these triggers
first, and create them again.
"""

from sqlalchemy import Connection, text

# Each trigger's name, the change that it watches, and when it refuses that change.
TRIGGERS = [
    ("keep_events", "DELETE", "EXISTS (SELECT 1 FROM challenges WHERE id = OLD.challenge_id)"),
    ("keep_facts", "UPDATE OF id, challenge_id, user_id, action, created_at", "TRUE"),
    ("keep_details", "UPDATE OF details", "CAST(NEW.details AS TEXT) NOT LIKE '%\"deleted user %'"),
]
STATEMENTS = {
    "sqlite": [
        """CREATE TRIGGER {name} BEFORE {change} ON audit_events WHEN {refused}
        BEGIN SELECT RAISE(ABORT, 'The audit log is append-only.'); END"""
    ],
    "postgresql": [
        """CREATE OR REPLACE FUNCTION {name}() RETURNS trigger AS $$ BEGIN
        IF {refused} THEN RAISE EXCEPTION 'The audit log is append-only.'; END IF;
        RETURN COALESCE(NEW, OLD); END $$ LANGUAGE plpgsql""",
        """CREATE TRIGGER {name} BEFORE {change} ON audit_events
        FOR EACH ROW EXECUTE FUNCTION {name}()""",
    ],
}


def create_audit_triggers(connection: Connection) -> None:
    for name, change, refused in TRIGGERS:
        for statement in STATEMENTS[connection.dialect.name]:
            filled = statement.format(name=f"audit_{name}", change=change, refused=refused)
            connection.execute(text(filled))
