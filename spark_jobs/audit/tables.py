"""The tables that follow from the records. `docs/audit.md` has their columns."""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from headrace_core.metadata.tenants import KINDS as ACCESS_KINDS
from spark_jobs.records import STATE

ORIGIN = ("offset", "time", "cause", "principal", "client_id", "source_address")
"""Where in the log something happened, when, why and at whose wish."""
PARTITION = ("topic_id", "tenant", "topic", "partition")
_IS_REPLICATED = "size(state.replicas) > 0"
_NODE_KINDS = ("node_registered", "node_fenced", "node_unfenced", "node_condition_changed", "node_forgotten")
_STATE_TYPE = from_arrow_type(STATE).simpleString()

Keep = Callable[[str, DataFrame], DataFrame]
"""Stores a table under its name, and returns the stored one, so that nothing is computed twice."""


@dataclass(frozen=True)
class Tables:
    records: DataFrame
    changes: DataFrame
    topics: DataFrame
    node_states: DataFrame
    sessions: DataFrame
    partition_states: DataFrame
    leaderships: DataFrame
    isr_intervals: DataFrame
    config_changes: DataFrame
    access_changes: DataFrame


def derive(records: DataFrame, keep: Keep = lambda _, table: table) -> Tables:
    topics = keep("topics", topic_lifetimes(records))
    nodes = keep("node_states", node_states(records))
    states = keep("partition_states", partition_states(records, topics))
    return Tables(
        records=records,
        changes=keep("changes", changes(records, topics)),
        topics=topics,
        node_states=nodes,
        sessions=keep("sessions", sessions(nodes)),
        partition_states=states,
        leaderships=keep("leaderships", leaderships(states, topics)),
        isr_intervals=keep("isr_intervals", isr_intervals(states, topics)),
        config_changes=keep("config_changes", config_changes(records, topics)),
        access_changes=keep("access_changes", access_changes(records)),
    )


def in_order(*keys: str | Column) -> WindowSpec:
    return Window.partitionBy(*keys).orderBy("offset", "index")


def of_kind(records: DataFrame, kinds: str | tuple[str, ...], detail: str) -> DataFrame:
    """With so much of their `detail` parsed."""
    wanted = [kinds] if isinstance(kinds, str) else list(kinds)
    return records.where(F.col("kind").isin(wanted)).withColumn("detail", F.from_json("detail", detail))


def changes(records: DataFrame, topics: DataFrame) -> DataFrame:
    """Every record, whatever its kind."""
    return _named(records.drop("entry_hash", "previous_hash"), topics)


def topic_lifetimes(records: DataFrame) -> DataFrame:
    created = of_kind(records, "topic_created", "tenant string, name string")
    deleted = records.where("kind = 'topic_deleted'").select("topic_id", *_prefixed("end_"))
    return created.select("topic_id", "detail.tenant", F.col("detail.name").alias("topic"), *ORIGIN).join(
        deleted, "topic_id", "left"
    )


def node_states(records: DataFrame) -> DataFrame:
    """A node as each of its records leaves it."""
    registration = "registration struct<incarnation string, roles array<string>, address string, rack string>"
    events = of_kind(
        records,
        _NODE_KINDS,
        f"{registration}, epoch long, slot int, stopping boolean, disk_failed boolean, draining boolean",
    )
    kind = F.col("kind")

    def latest(value: Column) -> Column:
        return F.last(value, ignorenulls=True).over(in_order("node_id"))

    def flag(name: str, cleared_by: str) -> Column:
        told = F.when(kind == cleared_by, False).otherwise(F.col(f"detail.{name}"))
        return F.coalesce(latest(told), F.lit(False)).alias(name)

    return events.select(
        "node_id",
        "kind",
        *ORIGIN,
        "index",
        *(latest(F.col(f"detail.{name}")).alias(name) for name in ("epoch", "slot")),
        *(latest(F.col(f"detail.registration.{name}")).alias(name) for name in ("roles", "address", "rack")),
        latest(F.when(kind != "node_condition_changed", kind != "node_unfenced")).alias("fenced"),
        flag("stopping", "node_registered"),
        flag("disk_failed", "node_registered"),
        flag("draining", "node_forgotten"),
    )


def sessions(nodes: DataFrame) -> DataFrame:
    """Each stretch for which a node was live."""
    by_node = in_order("node_id")
    marked = nodes.withColumn("before", F.lag(F.struct("fenced", "stopping")).over(by_node))
    turns = marked.where("fenced != coalesce(before.fenced, true)")
    return (
        turns.select(
            *("node_id", "epoch", "roles", "address", "rack", "fenced", *ORIGIN),
            *(F.lead(name).over(by_node).alias(f"end_{name}") for name in ("offset", "time", "cause")),
            F.lead("before.stopping").over(by_node).alias("was_announced"),
        )
        .where("not fenced")
        .drop("fenced")
    )


