"""All that a container writes on hidden scans can carry them out, and so can any word about it."""

from collections.abc import Sequence

from segboard.containers.limits import FAILURES
from segboard.problems import Problem

# With `FAILURES`, this is the whole list of what a team is told of hidden cases.
BAD_PREDICTIONS = Problem(
    "",
    "bad_predictions",
    "A prediction is missing or cannot be scored. Check its name, grid, labels and format.",
)
SERVER_FAILED = Problem(
    "", "server_failed", "The server failed on this entry. Ask an organizer to run it again."
)
_FIXED = [Problem("", code, message) for code, message in FAILURES.items()]


def fixed_problem(problems: Sequence[Problem]) -> Problem:
    """What a team is told in the place of these."""
    if problems[0].code == SERVER_FAILED.code:
        return SERVER_FAILED
    return problems[0] if problems[0] in _FIXED else BAD_PREDICTIONS
