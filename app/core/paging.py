"""Lists, a page at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class PageRequest:
    page: int = 1
    per_page: int = 50


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    total: int
    page: int
    per_page: int

    @property
    def pages(self) -> int:
        return max(1, math.ceil(self.total / self.per_page))

    def map(self, convert: Callable[[T], U]) -> "Page[U]":
        return Page([convert(item) for item in self.items], self.total, self.page, self.per_page)


def paginate(db: Session, query: Select[Any], paging: PageRequest) -> Page[Any]:
    """One page of an ordered query's first column."""
    total = db.scalar(select(func.count()).select_from(query.order_by(None).subquery())) or 0
    items = db.scalars(query.limit(paging.per_page).offset((paging.page - 1) * paging.per_page))
    return Page(list(items), total, paging.page, paging.per_page)


def page_of(items: Sequence[T], paging: PageRequest) -> Page[T]:
    """One page of a list that is in memory already."""
    start = (paging.page - 1) * paging.per_page
    shown = list(items[start : start + paging.per_page])
    return Page(shown, len(items), paging.page, paging.per_page)
