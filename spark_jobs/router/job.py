"""Follows the directory, and keeps a stream going for each route on each cluster that may hold its events."""

import os
import time
from collections.abc import Callable

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from headrace_core.pipeline.declaration import Declaration
from headrace_core.pipeline.directory import POLL_S, DirectoryStore
from headrace_core.pipeline.errors import PipelineFailed
from spark_jobs.router import events
from spark_jobs.router.stream import LAST_BATCH_S, Stream
from spark_jobs.session import JobFailed

SPARK_SETTINGS = {
    "spark.sql.ansi.enabled": "false",  # Or one event that divides by zero would stop its route for good.
    "spark.sql.shuffle.partitions": "4",
    "spark.sql.streaming.noDataMicroBatches.enabled": "false",
    "spark.scheduler.mode": "FAIR",
}
LOCAL_THREADS = max(16, os.cpu_count() or 0)
"""More than there may be cores, since a task can wait seconds for a dead cluster."""

_STOPPING_S = LAST_BATCH_S + 10


class Router:
    def __init__(self, declaration: Declaration, allows_gaps: bool, tell: Callable[[str], None]) -> None:
        """Raises `PipelineFailed`."""
        self._declaration = declaration
        self._allows_gaps = allows_gaps
        self._tell = tell
        self._store = DirectoryStore(declaration.store, declaration.store_options)
        self._directory = self._store.read()
        if not declaration.routes:
            raise PipelineFailed("The pipeline has no routes.")
        if missing := self._topics_missing():
            raise PipelineFailed(f"The topic {missing[0]} is new: run `headrace pipeline apply` first.")

    def run(self, spark: SparkSession) -> None:
        """Runs until it is interrupted. Raises `JobFailed`."""
        for name, route in self._declaration.routes.items():
            events.check(spark, name, route)
        streams: dict[tuple[str, str], Stream] = {}
        try:
            while True:
                wanted = self._wanted()
                streams = {key: stream for key, stream in streams.items() if not stream.has_stopped()}
                for key in streams.keys() - wanted:
                    streams[key].stop()
                for key in wanted - streams.keys():
                    streams[key] = Stream(
                        spark, self._declaration, *key, lambda: self._directory, self._allows_gaps, self._tell
                    )
                time.sleep(POLL_S)
                _require_running(spark)
                self._read_directory()
        finally:
            for stream in streams.values():
                stream.stop()
            deadline_s = time.monotonic() + _STOPPING_S
            for stream in streams.values():  # Stopping a query needs Spark, which stops next.
                stream.await_stop(max(0, deadline_s - time.monotonic()))

    def _wanted(self) -> set[tuple[str, str]]:
        topics, routes = self._directory.topics, self._declaration.routes
        return {(name, cluster) for name, route in routes.items() for cluster in topics[route.source].sources}

    def _read_directory(self) -> None:
        """While the store is away, the last directory holds."""
        try:
            self._directory = self._store.read()
        except PipelineFailed as failure:
            self._tell(str(failure))
        if missing := self._topics_missing():
            raise PipelineFailed(f"The topic {missing[0]} has left the pipeline: start the router with the new file.")

    def _topics_missing(self) -> list[str]:
        routes = self._declaration.routes.values()
        named = {self._declaration.dead_letters, *(name for each in routes for name in (each.source, each.to_topic))}
        return sorted(name for name in named if name is not None and name not in self._directory.topics)


def _require_running(spark: SparkSession) -> None:
    """Otherwise its streams would try for ever, and whoever supervises the router would not start another."""
    try:
        _ = spark.sparkContext.defaultParallelism
    except (Py4JError, PySparkException, ConnectionError):
        raise JobFailed("Spark has stopped, so start the router again.") from None
