"""Keeping what is costly to build, for as long as its phase does not change."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

T = TypeVar("T")


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    revision: int = -1
    value: Any = None


class Memo:
    """Holds the most recently used values. Readers who want the same one wait for one build."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, build: Callable[[], T], revision: int = 0) -> T:
        """Build the value unless it is known as of that revision or a later one, and not None."""
        with self._lock:
            slot = self._slots[key] = self._slots.pop(key, _Slot())
            if len(self._slots) > self._size:
                self._slots.popitem(last=False)
        with slot.lock:
            if slot.value is None or slot.revision < revision:
                slot.value, slot.revision = build(), revision
            return cast(T, slot.value)
