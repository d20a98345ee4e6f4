"""Tables, which `--json` shows as lists of objects."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from headrace.cli import invocation
from headrace.cli.output import say
from headrace_core.printable import printable

_UNLIMITED_WIDTH = 10_000


@dataclass(frozen=True)
class Column:
    """For values that people are shown in other words. A plain heading is its own key, in snake case."""

    heading: str
    key: str
    show: Callable[[Any], object] = lambda value: value
    absent: str = "-"


LAG_S = Column("Lag (s)", "lag_s", lambda lag_s: round(lag_s, 1))


def print_table(
    key: str, headings: Sequence[str | Column], rows: Iterable[Sequence[object]], *, is_extra: bool = False
) -> None:
    """A row is always one line, and a cell is never read as markup.

    An extra table follows an empty line, and people are not shown it if it has no rows.
    """
    columns = [Column(each, _snake_case(each)) if isinstance(each, str) else each for each in headings]
    cells = [list(zip(columns, row, strict=False)) for row in rows]
    if invocation.current.as_json:
        say(None, **{key: [{column.key: value for column, value in row} for row in cells]})
    elif cells or not is_extra:
        say("\n" * is_extra + _draw(columns, cells))


def _draw(columns: Sequence[Column], cells: Iterable[Sequence[tuple[Column, object]]]) -> str:
    from rich.console import Console
    from rich.table import Table

    table = Table(*(each.heading for each in columns), box=None, pad_edge=False)
    for row in cells:
        table.add_row(*(column.absent if value is None else _cell(column.show(value)) for column, value in row))
    console = Console(width=_UNLIMITED_WIDTH, markup=False, emoji=False, highlight=False)
    with console.capture() as drawn:
        console.print(table)
    return drawn.get().removesuffix("\n")


def _snake_case(heading: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", heading.lower()))


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value)) or "-"
    return printable("-" if value is None or value == "" else str(value))


def in_seconds(seconds: float) -> str:
    return f"{seconds:.1f} s"


def in_milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms"


def in_megabytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:.1f} MB"


def yes_or_no(is_so: bool) -> str:
    return "yes" if is_so else "no"