def partition_states(records: DataFrame, topics: DataFrame) -> DataFrame:
    """Each state that a partition has had, beside the one before it."""
    born = of_kind(records, ("topic_created", "partitions_added"), f"partitions array<{_STATE_TYPE}>")
    count = F.size("detail.partitions")
    numbered = born.withColumn("first", F.sum(count).over(in_order("topic_id")) - count).select(
        "topic_id", *ORIGIN, "index", "first", F.posexplode("detail.partitions").alias("number", "state")
    )
    columns = "topic_id", "partition", *ORIGIN, "index", "state"
    first_states = numbered.withColumn("partition", F.expr("int(first + number)")).select(*columns)
    states = first_states.union(records.where("kind = 'partition_changed'").select(*columns))
    paired = states.withColumn("previous", F.lag("state").over(in_order("topic_id", "partition")))
    return _named(_until_next(paired, topics), topics).select(
        *PARTITION, *ORIGIN, "index", "end_offset", "end_time", "state", "previous"
    )


def leaderships(states: DataFrame, topics: DataFrame) -> DataFrame:
    begun = states.where(f"{_IS_REPLICATED} and (previous is null or state.leader != previous.leader)").select(
        *PARTITION, *ORIGIN, "index", "state.leader", "state.leader_epoch", F.expr("previous.leader as previous_leader")
    )
    return _until_next(begun, topics)


def isr_intervals(states: DataFrame, topics: DataFrame) -> DataFrame:
    def shape(state: str) -> Column:
        return F.expr(f"(array_sort({state}.isr), array_sort({state}.replicas), {state}.min_isr)")

    has_changed = F.col("previous").isNull() | (shape("state") != shape("previous"))
    begun = states.where(F.expr(_IS_REPLICATED) & has_changed).select(
        *(*PARTITION, *ORIGIN, "index", "state.replicas", "state.isr", "state.min_isr"),
        F.expr("array_except(state.isr, previous.isr) as joined"),
        F.expr("array_except(previous.isr, state.isr) as left"),
    )
    return _until_next(begun, topics)


def config_changes(records: DataFrame, topics: DataFrame) -> DataFrame:
    """A record holds all of a topic's or a broker's settings, so a change is a difference from the one before."""
    kinds = "topic_created", "topic_configured", "broker_configured", "node_forgotten"
    nothing = F.expr("cast(map() as map<string, string>)")
    given = of_kind(records, kinds, "configs map<string, string>").withColumn(
        "new", F.coalesce("detail.configs", nothing)
    )
    paired = given.withColumn("old", F.coalesce(F.lag("new").over(in_order("topic_id", "node_id")), nothing))
    settings = paired.withColumn("name", F.explode(F.array_union(F.map_keys("old"), F.map_keys("new")))).select(
        *("topic_id", "node_id", "kind", *ORIGIN, "index", "name"),
        *(F.try_element_at(each, F.col("name")).alias(f"{each}_value") for each in ("old", "new")),
    )
    return _named(settings.where("not old_value <=> new_value"), topics)


def access_changes(records: DataFrame) -> DataFrame:
    """The ACL's principal is `subject`, since `principal` is who made the change."""
    parts = "mechanism", "resource", "name", "pattern", "host", "operation", "permission"
    types = dict.fromkeys(("tenant", "user", "principal", *parts), "string")
    types |= {"entity": "map<string, string>", "value": "double", "broker_ids": "array<int>"}
    given = of_kind(records, ACCESS_KINDS, ", ".join(f"{each} {kind}" for each, kind in types.items()))
    subject = F.expr("coalesce(detail.principal, 'User:' || detail.user) as subject")
    columns = (f"detail.{each}" for each in (*parts, "entity", "value", "broker_ids"))
    return given.select("detail.tenant", "kind", *ORIGIN, "index", subject, *columns)


def _named(table: DataFrame, topics: DataFrame) -> DataFrame:
    return table.join(topics.select("topic_id", "tenant", "topic"), "topic_id", "left")


def _until_next(begun: DataFrame, topics: DataFrame) -> DataFrame:
    """Each row lasts until its partition's next one, or until its topic is deleted."""
    ends = "offset", "time"
    followed = begun.withColumns(
        {f"next_{each}": F.lead(each).over(in_order("topic_id", "partition")) for each in ends}
    )
    return (
        followed.join(topics.select("topic_id", "end_offset", "end_time"), "topic_id", "left")
        .withColumns({f"end_{each}": F.coalesce(f"next_{each}", f"end_{each}") for each in ends})
        .drop("next_offset", "next_time")
    )


def _prefixed(prefix: str) -> list[Column]:
    return [F.col(name).alias(prefix + name) for name in ORIGIN]
