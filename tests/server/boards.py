"""Filling and reading leaderboards."""

import numpy as np

from app.challenges.models import lock_phase
from app.leaderboards.analyses import queue_stale_analyses
from app.submissions.models import Submission
from app.submissions.standings import update_standings
from tests.server.site import CASES, masks


def eroded(steps, cases=CASES):
    """The reference without the first `steps` planes of each label: more steps score worse."""
    found = masks(cases=cases)
    for mask in found.values():
        for label in (1, 2, 3):
            planes = np.flatnonzero((mask == label).any(axis=(1, 2)))[:steps]
            mask[planes] *= mask[planes] != label
    return found


def enter(site, phase, **teams):
    """Submit each team's predictions in order, analyse, and give each team's submission ids."""
    sent = {}
    for name, predictions in teams.items():
        person = site.person(name)
        sent[name] = [site.submit(person, phase, by_case)["id"] for by_case in predictions]
    analyse(site)
    return sent


def analyse(site):
    queue_stale_analyses(site.db)
    site.work()


def update(site, submission_id, **values):
    submission = site.db.get(Submission, submission_id)
    lock_phase(site.db, submission.phase_id)
    for name, value in values.items():
        setattr(submission, name, value)
    update_standings(site.db, submission.phase, submission)
    site.db.commit()


def ask(reader, phase, address, **query):
    answer = reader.api.get(f"{phase.url}/{address}", params=query)
    assert answer.status_code == 200, answer.text
    return answer


def board(reader, phase, **query):
    return ask(reader, phase, "leaderboard", **query).json()
