"""Runs an audit: copies the log into `records`, derives everything else from that copy, and writes the report."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from headrace_core.history.options import open_history
from headrace_core.history.reader import HistoryUnreadable
from spark_jobs.audit import checks, findings, report
from spark_jobs.audit.finding import finding, together
from spark_jobs.audit.period import Period
from spark_jobs.audit.state import State, offset_at, state_at
from spark_jobs.audit.summary import Summary, summarize
from spark_jobs.audit.tables import Tables, derive
from spark_jobs.output import Output
from spark_jobs.records import SCHEMA
from spark_jobs.session import JobFailed
from spark_jobs.severity import Severity
from spark_jobs.source import FORMAT, MetadataLogSource

_RECORDS, _CHECKPOINT, _SUPERSEDED = "records", "checkpoint", "records-before-rewrite"
_TASKS_PER_CORE = 2
_ENTRIES_PER_TASK = 50_000


@dataclass
class Audit:
    spark: SparkSession
    source: Mapping[str, str] = field(repr=False)
    """The options of the data source."""
    output: Output
    since: datetime | None = None
    until: datetime | None = None
    tell: Callable[[str], None] = lambda _: None
    """Is told of each step."""

    def __post_init__(self) -> None:
        self.spark.dataSource.register(MetadataLogSource)
        self._history = open_history(self.source)

    def run(self) -> Summary:
        is_rewritten = self._is_rewritten()
        if is_rewritten and not (self.output.directory / _SUPERSEDED).exists():
            with suppress(FileNotFoundError):
                (self.output.directory / _RECORDS).rename(self.output.directory / _SUPERSEDED)
        return self._conclude(self._copy_log(), is_rewritten)

    def follow(self, interval_s: float) -> Iterator[Summary]:
        """Reads only what is new, and derives the rest anew whenever there was any. Fails if history is rewritten."""
        if not (self.output.directory / _CHECKPOINT).exists():
            self._discard_copy()
        else:
            self.output.sweep(_RECORDS, self._read_copy())
        stream = self.spark.readStream.format(FORMAT).options(**self.source).load().writeStream
        query = (
            stream.option("checkpointLocation", self.output.path(_CHECKPOINT))
            .trigger(processingTime="1 second")
            .start(self.output.path(_RECORDS), "parquet")
        )
        try:
            audited_end = None
            while query.isActive:
                try:
                    end, is_rewritten = self._history.end_offset(), self._is_rewritten()
                except HistoryUnreadable as error:
                    self.tell(f"Waiting: {error}")
                else:
                    if is_rewritten:
                        break
                    if end != audited_end:
                        self._size_tasks(end)
                        query.processAllAvailable()
                        yield self._conclude(self._read_copy(), is_rewritten=False)
                        audited_end = end
                time.sleep(interval_s)
            else:
                query.awaitTermination()  # It raises why.
        finally:
            query.stop()
        yield self.run()
        raise JobFailed(f"The history was rewritten. To accept the new one, remove {self.output.directory}.")

    def as_of(self, moment: datetime) -> State:
        """It leaves the tables and the report as they are."""
        records = self._read_log().localCheckpoint()
        if (offset := offset_at(records, moment)) < 0:
            raise JobFailed(f"The cluster did not exist yet at {moment.isoformat()}.")
        self.tell(f"Rebuilding the state at offset {offset:,}")
        state = state_at(derive(records), offset)
        return State(
            **{each.name: self._keep(f"state/{each.name}", getattr(state, each.name)) for each in fields(state)}
        )

    def _read_log(self) -> DataFrame:
        if (end := self._history.end_offset()) == 0:
            raise JobFailed("The metadata log is empty.")
        self.tell(f"Reading {end:,} entries")
        reader = self.spark.read.format(FORMAT).options(**self.source, end_offset=end, partitions=self._size_tasks(end))
        return reader.load()

    def _copy_log(self) -> DataFrame:
        records = self._read_log()
        self._discard_copy()
        records.write.parquet(self.output.path(_RECORDS))
        return self._read_copy()

    def _discard_copy(self) -> None:
        for name in _CHECKPOINT, _RECORDS:
            with suppress(FileNotFoundError):
                shutil.rmtree(self.output.directory / name)

    def _size_tasks(self, entries: int) -> int:
        """Spark's default of 200 tasks would be most of what a short history costs."""
        tasks = max(_TASKS_PER_CORE * self.spark.sparkContext.defaultParallelism, entries // _ENTRIES_PER_TASK)
        self.spark.conf.set("spark.sql.shuffle.partitions", tasks)
        return tasks

    def _conclude(self, records: DataFrame, is_rewritten: bool) -> Summary:
        extent = records.agg(
            F.unix_millis(F.min("time")),
            F.unix_millis(F.max("time")),
            F.max("offset"),
            F.max_by("entry_hash", "offset"),
        )
        first_ms, last_ms, offset, entry_hash = extent.collect()[0]
        first, last = (datetime.fromtimestamp(each / 1000, UTC) for each in (first_ms, last_ms))
        now = last if "directory" in self.source else max(last, datetime.now(UTC))
        period = Period(max(first, self.since or first), min(now, self.until or now))
        if period.since > period.until:
            raise JobFailed(f"The history runs from {first.isoformat()} to {now.isoformat()}, outside that period.")
        tables = derive(records, self._keep)
        state = state_at(tables, offset if self.until is None else offset_at(records, period.until))
        found = [findings.find_all(tables, period, state), checks.check_all(tables)]
        kept = self._keep("findings", together([*found, self._rewrite()] if is_rewritten else found))
        uptime = self._keep("availability", findings.availability(period.intervals(tables.partition_states)))
        summary = self._report(tables, kept, uptime, period, offset)
        if not is_rewritten:
            self.output.remember(head={"offset": offset, "hash": entry_hash.hex()})
        return summary

    def _report(self, tables: Tables, found: DataFrame, uptime: DataFrame, period: Period, offset: int) -> Summary:
        self.tell("Writing the report")
        summary = summarize(tables, found, uptime, period, offset)
        report.write(self.output.directory / report.FILE_NAME, summary)
        return summary

    def _is_rewritten(self) -> bool:
        """The head's hash covers all before it, so with a whole chain it is all that need be remembered."""
        if (head := self.output.note.get("head")) is None:
            return False
        found = self._history.at(head["offset"])
        return found is None or found.hash.hex() != head["hash"]

    def _rewrite(self) -> DataFrame:
        case = self.spark.range(1).select(F.lit(self.output.note["head"]["offset"]).cast("long").alias("offset"))
        message = "The log no longer holds the entry that an earlier audit saw at offset %s."
        return finding(case, "history_rewritten", Severity.CRITICAL, message, "offset")

    def _keep(self, name: str, table: DataFrame) -> DataFrame:
        self.tell(f"Writing {name}")
        table.write.parquet(self.output.path(name), "overwrite")
        return self.spark.read.schema(table.schema).parquet(self.output.path(name))

    def _read_copy(self) -> DataFrame:
        return self.spark.read.schema(from_arrow_schema(SCHEMA)).parquet(self.output.path(_RECORDS))
