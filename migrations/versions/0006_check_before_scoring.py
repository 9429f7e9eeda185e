"""Check a submission before scoring it, and start half-done scores again from their check"""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

TASK = "segboard.score_submission"
FIRST_JOBS = """
    SELECT min(jobs.id), score_id, min(priority), min(public_count + private_count) FROM jobs
    JOIN scores ON scores.id = score_id JOIN versions ON versions.id = version_id GROUP BY score_id
"""


def upgrade() -> None:
    op.add_column("scores", sa.Column("failure", sa.String(), nullable=True))
    op.create_table(
        "decoded_masks",
        sa.Column(
            "score_id",
            sa.Integer(),
            sa.ForeignKey("scores.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("case_id", sa.String(), primary_key=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )

    op.execute("DELETE FROM batches")
    names = ["id", "score_id", "key", "case_count"]
    jobs = sa.table("jobs", *map(sa.column, names), sa.column("arguments", sa.JSON))
    for job_id, score_id, priority, count in op.get_bind().execute(sa.text(FIRST_JOBS)).all():
        op.execute(jobs.delete().where(jobs.c.score_id == score_id, jobs.c.id != job_id))
        cases = {"stage": "check", "start": 0, "stop": count}
        arguments = {"score_id": score_id, **cases, "priority": priority}
        key = hashlib.sha256(json.dumps([TASK, arguments], sort_keys=True).encode()).hexdigest()
        whole = {"arguments": arguments, "key": key, "case_count": count}
        op.execute(jobs.update().where(jobs.c.id == job_id).values(whole))
