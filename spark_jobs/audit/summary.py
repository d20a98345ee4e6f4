"""The little of an audit that comes to the driver, for the terminal and the report."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F

from headrace_core.metadata.image import INTERNAL_TENANT
from spark_jobs.audit.period import Period
from spark_jobs.audit.tables import Tables
from spark_jobs.severity import Severity

MAX_FINDINGS = 200
MAX_ROWS = 36
MAX_INTERVALS_PER_ROW = 200


@dataclass(frozen=True)
class Summary:
    """Times in its rows are milliseconds since the epoch."""

    period: Period
    last_offset: int
    record_count: int
    counts: dict[Severity, int]
    findings: list[Row]
    """The gravest, and of those the latest."""
    availability: list[Row]
    sessions: list[Row]
    leaderships: list[Row]
    isr_intervals: list[Row]


def summarize(tables: Tables, found: DataFrame, uptime: DataFrame, period: Period, last_offset: int) -> Summary:
    counts = dict(map(tuple, found.groupBy("severity").count().collect()))
    gravity = F.array_position(F.lit([each.value for each in Severity]), F.col("severity"))
    partition = "topic_id", "partition"
    leaderships, sessions = period.intervals(tables.leaderships), period.intervals(tables.sessions)
    isr_intervals = period.intervals(tables.isr_intervals)
    names = "tenant", "topic", *partition
    busiest = (
        leaderships.select(*names)
        .union(isr_intervals.select(*names))
        .groupBy(*names)
        .count()
        .orderBy(F.col("tenant") == INTERNAL_TENANT, F.desc("count"), "topic", "partition", "topic_id")
        .limit(MAX_ROWS)
        .select(*partition)
        .localCheckpoint()
    )
    nodes = sessions.select("node_id").distinct().orderBy("node_id").limit(MAX_ROWS)
    return Summary(
        period=period,
        last_offset=last_offset,
        record_count=tables.records.count(),
        counts={each: counts.get(each.value, 0) for each in Severity},
        findings=_collect(found.orderBy(gravity, F.desc("time"), "message").limit(MAX_FINDINGS)),
        availability=uptime.orderBy("availability", "topic", "topic_id").limit(MAX_ROWS).collect(),
        sessions=_latest(sessions, nodes),
        leaderships=_latest(leaderships, busiest),
        isr_intervals=_latest(isr_intervals, busiest),
    )


def _latest(intervals: DataFrame, rows: DataFrame) -> list[Row]:
    rank = F.row_number().over(Window.partitionBy(*rows.columns).orderBy(F.desc("offset")))
    ranked = intervals.join(F.broadcast(rows), rows.columns).withColumn("rank", rank)
    return _collect(ranked.where(F.col("rank") <= MAX_INTERVALS_PER_ROW))


def _collect(table: DataFrame) -> list[Row]:
    """PySpark would turn a timestamp into this machine's local time, with no zone."""
    return table.withColumns({each: F.unix_millis(each) for each in table.columns if each.endswith("time")}).collect()
