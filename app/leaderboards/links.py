from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import urlencode


@dataclass(frozen=True)
class Link:
    """An address that templates call with changes to its query; None drops a key."""

    path: str
    query: Mapping[str, object] = field(default_factory=dict)

    def __call__(self, **changes: object) -> str:
        query = {key: value for key, value in {**self.query, **changes}.items() if value}
        return f"{self.path}?{urlencode(query)}" if query else self.path

    def at(self, path: str) -> Self:
        return replace(self, path=path)
