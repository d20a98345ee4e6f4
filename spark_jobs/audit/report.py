"""Draws a summary as one page of HTML that needs nothing else."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from pyspark.sql import Row

from headrace_core.disk import LocalDisk, replace_file
from spark_jobs.audit.summary import MAX_INTERVALS_PER_ROW, MAX_ROWS, Summary

FILE_NAME = "report.html"
_BROKER_COLOURS = 8
_TICKS = 4


@dataclass(frozen=True)
class _Bar:
    """Its place is in percent of the period."""

    left: float
    width: float
    style: str
    hint: str


def write(path: Path, summary: Summary) -> None:
    environment = Environment(loader=PackageLoader("spark_jobs.audit", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"time": format_time, "actor": actor_of}
    since_ms, until_ms = (each.timestamp() * 1000 for each in (summary.period.since, summary.period.until))
    leaders = sorted({each.leader for each in summary.leaderships} - {-1})
    styles = {leader: f"broker-{number % _BROKER_COLOURS}" for number, leader in enumerate(leaders)}

    def timeline(rows: Sequence[Row], look: Callable[[Row], tuple[str, str]]) -> list[tuple[str, list[_Bar]]]:
        lanes = defaultdict(list)
        for row in sorted(rows, key=lambda each: each.offset):
            left, right = (
                100 * (min(max(each, since_ms), until_ms) - since_ms) / max(until_ms - since_ms, 1)
                for each in (row.time, row.end_time or until_ms)
            )
            style, what = look(row)
            hint = f"{what}, from {format_time(row.time)} (offset {row.offset}, {row.cause.replace('_', ' ')})"
            lanes[_lane_of(row)].append(_Bar(round(left, 3), round(max(right - left, 0), 3), style, hint))
        return [(label, bars) for (*_, label), bars in sorted(lanes.items())]

    page = environment.get_template("report.html").render(
        summary=summary,
        ticks=[since_ms + (until_ms - since_ms) * each / _TICKS for each in range(_TICKS + 1)],
        brokers=styles,
        sessions=timeline(summary.sessions, _look_of_session),
        leaders=timeline(
            summary.leaderships,
            lambda row: (styles[row.leader], f"Broker {row.leader}") if row.leader >= 0 else ("critical", "No leader"),
        ),
        isr=timeline(summary.isr_intervals, _look_of_isr),
        max_rows=MAX_ROWS,
        max_intervals=MAX_INTERVALS_PER_ROW,
    )
    replace_file(LocalDisk(), path, page.encode())


def format_time(time_ms: float | None) -> str:
    return "" if time_ms is None else f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M:%S}"


def actor_of(row: Row) -> str:
    return " ".join(each for each in (row.principal, row.client_id, row.source_address) if each)


def _lane_of(row: Row) -> tuple[str, int, str]:
    """Its place among the others, and its label."""
    if "node_id" in row:
        return "", row.node_id, f"{row.node_id} {row.roles[0] if len(row.roles) == 1 else row.rack}"
    return f"{row.topic.startswith('__')} {row.topic}", row.partition, f"{row.topic}/{row.partition}"


def _look_of_session(row: Row) -> tuple[str, str]:
    ending = "" if row.end_cause is None else " until it stopped" if row.was_announced else f" until {row.end_cause}"
    return "good", f"Live under epoch {row.epoch}{ending.replace('_', ' ')}"


def _look_of_isr(row: Row) -> tuple[str, str]:
    style = "critical" if len(row.isr) < row.min_isr else "warning" if len(row.isr) < len(row.replicas) else "good"
    return style, f"In sync: {sorted(row.isr)} of {sorted(row.replicas)}"
