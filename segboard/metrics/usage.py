"""What a container used for a case. Masks cannot tell, so a server fills these values in."""

from functools import partial

from segboard.metrics.registry import metric
from segboard.metrics.tally import Tally

usage = partial(metric, better="lower", of=Tally, of_run=True)


@usage(title="Wall time", unit="s")
def wall_time(case: Tally) -> None:
    """The time from a container's start to its end, divided by the cases that it was given.

    It is undefined unless a server ran the container.
    """


@usage(title="Peak memory", unit="MiB")
def peak_memory(case: Tally) -> None:
    """The most main memory that a container held at once, sampled about ten times a second.

    It is undefined unless a server ran the container.
    """
