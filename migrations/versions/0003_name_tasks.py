"""Give waiting jobs their tasks' names, and count a worker's processes for each queue"""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

NAMES = {
    "worker.scoring:score_cases": "segboard.score_submission",
    "app.challenges.preparation:prepare_version": "segboard.prepare_version",
    "app.leaderboards.analyses:rank_version": "segboard.rank_version",
    "app.leaderboards.analyses:analyse_version": "segboard.analyse_version",
    "app.viewer.error_maps:map_errors": "segboard.map_errors",
}


def upgrade() -> None:
    jobs = sa.table("jobs", *map(sa.column, ["id", "task", "key"]), sa.column("arguments", sa.JSON))
    # The schedule queues these anew.
    op.execute(jobs.delete().where(jobs.c.task == "worker.chores:do_chore"))
    for job in op.get_bind().execute(jobs.select().where(jobs.c.task.in_(NAMES))).all():
        name = NAMES[job.task]
        key = hashlib.sha256(json.dumps([name, job.arguments], sort_keys=True).encode()).hexdigest()
        op.execute(jobs.update().where(jobs.c.id == job.id).values(task=name, key=key))

    # A worker that is alive writes its row again within seconds.
    op.execute("DELETE FROM workers")
    with op.batch_alter_table("workers") as workers:
        workers.drop_column("processes")
        workers.add_column(sa.Column("processes", sa.JSON(none_as_null=True), nullable=False))
