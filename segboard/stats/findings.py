"""Everything that the analysis page and the report show, whether of a phase or of tables."""

from pydantic import BaseModel

from segboard.stats.analysis import Analysis, analyse
from segboard.stats.breakdown import Breakdown, break_down
from segboard.stats.case_table import CaseTable
from segboard.stats.rules import Rules
from segboard.stats.scores import Scores

# More rows than this make a figure or a matrix unreadable.
DRAWN_ENTRIES = 30


class Findings(BaseModel):
    analysis: Analysis
    breakdown: Breakdown | None
    """None for a reader who may not see per-case values."""


def find(scores: Scores, rules: Rules, table: CaseTable, listed: int | None = None) -> Findings:
    analysis = analyse(scores, rules, listed)
    drawn = [standing.name for standing in analysis.ranking[:DRAWN_ENTRIES]]
    return Findings(analysis=analysis, breakdown=break_down(scores, rules, table, drawn))
