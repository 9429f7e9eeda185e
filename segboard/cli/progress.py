"""A progress bar on standard error, where that is a terminal."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DRAWING_SECONDS = 0.1


@contextmanager
def progress_bar(text: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with the amount done and the amount in all."""
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    drawn_at = -math.inf

    def show(done: int, total: int) -> None:
        nonlocal drawn_at
        bar.update(task, completed=done, total=total)
        if time.monotonic() - drawn_at > DRAWING_SECONDS:
            bar.refresh()
            drawn_at = time.monotonic()

    # Without rich's own drawing thread, since only a process with one thread scores in several.
    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task(text, total=None)
        yield show
