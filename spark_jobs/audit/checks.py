"""Checks the controller against its own log. It shares no code with the controller's rules, so a bug there shows."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from headrace_core.enum_names import UNKNOWN
from spark_jobs.audit.finding import finding, gathered, together
from spark_jobs.audit.tables import ORIGIN, Tables, in_order, of_kind
from spark_jobs.severity import Severity

_IS_ELECTION = "state.leader >= 0 and not state.leader <=> previous.leader"
_ELECTION_RULE = """
    array_contains(state.isr, state.leader) and array_contains(state.replicas, state.leader) and case
        when previous is null or cause = 'restore' then true
        when cause = 'preferred_election'
            then state.leader = get(previous.replicas, 0) and array_contains(previous.isr, state.leader)
        when cause = 'best_log_election'
            then previous.leader < 0 and size(previous.eligible) = 0
                and array_contains(previous.last_known, state.leader)
        when cause = 'unclean_election' then previous.leader < 0 and array_contains(previous.replicas, state.leader)
        -- The replica whose arrival ends a move takes over from a leader that is leaving.
        when cause = 'replica_caught_up' and array_contains(previous.removing, previous.leader)
            then array_contains(previous.replicas, state.leader)
        else array_contains(previous.isr, state.leader) or array_contains(previous.eligible, state.leader)
            or previous.replicas = array(state.leader)
    end
"""


def check_all(tables: Tables) -> DataFrame:
    """Always over the whole history."""
    return together(
        [
            chain(tables.records),
            partition_epochs(tables.partition_states),
            other_epochs(tables.records),
            election_rules(tables.partition_states),
            fenced_leaders(tables.partition_states, tables.node_states),
            unknown_records(tables.records),
        ]
    )


def chain(records: DataFrame) -> DataFrame:
    """Each entry meets the one before it in a group of their own, which takes no ordering of the whole log."""
    entries = records.where("index = 0")
    own = entries.selectExpr("offset", "time", "previous_hash as claimed", "binary(null) as actual")
    before = entries.selectExpr("offset + 1", "timestamp(null)", "binary(null)", "entry_hash")
    pairs = (
        own.union(before)
        .groupBy("offset")
        .agg(F.count("claimed").alias("copies"), *(F.max(each).alias(each) for each in ("time", "claimed", "actual")))
        .withColumn("actual", F.expr("if(offset = 0, X'', actual)"))
        .where("copies > 1 or (copies = 1 and not claimed <=> actual)")
        .selectExpr("*", "array(nullif(offset - 1, -1), offset) as offsets")
        .selectExpr(
            "*",
            """case when copies > 1 then 'There is more than one entry at offset ' || offset
                    when actual is null then 'The entry before offset ' || offset || ' is missing'
                    else 'The entry at offset ' || offset || ' does not carry the hash of the one before'
               end as fault""",
        )
    )
    return finding(pairs, "broken_chain", Severity.CRITICAL, "%s.", "fault")


def partition_epochs(states: DataFrame) -> DataFrame:
    stale = states.where(
        "state.partition_epoch <= previous.partition_epoch or state.leader_epoch < previous.leader_epoch "
        "or (state.leader != previous.leader and state.leader_epoch = previous.leader_epoch)"
    )
    message = "An epoch of %s/%s did not rise."
    return finding(stale, "epoch_did_not_rise", Severity.CRITICAL, message, "topic", "partition")


def other_epochs(records: DataFrame) -> DataFrame:
    kinds = "node_registered", "shard_assigned", "producer_ids_allocated", "version_finalized"
    counters = of_kind(records, kinds, "epoch long, next_id long, version long").selectExpr(
        *ORIGIN,
        *("index", "kind", "topic_id", "partition"),
        "if(kind = 'node_registered', node_id, null) as node_id",
        "coalesce(detail.epoch, detail.next_id, detail.version) as new",
    )
    paired = counters.withColumn("old", F.lag("new").over(in_order("kind", "node_id", "topic_id", "partition")))
    message = "A record of the kind %s has the number %s after %s."
    return finding(paired.where("new <= old"), "epoch_did_not_rise", Severity.CRITICAL, message, "kind", "new", "old")


def election_rules(states: DataFrame) -> DataFrame:
    illegal = states.where(_IS_ELECTION).where(~F.expr(_ELECTION_RULE))
    message = "Broker %s was elected to lead %s/%s, which the cause %s does not allow."
    return finding(
        illegal, "illegal_election", Severity.CRITICAL, message, "state.leader", "topic", "partition", "cause"
    )


def fenced_leaders(states: DataFrame, nodes: DataFrame) -> DataFrame:
    """Elections are merged into their broker's own history, where a join by range would be quadratic."""
    elections = states.where(f"{_IS_ELECTION} and cause != 'restore'").selectExpr(
        "state.leader as node_id", *ORIGIN, "index", "tenant", "topic", "partition"
    )
    merged = elections.unionByName(nodes.select("node_id", "offset", "index", "fenced"), allowMissingColumns=True)
    was_fenced = F.coalesce(F.last("fenced", ignorenulls=True).over(in_order("node_id")), F.lit(True))
    cases = merged.withColumn("was_fenced", was_fenced).where("partition is not null and was_fenced")
    message = "Broker %s was elected to lead %s/%s while it was fenced."
    return finding(cases, "fenced_leader", Severity.CRITICAL, message, "node_id", "topic", "partition")


def unknown_records(records: DataFrame) -> DataFrame:
    cases = gathered(records.where(F.col("kind") == UNKNOWN), "detail", count="count(*)")
    message = "%s record(s) are of a kind that this release does not know, so no table reflects them: %s."
    return finding(cases, "unknown_record", Severity.WARNING, message, "count", "detail")
