"""Figures, times and records' bytes as people read them, and times as people write them. Every time is in UTC."""

import codecs
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from headrace_core.generated.console_pb2 import Excerpt
from operations.console.problems import Problem

_EPOCH = datetime.fromtimestamp(0, UTC)
_AGO = re.compile(r"([0-9]{1,6}) ?([smhd])")
_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_MAX_INDENTED_CHARACTERS = 50_000
_MAX_INDENTED_DEPTH = 20
_ALL_BUT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++)++', re.DOTALL)
_AS_SQUARE = str.maketrans("{}", "[]")
_UNKNOWN = "\N{EM DASH}"


def figure(number: float) -> str:
    """Here as below, a figure under 0 is one that is not known."""
    return _UNKNOWN if number < 0 else f"{number:,.0f}"


def size(amount: float) -> str:
    if amount < 0:
        return _UNKNOWN
    power = next((power for power in range(5) if amount < 999.5 * 1000**power), 5)
    figure = f"{amount / 1000**power:.3g}" if power else f"{amount:.0f}"
    return f"{figure} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def rate(amount: float) -> str:
    return _UNKNOWN if amount < 0 else f"{size(amount)}/s"


def share(part: float) -> str:
    return _UNKNOWN if part < 0 else f"{part:.0%}"


def duration(seconds: float) -> str:
    if seconds < 0:
        return _UNKNOWN
    if 0 < seconds < 1:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    unit, length = next(
        (each for each in (("d", 86_400), ("h", 3600), ("min", 60)) if seconds >= 2 * each[1]), ("s", 1)
    )
    return f"{seconds / length:.{1 if 0 < seconds / length < 10 else 0}f} {unit}"


def moment(time_ms: int, precision: str = "seconds") -> str:
    """A producer can stamp a record with any number."""
    with suppress(OverflowError):
        return (_EPOCH + timedelta(milliseconds=time_ms)).replace(tzinfo=None).isoformat(" ", precision)
    return f"{time_ms} ms"


def parse_time(text: str, now_ms: int) -> int:
    """Raises a `Problem`."""
    if ago := _AGO.fullmatch(text):
        return max(0, now_ms - int(ago[1]) * _UNITS_S[ago[2]] * 1000)
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        message = f"A time is like 2026-03-01 14:30 in UTC, or 15m, 2h or 1d for so long ago, not {text[:50]!r}."
        raise Problem(400, message) from None
    return max(0, (parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1))


class Content(NamedTuple):
    kind: str
    """`text`, `JSON` or `binary`."""
    line: str
    body: str
    is_cut: bool


def content(excerpt: Excerpt, indents: bool = True) -> Content:
    is_cut = len(excerpt.start) < excerpt.total_bytes
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(excerpt.start, final=not is_cut)
    except UnicodeDecodeError:
        text = "\0"
    if _CONTROL.search(text):
        return Content("binary", excerpt.start[:100].hex(" "), excerpt.start.hex(" "), is_cut)
    if indents and text.lstrip().startswith(("{", "[")) and _is_shallow(text):
        with suppress(msgspec.MsgspecError):
            if len(indented := msgspec.json.format(text)) <= _MAX_INDENTED_CHARACTERS:
                return Content("JSON", text[:300], indented, is_cut)
    return Content("text", text[:300], text, is_cut)


def _is_shallow(text: str) -> bool:
    """Indenting takes as long as the length times the depth, and a page has a hundred fields."""
    brackets = _ALL_BUT_BRACKETS.sub("", text).translate(_AS_SQUARE)
    for _ in range(_MAX_INDENTED_DEPTH):
        brackets = brackets.replace("[]", "")
    return not brackets


FILTERS = {each.__name__: each for each in (figure, size, rate, share, duration, moment, content)}
