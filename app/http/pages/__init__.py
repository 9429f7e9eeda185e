"""The pages."""

from app.http.pages import (
    account,
    analysis,
    api_docs,
    case_data,
    challenges,
    leaderboards,
    manage_challenge,
    manage_phase,
    operations,
    phase_setup,
    results,
    sign_in,
    submissions,
    teams,
    upload,
    viewer,
)

ROUTERS = [
    account.router,
    analysis.router,
    api_docs.router,
    case_data.router,
    challenges.router,
    leaderboards.router,
    manage_challenge.router,
    manage_phase.router,
    operations.router,
    phase_setup.router,
    sign_in.router,
    results.router,
    submissions.router,
    teams.router,
    upload.router,
    viewer.router,
]
