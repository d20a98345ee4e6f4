"""Runs the Spark jobs for the command line, and prints what they found."""

import signal
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import typer
from pyspark.errors import PySparkException, StreamingQueryException
from pyspark.sql import DataFrame

from headrace.cli.output import emit, end_document, say
from headrace.cli.tables import Column, print_table
from headrace.cli.terminal import progress, remark
from headrace.clients.kafka import KafkaClient
from headrace.errors import CommandFailed
from headrace_core.directory import locked
from headrace_core.history.options import open_history
from headrace_core.history.reader import HistoryUnreadable
from headrace_core.pipeline.declaration import Declaration
from spark_jobs import export
from spark_jobs.audit import report
from spark_jobs.audit.job import Audit
from spark_jobs.audit.state import State
from spark_jobs.audit.summary import Summary
from spark_jobs.output import Output
from spark_jobs.router import job as routing
from spark_jobs.session import JobFailed, spark_session
from spark_jobs.severity import Severity

_STATUS_OF_FINDINGS = 3
_PRINTED_ROWS = 40
_OF_FINDINGS = (
    "SEVERITY",
    Column("TIME (UTC)", "time_ms", report.format_time),
    *("FINDING", "CAUSE", "BY"),
    Column("OFFSETS", "offsets", lambda offsets: offsets[:4]),
)


@contextmanager
def auditing(
    history: Mapping[str, str],
    out: Path,
    master: str | None,
    settings: Mapping[str, str],
    since: datetime | None,
    until: datetime | None,
) -> Iterator[Audit]:
    began_s = time.monotonic()

    def tell(step: str) -> None:
        remark(f"[{time.monotonic() - began_s:4.0f} s] {step}")

    with _explained():
        open_history(history).end_offset()  # Spark takes seconds to start, and would bury the reason.
        with Output(out, "audit").claimed() as output:
            tell("Starting Spark")
            with spark_session("headrace audit", master, settings) as spark:
                yield Audit(spark, history, output, since, until, tell)


def print_summaries(summaries: Iterable[Summary], output: Output, fail_on: Severity | None) -> None:
    for summary in summaries:
        counts = ", ".join(f"{count:,} {severity}" for severity, count in summary.counts.items() if count)
        counts = counts or "no findings"
        say(
            f"Audited {summary.record_count:,} records, up to offset {summary.last_offset:,}: {counts}.",
            records=summary.record_count,
            last_offset=summary.last_offset,
            counts=summary.counts,
            findings=[],
        )
        if rows := [
            (each.severity, each.time, each.message, each.cause, report.actor_of(each), each.offsets)
            for each in summary.findings[:_PRINTED_ROWS]
        ]:
            print_table("findings", _OF_FINDINGS, rows)
        say(f"The report is {output.directory / report.FILE_NAME}", report=output.directory / report.FILE_NAME)
        end_document()
        if fail_on and any(count and severity.is_at_least(fail_on) for severity, count in summary.counts.items()):
            raise typer.Exit(_STATUS_OF_FINDINGS)


def print_state(state: State, output: Output) -> None:
    def show(key: str, table: DataFrame, *columns: str) -> None:
        rows = table.select(*columns).orderBy(*columns[:3]).take(_PRINTED_ROWS)
        print_table(key, [each.upper().replace("_", " ") for each in columns], rows)
        say()

    show("nodes", state.nodes, "node_id", "roles", "rack", "address", "epoch", "fenced")
    show(
        "partitions", state.partitions.where("tenant != '_internal'"), "topic", "partition", "leader", "replicas", "isr"
    )
    show("configs", state.configs, "topic", "node_id", "name", "value")
    whole = output.directory / "state"
    say(f"Each table shows up to {_PRINTED_ROWS} rows. The whole state is in {whole}", state=whole)


def export_topic(
    bootstrap: str, topic: str, out: Path, allow_gaps: bool, master: str | None, settings: Mapping[str, str]
) -> None:
    topic_id = KafkaClient(bootstrap).topic_id(topic)
    with _explained(), progress("Loading records with Spark"), Output(out, "export").claimed() as output:
        export.claim_for_topic(output, topic, topic_id)
        with spark_session("headrace export", master, {**export.CONNECTOR, **settings}) as spark:
            try:
                added, count = export.export(spark, bootstrap, topic, output, allow_gaps)
            except StreamingQueryException as error:
                if "failOnDataLoss" not in str(error):
                    raise
                raise CommandFailed(
                    "Records were deleted before they were loaded; --allow-gaps goes on without them."
                ) from None
    folder = output.directory / "records"
    say(f"Added {added:,} records. {folder} now holds {count:,}.", added=added, directory=folder, records=count)


def route(declaration: Declaration, allow_gaps: bool, master: str | None, settings: Mapping[str, str]) -> None:
    router = routing.Router(declaration, allow_gaps, lambda line: emit(line, message=line))
    config = {**export.CONNECTOR, **routing.SPARK_SETTINGS, **settings}
    with ExitStack() as stack:
        stack.enter_context(_explained())
        if "://" not in declaration.checkpoints:
            stack.enter_context(locked(Path(declaration.checkpoints)))
        spark = stack.enter_context(spark_session("headrace router", master, config, routing.LOCAL_THREADS))
        signal.signal(signal.SIGINT, signal.default_int_handler)  # PySpark's would break off every batch.
        router.run(spark)


@contextmanager
def _explained() -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding stops Spark.
    try:
        yield
    except (HistoryUnreadable, JobFailed) as failure:
        raise CommandFailed(str(failure)) from None
    except PySparkException as error:
        raise CommandFailed(f"Spark has failed: {str(error).strip()}") from None
