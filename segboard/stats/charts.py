"""What the templates of tables and charts need: axes, and numbers as text."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self
from unicodedata import east_asian_width

import numpy as np

BLANK = "–"
P_DECIMALS = 4
DAY = 86400
TIME_STEPS = (60, 300, 900, 3600, 10800, 21600, DAY, 2 * DAY, *(7 * DAY * 2**n for n in range(20)))


def figure(value: float | str | None, decimals: int) -> str:
    """A value that was stored as JSON may be the text "Infinity"."""
    return BLANK if value is None else f"{float(value):z.{decimals}f}".replace("inf", "∞")


def p_value(p: float, decimals: int = P_DECIMALS) -> str:
    """Never by a phase's decimals, which are chosen for its scores."""
    return figure(p, decimals) if round(p, decimals) else f"<{figure(10**-decimals, decimals)}"


def text_width(text: str) -> float:
    """Roughly, in ordinary letters: only the reader's program knows the font."""
    return sum(
        1.6 if letter in "MW@%" or east_asian_width(letter) in "WF" else 1 + 0.2 * letter.isupper()
        for letter in text
    )


def lines(text: str, width: int) -> list[str]:
    """A label in full, since entries often differ only at the end of their names."""
    for letters in range(width, 1, -1):
        wrapped = textwrap.wrap(text, letters, break_on_hyphens=False) or [""]
        if max(map(text_width, wrapped)) <= width:
            break
    return wrapped


@dataclass(frozen=True)
class Axis:
    """Maps `low` to `high` onto a chart, with a label at each tick."""

    title: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def around(cls, title: str, values: Iterable[float | None]) -> Self:
        """From a round number below the values to one above them."""
        known = [value for value in values if value is not None and math.isfinite(value)]
        known = known or [0.0]
        low, high = min(known), max(known)
        if math.isclose(low, high, abs_tol=1e-9):
            margin = max(abs(low), 1) / 100
            low, high = low - margin, high + margin
        power = math.floor(math.log10((high - low) / 6))
        step = next(n * 10.0**power for n in (1, 2, 5, 10) if n * 10.0**power * 7 >= high - low)
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        steps = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
        ticks = {count * step: figure(count * step, decimals) for count in steps}
        return cls(title, min(ticks), max(ticks), ticks)

    @classmethod
    def of_ranks(cls, last: int) -> Self:
        ranks = range(1, last + 1, math.ceil(last / 15))
        return cls("Rank", 0.5, last + 0.5, {rank: str(rank) for rank in ranks})

    @classmethod
    def of_times(cls, times: Iterable[datetime]) -> Self:
        """In seconds since the epoch, with some room after the last."""
        seconds = [time.timestamp() for time in times]
        low, high = min(seconds), max(seconds)
        step = next(step for step in TIME_STEPS if high - low < 4 * step)
        form = "%Y-%m-%d" if step >= DAY else "%b %d %H:%M"
        marks = [count * step for count in range(int(low // step), int(high // step) + 2)]
        ticks = {float(mark): datetime.fromtimestamp(mark, UTC).strftime(form) for mark in marks}
        return cls("Submitted (UTC)", marks[0], marks[-1], ticks)

    def place(self, value: float, start: float, end: float) -> float:
        """An infinite value stands at the axis's end."""
        if math.isinf(value):
            value = self.high if value > 0 else self.low
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)

    def pixels(self, values: Sequence[float], start: float, end: float) -> list[int]:
        """As `place`, for thousands of values."""
        placed = np.interp(values, (self.low, self.high), (start, end))
        return [*placed.round().astype(int).tolist()]


def dots(xs: Sequence[int], ys: Sequence[int]) -> str:
    """A path that round line ends turn into a dot at each point, at 12 bytes a dot."""
    return "".join(f"M{x} {y}h0" for x, y in dict.fromkeys(zip(xs, ys, strict=True)))
