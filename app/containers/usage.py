"""Wall time and peak memory, as values of the protocol's metrics."""

from collections.abc import Mapping

from app.containers.models import ContainerEntry
from segboard.containers.interface import Interface
from segboard.metrics.values import WHOLE_CASE, with_mean
from segboard.protocols import Protocol
from segboard.scoring.results import CaseScore


def with_usage(
    protocol: Protocol, entry: ContainerEntry, cases: Mapping[str, CaseScore]
) -> dict[str, CaseScore]:
    """A case without a prediction counts at the limits, or skipping it would be the fastest."""
    functions = {name: s.function for name, s in protocol.metrics.items() if s.metric.of_run}
    limits = Interface.model_validate(entry.interface).limits
    used = {
        case: (run.seconds / len(run.cases), run.peak_memory)
        for run in entry.runs
        if run.is_scored
        for case in run.cases
    }

    def measured(case: str, score: CaseScore) -> CaseScore:
        worst = limits.case_seconds, limits.memory
        seconds, memory = worst if score.kind == "missing" else used.get(case, worst)
        values = {"wall_time": seconds, "peak_memory": memory / 2**20}
        rows = {name: with_mean({WHOLE_CASE: values[own]}) for name, own in functions.items()}
        return score.model_copy(update={"values": score.values | rows})

    return {case: measured(case, score) for case, score in cases.items()}
