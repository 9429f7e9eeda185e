"""The REST API."""

from app.http.api import (
    accounts,
    analysis,
    challenges,
    containers,
    leaderboards,
    messages,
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
    containers.router,
    leaderboards.router,
    messages.router,
    phases.router,
    results.router,
    submissions.router,
    teams.router,
    uploads.router,
    viewer.router,
]
