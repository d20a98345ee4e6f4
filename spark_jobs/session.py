"""Starts Spark."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

_LOOPBACK = "127.0.0.1"
_NEEDED = {"spark.sql.session.timeZone": "UTC", "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}


class JobFailed(Exception):
    """The message is one sentence for the user."""


@contextmanager
def spark_session(
    name: str, master: str | None, config: Mapping[str, str], local_threads: int | None = None
) -> Iterator[SparkSession]:
    """Under `spark-submit`, its options decide. Otherwise it is local unless there is a `master`."""
    builder = SparkSession.builder.appName(name).config(map=dict(_NEEDED))
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if master is None:
            os.environ.setdefault("SPARK_LOCAL_IP", _LOOPBACK)
        builder = builder.master(master or f"local[{local_threads or '*'}]").config(map=_defaults())
    try:
        spark = builder.config(map=dict(config)).getOrCreate()
    except PySparkException as error:
        raise JobFailed(f"Spark does not start: {error.getMessage()}") from None
    try:
        yield spark
    finally:
        spark.stop()


def _defaults() -> dict[str, str | float | int | bool | None]:
    return {
        "spark.driver.memory": "2g",
        "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC",  # A batch job has no use for short pauses.
        "spark.log.level": "ERROR",
        "spark.python.sql.dataFrameDebugging.enabled": False,  # It inspects the stack for every column.
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": sys.stderr.isatty(),
    }
