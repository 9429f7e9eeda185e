"""The REST API."""

from app.http.api import (
    accounts,
    analysis,
    challenges,
    leaderboards,
    phases,
    results,
    submissions,
    teams,
    uploads,
    viewer,
)

ROUTERS = [
    accounts.router,
    analysis.router,
    challenges.router,
    leaderboards.router,
    phases.router,
    results.router,
    submissions.router,
    teams.router,
    uploads.router,
    viewer.router,
]
