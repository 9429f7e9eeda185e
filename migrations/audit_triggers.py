"""Have the database itself refuse to change the audit log. Events go only with their challenge.

On SQLite, a migration that rebuilds `challenges` or `audit_events` has to drop these triggers
first, and create them again.
"""

from sqlalchemy import Connection

CHALLENGE_EXISTS = "EXISTS (SELECT 1 FROM challenges WHERE id = OLD.challenge_id)"
MESSAGE = "'The audit log is append-only.'"
STATEMENTS = {
    "sqlite": [
        f"""CREATE TRIGGER audit_events_no_{change.lower()} BEFORE {change} ON audit_events
        WHEN {CHALLENGE_EXISTS} BEGIN SELECT RAISE(ABORT, {MESSAGE}); END"""
        for change in ("UPDATE", "DELETE")
    ],
    "postgresql": [
        f"""CREATE OR REPLACE FUNCTION keep_audit_events() RETURNS trigger AS $$ BEGIN
        IF {CHALLENGE_EXISTS} THEN RAISE EXCEPTION {MESSAGE}; END IF;
        RETURN OLD; END $$ LANGUAGE plpgsql""",
        """CREATE TRIGGER audit_events_append_only BEFORE UPDATE OR DELETE ON audit_events
        FOR EACH ROW EXECUTE FUNCTION keep_audit_events()""",
    ],
}


def create_audit_triggers(connection: Connection) -> None:
    for statement in STATEMENTS[connection.dialect.name]:
        connection.exec_driver_sql(statement)
