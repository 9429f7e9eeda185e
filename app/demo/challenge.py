"""Filling an empty server with the demo's challenge, teams and submissions."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.users import create_user
from app.challenges.models import Phase
from app.challenges.schemas import NewChallenge, NewPhase, NewVersion
from app.core.files import store_file
from app.core.orm import now
from app.demo.hearts import PATIENTS, predicted_masks, reference_masks, scans, write_archive
from app.leaderboards.case_tables import set_case_table
from app.messages.announcements import AnnouncementContent, announce
from app.messages.questions import Answer, NewQuestion, answer_question, ask
from app.submissions.accept import SubmissionDetails, accept_submission
from app.teams.access import Access, access_to
from app.viewer.scans import add_scans
from app.workflows.local_files import create_from_masks
from segboard.io.csv_text import write_csv

CHALLENGE = NewChallenge(
    slug="demo",
    title="Synthetic hearts (demo)",
    summary="Segment both ventricles and the myocardium. All scans and teams here are synthetic.",
    description=f"""\
## About this demo

The {PATIENTS} patients are drawn by a program, with two frames each. Each team's predictions are
the reference masks, bent by a different amount, and were scored as any upload is.

- **As the participant**, upload the archive that the command printed, and watch it being scored.
  Its page shows your rank, your progress from two earlier entries, and your worst cases.
- **As the organizer**, open any case in the viewer, correct the reference, or close the phase and
  reveal the ranking on the private cases.

Everything is deleted when the demo stops.
""",
)
PRIVATE_PATIENTS = 4
# Who sent what, oldest first, and how far its contours are off, in voxels. No team is a baseline.
ENTRIES = [
    (None, "Atlas", 3.0),
    ("team-c", "2D U-Net", 1.9),
    ("team-a", "3D U-Net", 1.5),
    ("participant", "First try", 2.1),
    ("team-e", "Level sets", 2.3),
    ("team-d", "Small FCN", 1.6),
    ("team-c", "2D U-Net, augmented", 1.15),
    ("participant", "Longer training", 1.3),
    ("team-b", "Transformer", 0.85),
    ("team-a", "3D U-Net ensemble", 0.8),
]
ANNOUNCEMENT = AnnouncementContent(
    title="The main phase is open",
    body=f"The final ranking rests on **{PRIVATE_PATIENTS} private patients**, whose scores stay "
    "hidden until we reveal them after the deadline.",
)
QUESTION = NewQuestion(text="Does a rejected upload use up one of our daily submissions?")
ANSWER = Answer(answer="No. Fix the problems that it lists, and upload again.", is_public=True)


@dataclass(frozen=True)
class Demo:
    phase_url: str
    passwords: dict[str, str]
    archive: Path


def create_demo(db: Session, folder: Path) -> Demo:
    """The submissions and scans are left queued, for the server's worker."""
    passwords = {name: secrets.token_hex(8) for name in ("organizer", "participant")}
    organizer = create_user(
        db,
        "organizer",
        password=passwords["organizer"],
        may_create_challenges=True,
        is_operator=True,
    )
    names = sorted({team for team, *_ in ENTRIES if team})
    teams = {name: create_user(db, name, password=passwords.get(name)) for name in names}

    reference = reference_masks()
    phase = create_from_masks(
        db,
        organizer,
        CHALLENGE,
        NewPhase(
            slug="main",
            title="Main phase",
            closes_at=now() + timedelta(days=14),
            feedback="per_case",
            reference_public=True,
        ),
        NewVersion(protocol="acdc", private_cases=list(reference)[-2 * PRIVATE_PATIENTS :]),
        write_archive(folder / "synthetic-reference.zip", reference),
    ).phase
    sites = [(case, "ABC"[index // 2 % 3]) for index, case in enumerate(reference)]
    managing = access_to(db, phase.challenge, organizer)
    set_case_table(db, managing, phase, write_csv([("case", "site"), *sites]), "cases.csv")
    images = write_archive(folder / "scans.zip", scans(reference))
    add_scans(db, managing, phase, store_file("uploads", images))
    for index, (team, method, error) in enumerate(ENTRIES):
        archive = write_archive(folder / "entry.zip", predicted_masks(reference, error, index + 1))
        access = access_to(db, phase.challenge, teams[team] if team else organizer)
        details = SubmissionDetails(method=method, baseline=team is None)
        _submit(db, access, phase, details, archive, days_ago=len(ENTRIES) - index)
    _add_messages(db, managing, teams["team-b"])
    own = predicted_masks(reference, error=1.0, seed=len(ENTRIES) + 1)
    return Demo(phase.url, passwords, write_archive(folder / "synthetic-predictions.zip", own))


def _add_messages(db: Session, managing: Access, asker: User) -> None:
    announce(db, managing, ANNOUNCEMENT)
    question = ask(db, access_to(db, managing.challenge, asker), QUESTION)
    answer_question(db, managing, question, ANSWER)


def _submit(
    db: Session,
    access: Access,
    phase: Phase,
    details: SubmissionDetails,
    archive: Path,
    days_ago: int,
) -> None:
    received = store_file("archives", archive)
    submission = accept_submission(db, access, phase, details, received, now())
    # A history gives the chart of progress something to draw.
    submission.created_at -= timedelta(days=days_ago)
