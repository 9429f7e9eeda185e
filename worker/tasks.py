"""Every task that a job can name. The worker registers each with Celery."""

from app.accounts.sessions import delete_expired
from app.containers.scans import load_scans
from app.jobs.tasks import Task
from app.leaderboards.analyses import analyse_version, rank_version
from app.setup.progress import sample_masks, survey_masks
from app.submissions.container_entries import record_runs
from app.uploads.lifecycle import delete_abandoned_uploads
from app.viewer.error_maps import map_errors
from app.viewer.scans import convert_scans
from app.workflows.deletion import delete_refused_files
from app.workflows.preparation import prepare_version
from app.workflows.retention import delete_old_archives
from worker.containers import pack_predictions, run_container
from worker.maintenance import delete_old_records, delete_stray_files
from worker.scoring import score_submission

HOURLY_TASKS = [
    Task(delete_abandoned_uploads, "segboard.delete_abandoned_uploads"),
    Task(delete_expired, "segboard.delete_expired_sessions"),
    Task(delete_old_archives, "segboard.delete_old_archives"),
    Task(delete_old_records, "segboard.delete_old_records"),
    Task(delete_refused_files, "segboard.delete_refused_files"),
    Task(delete_stray_files, "segboard.delete_stray_files"),
]
TASKS = {
    task.name: task
    for task in (
        score_submission,
        run_container,
        pack_predictions,
        record_runs,
        load_scans,
        survey_masks,
        sample_masks,
        prepare_version,
        rank_version,
        analyse_version,
        map_errors,
        convert_scans,
        *HOURLY_TASKS,
    )
}
