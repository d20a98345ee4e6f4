"""Tables that are searched, sorted and paged on the server, so that a page is small however many rows there are."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from headrace_core.tasks import in_turns
from operations.console.census import PER_TURN
from operations.console.problems import Problem
from operations.console.visit import Visit

_MAX_NEEDLES = 20

_Row = TypeVar("_Row")


class Column(NamedTuple):
    title: str
    field: str = ""
    """The attribute of a row that it sorts by, if it sorts."""
    is_number: bool = False


class Heading(NamedTuple):
    column: Column
    href: str
    order: str
    """As `aria-sort` has it, or empty."""


@dataclass(frozen=True)
class Table(Generic[_Row]):
    name: str
    """Its parameters begin with this, since a page can have several tables."""
    headings: list[Heading]
    rows: list[_Row]
    search: str
    first: int
    total: int
    previous_href: str
    next_href: str


async def tabulate(
    visit: Visit,
    rows: Iterable[_Row],
    columns: Sequence[Column],
    words_of: Callable[[_Row], str],
    order: str = "",
    name: str = "",
    page_size: int = 50,
) -> Table[_Row]:
    """A row is kept if its words have every word of the search. An `order` is a field, perhaps after a minus."""
    search, order = visit.text(f"{name}q"), visit.text(f"{name}sort") or order
    field, needles = order.removeprefix("-"), needles_of(search)
    if field not in {"", *(each.field for each in columns)}:
        raise Problem(400, f"The table cannot be sorted by {field[:50]!r}.")
    kept = [row async for row in in_turns(rows, PER_TURN) if not needles or has_all(words_of(row).lower(), needles)]
    if field:
        kept.sort(key=attrgetter(field), reverse=order.startswith("-"))
    page_count = max(1, math.ceil(len(kept) / page_size))
    page = min(visit.number(f"{name}page", 1) or 1, page_count)
    first = (page - 1) * page_size

    def heading(column: Column) -> Heading:
        is_sorted = bool(field) and column.field == field
        falls_next = not order.startswith("-") if is_sorted else column.is_number
        href = visit.href(**{f"{name}sort": "-" * falls_next + column.field, f"{name}page": ""})
        return Heading(column, href, ("ascending" if falls_next else "descending") if is_sorted else "")

    previous, following = (
        visit.href(**{f"{name}page": n}) if 0 < n <= page_count else "" for n in (page - 1, page + 1)
    )
    shown = kept[first : first + page_size]
    return Table(name, list(map(heading, columns)), shown, search, first + 1, len(kept), previous, following)


def needles_of(search: str) -> list[str]:
    """Raises a `Problem`. Each is looked for in every row."""
    if len(needles := search.lower().split()) > _MAX_NEEDLES:
        raise Problem(400, f"A search has at most {_MAX_NEEDLES} words.")
    return needles


def has_all(words: str, needles: Sequence[str]) -> bool:
    return all(needle in words for needle in needles)
