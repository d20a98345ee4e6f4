"""The cluster as it stood after one entry."""

from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_jobs.audit.tables import PARTITION, Tables, of_kind

_NODE_COLUMNS = "node_id", "epoch", "slot", "roles", "address", "rack", "fenced", "stopping", "disk_failed", "draining"


@dataclass(frozen=True)
class State:
    cluster: DataFrame
    nodes: DataFrame
    topics: DataFrame
    partitions: DataFrame
    configs: DataFrame
    shards: DataFrame


def offset_at(records: DataFrame, moment: datetime) -> int:
    """Of the last entry up to that moment, or -1."""
    offset: int | None = records.where(F.col("time") <= moment).agg(F.max("offset")).collect()[0][0]
    return -1 if offset is None else offset


def state_at(tables: Tables, offset: int) -> State:
    def current(table: DataFrame) -> DataFrame:
        return table.where((F.col("offset") <= offset) & ~F.coalesce(F.col("end_offset") <= offset, F.lit(False)))

    def latest(table: DataFrame, *keys: str) -> DataFrame:
        last = F.max_by(F.struct("*"), F.struct("offset", "index")).alias("last")
        return table.where(F.col("offset") <= offset).groupBy(*keys).agg(last).select("last.*")

    topics = current(tables.topics).select("topic_id", "tenant", "topic", "offset")
    configs = latest(tables.config_changes, "topic_id", "node_id", "name").where("new_value is not null")
    deleted = tables.topics.where(F.col("end_offset") <= offset)
    shards = latest(of_kind(tables.records, "shard_assigned", "node_epoch long, epoch long"), "topic_id", "partition")
    facts = of_kind(
        tables.records.where(F.col("offset") <= offset),
        ("cluster_formed", "version_finalized", "producer_ids_allocated"),
        "cluster_id string, version int, next_id long",
    )
    return State(
        cluster=facts.selectExpr(
            "max(detail.cluster_id) as cluster_id",
            "coalesce(max(detail.version), 1) as version",
            "coalesce(max(detail.next_id), 0) as next_producer_id",
        ),
        nodes=latest(tables.node_states, "node_id").where("kind != 'node_forgotten'").select(*_NODE_COLUMNS, "offset"),
        topics=topics,
        partitions=current(tables.partition_states).select(*PARTITION, "state.*", "offset"),
        configs=configs.join(deleted, "topic_id", "anti").select(
            "topic_id", "tenant", "topic", "node_id", "name", F.col("new_value").alias("value"), "offset"
        ),
        shards=shards.select("topic_id", "partition", "node_id", "detail.node_epoch", "detail.epoch", "offset"),
    )
