"""What a token that is limited to one challenge may do: submit, and follow its submissions."""

from fastapi import Request
from sqlalchemy.orm import Session

from app.accounts.models import ApiToken
from app.core.errors import Forbidden
from app.submissions.models import Submission

PHASE = "/challenges/{slug}/phases/{phase}"
SUBMITTING_ROUTES = {
    ("GET", f"{PHASE}/manifest"),
    ("GET", f"{PHASE}/quota"),
    ("GET", f"{PHASE}/leaderboard"),
    ("POST", f"{PHASE}/submissions"),
    ("OPTIONS", f"{PHASE}/uploads"),
    ("POST", f"{PHASE}/uploads"),
    ("HEAD", f"{PHASE}/uploads/{{upload_id}}"),
    ("PATCH", f"{PHASE}/uploads/{{upload_id}}"),
    ("DELETE", f"{PHASE}/uploads/{{upload_id}}"),
    ("GET", "/submissions/{submission_id}"),
    ("PUT", "/submissions/{submission_id}/paper"),
}


def enforce_scope(db: Session, token: ApiToken, request: Request) -> None:
    if token.challenge is None:
        return
    is_api = request.scope["path"].startswith("/api/")
    if not is_api or (request.method, request.scope["route"].path) not in SUBMITTING_ROUTES:
        allowed = False
    elif "slug" in request.path_params:
        allowed = request.path_params["slug"] == token.challenge.slug
    else:
        allowed = _is_own_submission(db, token, request.path_params["submission_id"])
    if not allowed:
        raise Forbidden(
            f"This token can only submit to the challenge {token.challenge.slug}.",
            code="token_scope",
        )


def _is_own_submission(db: Session, token: ApiToken, submission_id: str) -> bool:
    # The route has not validated its path yet.
    is_id = submission_id.isdecimal() and len(submission_id) < 10
    submission = db.get(Submission, int(submission_id)) if is_id else None
    return (
        submission is not None
        and submission.user_id == token.user_id
        and submission.phase.challenge_id == token.challenge_id
    )
