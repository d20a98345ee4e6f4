"""Lays out charts of rates, which a template draws as SVG. No I/O."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from headrace_core.generated.operations_pb2 import Flow
from operations.console.formats import moment, rate

MAX_SERIES = 8
"""The style sheet has so many colours."""
_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 552, 10, 160
_GRID_LINES = 4
_TIME_LABELS = 4
_MIN_STEP = 1


class Series(NamedTuple):
    name: str
    points: str
    latest: float


class Mark(NamedTuple):
    position: float
    text: str


@dataclass(frozen=True)
class Chart:
    title: str
    series: list[Series]
    """Empty until there are two moments to join."""
    levels: Sequence[Mark] = ()
    times: Sequence[Mark] = ()
    readings: Sequence[Mark] = ()
    """For each moment, what the pointer shows there."""
    left: int = _LEFT
    right: int = _RIGHT
    top: int = _TOP
    bottom: int = _BOTTOM


def chart_both_ways(flows: Mapping[str, Sequence[Flow]], in_title: str, out_title: str) -> list[Chart]:
    shown = list(flows.items())[:MAX_SERIES]
    return [
        lay_out(in_title, {name: {each.time_ms: each.in_rate for each in own} for name, own in shown}),
        lay_out(out_title, {name: {each.time_ms: each.out_rate for each in own} for name, own in shown}),
    ]


def lay_out(title: str, rates: Mapping[str, Mapping[int, float]]) -> Chart:
    """Each series has its rates by time."""
    if len(times := sorted({time_ms for own in rates.values() for time_ms in own})) < 2:
        return Chart(title, [])
    step = _round_up(max(each for own in rates.values() for each in own.values()) / _GRID_LINES)

    def x(time_ms: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (time_ms - times[0]) / (times[-1] - times[0]), 1)

    def y(amount: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * amount / (step * _GRID_LINES), 1)

    def reading(time_ms: int) -> str:
        return "\n".join([_clock(time_ms), *(f"{name}: {rate(own.get(time_ms, -1))}" for name, own in rates.items())])

    series = [
        Series(name, " ".join(f"{x(at)},{y(each)}" for at, each in own.items()), own.get(times[-1], -1))
        for name, own in rates.items()
    ]
    labelled = (times[0] + (times[-1] - times[0]) * index // (_TIME_LABELS - 1) for index in range(_TIME_LABELS))
    levels = [Mark(y(step * index), rate(step * index)) for index in range(_GRID_LINES + 1)]
    readings = [Mark(x(each), reading(each)) for each in times]
    return Chart(title, series, levels, [Mark(x(each), _clock(each)) for each in labelled], readings)


def _round_up(amount: float) -> float:
    power = 10 ** math.floor(math.log10(amount := max(amount, _MIN_STEP)))
    return float(next(power * each for each in (1, 2, 3, 5, 10) if power * each >= amount))


def _clock(time_ms: int) -> str:
    return moment(time_ms).partition(" ")[2]
