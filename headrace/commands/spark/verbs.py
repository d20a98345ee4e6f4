"""`headrace audit` and `headrace export`: their arguments. `runs` does the work."""

import os
import shutil
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from headrace.cli.connections import find_client
from headrace.cli.options import Assignments, Bootstrap, ConfigFile, Directory, parse_assignments
from headrace.commands.history.options import Since, Source, Until, find_history, time_option
from headrace.errors import CommandFailed, Misuse
from spark_jobs.severity import Severity

Master = Annotated[str | None, typer.Option(metavar="URL", help="A Spark master.", show_default="local mode")]
SparkSettings = Annotated[list[str] | None, typer.Option("--conf", metavar="KEY=VALUE", help="For Spark. Repeatable.")]


def audit(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the tables and the report.")] = Path("headrace-audit"),
    since: Since = None,
    until: Until = None,
    as_of: Annotated[datetime | None, time_option("Only rebuild the cluster's state at this time.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Keep auditing as the log grows.")] = False,
    interval: Annotated[float, typer.Option(min=0.1, max=86_400, help="Seconds between audits with --follow.")] = 30,
    fail_on: Annotated[Severity | None, typer.Option(help="Exit with status 3 at a finding so grave.")] = None,
    master: Master = None,
    spark_settings: SparkSettings = None,
    source: Source = None,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Audit the cluster's whole history with Spark.

    $ headrace metadata audit --since 7d --fail-on critical
    $ headrace audit --follow --out /srv/audit
    """
    if as_of and (since or until or follow or fail_on):
        raise Misuse("--as-of goes with none of --since, --until, --follow and --fail-on.")
    if follow and (until or source):
        raise Misuse("--follow goes with neither --until nor --from.")
    if since and until and since > until:
        raise Misuse("--since is later than --until.")
    history, spark = find_history(source, directory, config, assignments), parse_assignments("--conf", spark_settings)
    require_spark()
    from headrace.commands.spark import runs

    with runs.auditing(history, out, master, spark, since, until) as job:
        if as_of:
            runs.print_state(job.as_of(as_of), job.output)
        else:
            runs.print_summaries(job.follow(interval) if follow else [job.run()], job.output, fail_on)


def export(
    topic: Annotated[str, typer.Argument(help="The topic.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", show_default="TOPIC-export", help="For the files.")] = None,
    allow_gaps: Annotated[
        bool, typer.Option("--allow-gaps", help="Go on even if records were deleted before they could be loaded.")
    ] = False,
    master: Master = None,
    spark_settings: SparkSettings = None,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
) -> None:
    """Load a topic into Parquet with Spark. A rerun adds only what is new.

    $ headrace topic export orders --out orders-parquet
    """
    (addresses, _), spark = find_client(directory, bootstrap, None), parse_assignments("--conf", spark_settings)
    require_spark()
    from headrace.commands.spark import runs

    runs.export_topic(addresses, topic, out or Path(f"{topic}-export"), allow_gaps, master, spark)


def require_spark() -> None:
    if not all(map(find_spec, ("pyspark", "pyarrow", "pandas", "jinja2"))):
        raise CommandFailed("This needs the extra `spark`: in a clone of Headrace, run `pip install '.[spark]'`.")
    if not shutil.which("java", path=f"{home}/bin" if (home := os.environ.get("JAVA_HOME")) else None):
        raise CommandFailed("Spark needs Java 17 or newer: install it, and put `java` on PATH or set JAVA_HOME.")
