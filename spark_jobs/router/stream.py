"""One route on one cluster: a checkpointed streaming query, which is started again for as long as it is wanted."""

import json
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming.query import StreamingQuery

from headrace_core.pipeline.admin import Admin
from headrace_core.pipeline.declaration import Declaration
from headrace_core.pipeline.directory import Directory, group_of
from headrace_core.pipeline.errors import PipelineFailed
from spark_jobs.router import events

_CHECK_S = 1
_PAUSE_S = 1.0
_LAST_BATCH_CHECK_S = 0.02
LAST_BATCH_S = 15
"""How long a stream that stops waits for its batch. Spark logs pages of errors about one that is broken off."""
_MAX_RECORDS_PER_BATCH = 500_000
# A task that waits for a dead cluster holds a core that the standby's stream may need.
_PATIENCE_MS = "8000"
_CAUSE = re.compile(r"^(?:Caused by: )?([\w.$]+(?:Exception|Error): .*)", re.MULTILINE)


class Stream:
    def __init__(
        self,
        spark: SparkSession,
        declaration: Declaration,
        name: str,
        cluster: str,
        directory: Callable[[], Directory],
        allows_gaps: bool,
        tell: Callable[[str], None],
    ) -> None:
        self._spark = spark
        self._declaration = declaration
        self._name = name
        self._route = declaration.routes[name]
        self._cluster = cluster
        self._directory = directory
        self._allows_gaps = allows_gaps
        self._tell = tell
        self._last_told = ""
        self._is_over = threading.Event()
        self._begun_batch_id = -1
        self._thread = threading.Thread(target=self._keep_running, name=f"{name}@{cluster}", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._is_over.set()

    def await_stop(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def has_stopped(self) -> bool:
        return not self._thread.is_alive()

    def _keep_running(self) -> None:
        while not self._is_over.is_set():
            try:
                self._run()
            except (PipelineFailed, PySparkException) as failure:
                self._say(f"waits. {_reason(failure)}")
            except ConnectionError:  # Spark has died, which the job reports.
                return
            self._is_over.wait(_PAUSE_S)

    def _run(self) -> None:
        topic, group = self._route.source, group_of(self._name)
        declared = self._declaration.clusters.get(self._cluster)
        bootstrap = self._directory().clusters[self._cluster]
        admin = Admin(self._cluster, bootstrap, declared.client if declared else {})
        topic_id = admin.topic_id(topic)  # Offsets mean nothing in a topic that has been created anew.
        self._begun_batch_id = -1
        query, published = self._start(topic_id), None
        try:
            while not self._is_over.is_set() and not query.awaitTermination(_CHECK_S):
                if (reached := _reached(query, topic)) is not None and reached != published:
                    with suppress(PipelineFailed):  # The next turn tries again.
                        if admin.topic_id(topic) != topic_id:
                            return
                        admin.commit_offsets(group, topic, reached)
                        published = reached
                        self._say("runs.")
        finally:
            self._await_batch(query)
            query.stop()

    def _await_batch(self, query: StreamingQuery) -> None:
        """Spark reports a batch once its checkpoint says that it is done."""
        deadline_s = time.monotonic() + LAST_BATCH_S
        while query.isActive and _reported_batch_id(query) < self._begun_batch_id and time.monotonic() < deadline_s:
            time.sleep(_LAST_BATCH_CHECK_S)

    def _start(self, topic_id: str) -> StreamingQuery:
        is_lossy = self._directory().topics[self._route.source].tier.preset.elects_uncleanly
        options = self._options_for(self._cluster) | {
            "subscribe": self._route.source,
            "startingOffsets": "earliest",
            "maxOffsetsPerTrigger": str(_MAX_RECORDS_PER_BATCH),
            "failOnDataLoss": str(not (is_lossy or self._allows_gaps)),
            "fetchOffset.numRetries": "1",
            "kafkaConsumer.pollTimeoutMs": _PATIENCE_MS,
            "kafka.default.api.timeout.ms": _PATIENCE_MS,
            "kafka.request.timeout.ms": _PATIENCE_MS,
            "kafka.isolation.level": "read_committed",
            "kafka.allow.auto.create.topics": "false",
        }
        records = self._spark.readStream.format("kafka").options(**options).load()
        writer = events.parse(records, self._route, topic_id).writeStream.foreachBatch(self._deliver)
        writer.option("checkpointLocation", _for_spark(f"{self._declaration.checkpoints}/{self._name}/{topic_id}"))
        return writer.trigger(processingTime=f"{round(self._declaration.batch_seconds * 1000)} milliseconds").start()

    def _deliver(self, parsed: DataFrame, batch_id: int) -> None:
        """Spark repeats a batch that did not end, with the same records and the same id."""
        self._begun_batch_id = batch_id
        route, counts = self._route, parsed.persist().agg(F.count("*"), F.count("event")).collect()[0]
        try:
            if counts[0] > counts[1]:
                self._write_to_topic(
                    events.dead_letters(parsed, self._name, self._cluster), self._declaration.dead_letters
                )
            selected = events.select(parsed, route)
            if counts[1] > 0 and route.to_topic is not None:
                self._write_to_topic(selected.select("key", F.to_json("row").alias("value")), route.to_topic)
            elif counts[1] > 0:
                # Spark's file sink would hide a repeat only from Spark. A folder that is replaced hides it from all.
                query_id = self._spark.sparkContext.getLocalProperty("sql.streaming.queryId")
                folder = _for_spark(f"{route.to_parquet}/batch={query_id}-{batch_id:010d}")
                selected.select("row.*").write.mode("overwrite").parquet(folder)
        finally:
            parsed.unpersist()

    def _write_to_topic(self, records: DataFrame, topic: str | None) -> None:
        placement = self._directory().topics[str(topic)]
        options = self._options_for(placement.cluster) | {"topic": str(topic), "kafka.acks": "all"}
        records.write.format("kafka").options(**options).save()

    def _options_for(self, cluster: str) -> dict[str, str]:
        declared = self._declaration.clusters.get(cluster)
        own = {"bootstrap.servers": self._directory().clusters[cluster], "client.id": "headrace-router"}
        return {f"kafka.{key}": value for key, value in (own | (declared.connector if declared else {})).items()}

    def _say(self, state: str) -> None:
        if state != self._last_told:
            self._last_told = state
            self._tell(f"The route {self._name} on {self._cluster} {state}")


def _reported_batch_id(query: StreamingQuery) -> int:
    return -1 if (progress := query.lastProgress) is None else progress.batchId


def _reached(query: StreamingQuery, topic: str) -> dict[int, int] | None:
    """The offsets before which every record has been delivered."""
    progress = query.lastProgress
    ends = progress and json.loads(progress.json)["sources"][0]["endOffset"]
    return {int(index): offset for index, offset in ends[topic].items()} if ends and topic in ends else None


def _for_spark(place: str) -> str:
    """It might take a plain path for one on HDFS."""
    return place if "://" in place else f"file:{place}"


def _reason(failure: Exception) -> str:
    if "failOnDataLoss" in str(failure):
        return "Events were deleted before it read them; --allow-gaps goes on without them."
    text = str(failure).strip()
    causes: list[str] = _CAUSE.findall(text) if "Traceback" in text else []
    return (causes[-1] if causes else text.partition("\n")[0]).rpartition("with exception: ")[2][:500]
