"""What went wrong in a cluster, or invites trouble. `docs/audit.md` lists the kinds."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from spark_jobs.audit.finding import finding, gathered, together
from spark_jobs.audit.period import Period
from spark_jobs.audit.state import State
from spark_jobs.audit.tables import Tables, in_order
from spark_jobs.severity import Severity

_TOPIC = "topic_id", "tenant", "topic"
_IS_OFFLINE = "state.leader = -1"
_IS_UNDER_MIN_ISR = "state.leader >= 0 and size(state.isr) < state.min_isr"
_FLAPS, _FLAP_MINUTES = 3, 10
_SKEW_RATIO, _SKEW_LEADERS = 1.2, 2
_RETENTION_DEFAULTS = {"retention.ms": 604_800_000, "retention.bytes": -1}
_SUBJECT = "coalesce('topic ' || topic, if(node_id < 0, 'all brokers', 'broker ' || node_id))"


def find_all(tables: Tables, period: Period, state: State) -> DataFrame:
    """`state` is that at the end of the period."""
    return together(
        [
            unclean_elections(period.events(tables.leaderships)),
            *outages(period.intervals(tables.partition_states)),
            isr_flapping(period.events(tables.isr_intervals)),
            node_flapping(tables.sessions, period),
            lowered_min_isr(period.events(tables.partition_states)),
            *weakened_settings(period.events(tables.config_changes)),
            widened_access(period.events(tables.access_changes)),
            raised_quotas(tables.access_changes, period),
            *removals(period.events(tables.changes)),
            shared_racks(state),
            leader_skew(state),
        ]
    )


def availability(states: DataFrame) -> DataFrame:
    """For each topic, in seconds of one partition. `states` have been through `Period.intervals`."""
    totals = states.groupBy(*_TOPIC).agg(
        F.expr("round(sum(seconds), 3) as partition_seconds"),
        F.expr(f"round(sum(if({_IS_OFFLINE}, seconds, 0)), 3) as offline_seconds"),
        F.expr(f"round(sum(if({_IS_UNDER_MIN_ISR}, seconds, 0)), 3) as under_min_isr_seconds"),
    )
    lost = "try_divide(offline_seconds + under_min_isr_seconds, partition_seconds)"
    return totals.withColumn("availability", F.expr(f"1 - coalesce({lost}, 0)"))


def unclean_elections(leaderships: DataFrame) -> DataFrame:
    elected = leaderships.where("cause = 'unclean_election' and leader >= 0").withColumn("node_id", F.col("leader"))
    message = "Broker %s was elected to lead %s/%s, though it may lack committed records."
    return finding(elected, "unclean_election", Severity.CRITICAL, message, "leader", "topic", "partition")


def outages(states: DataFrame) -> list[DataFrame]:
    def total(condition: str, kind: str, severity: Severity, what: str) -> DataFrame:
        cases = gathered(
            states.where(condition), *_TOPIC, count="size(collect_set(partition))", seconds="round(sum(seconds), 1)"
        )
        message = f"Topic %s had %s partition(s) {what}, for %s s in all."
        return finding(cases, kind, severity, message, "topic", "count", "cast(seconds as decimal(20, 1))")

    return [
        total(_IS_OFFLINE, "offline", Severity.CRITICAL, "without a leader"),
        total(_IS_UNDER_MIN_ISR, "under_min_isr", Severity.WARNING, "below the minimum ISR"),
    ]


def isr_flapping(intervals: DataFrame) -> DataFrame:
    """Only lag counts, since a broker that comes and goes has a finding of its own."""
    drops = intervals.where("cause = 'replica_lagging'").withColumn("node_id", F.explode("left"))
    cases = gathered(_in_bursts(drops, "topic_id", "partition", "node_id"), *_TOPIC, "node_id", count="count(*)")
    message = "Broker %s kept falling out of the ISR of topic %s: %s times."
    return finding(cases, "isr_flapping", Severity.WARNING, message, "node_id", "topic", "count")


def node_flapping(sessions: DataFrame, period: Period) -> DataFrame:
    losses = sessions.where("not was_announced").selectExpr(
        *("node_id", "end_offset as offset", "0 as index", "end_time as time", "end_cause as cause"),
        *(f"string(null) as {name}" for name in ("principal", "client_id", "source_address")),
    )
    cases = gathered(_in_bursts(period.events(losses), "node_id"), "node_id", count="count(*)")
    message = "Node %s kept losing its session: %s times."
    return finding(cases, "node_flapping", Severity.WARNING, message, "node_id", "count")


def lowered_min_isr(states: DataFrame) -> DataFrame:
    """By what partitions were told, so a changed default or replication factor counts as well."""
    lowered = states.where("state.min_isr < previous.min_isr")
    cases = gathered(lowered, *_TOPIC, "time", old="max(previous.min_isr)", new="min(state.min_isr)")
    message = "The minimum ISR of topic %s fell from %s to %s."
    return finding(cases, "min_isr_lowered", Severity.WARNING, message, "topic", "old", "new")


def weakened_settings(changes: DataFrame) -> list[DataFrame]:
    altered = changes.where(F.col("kind").endswith("_configured"))
    unclean = altered.where(
        "name = 'unclean.leader.election.enable' and lower(trim(new_value)) = 'true' "
        "and not lower(trim(old_value)) <=> 'true'"
    )
    name = F.regexp_replace("name", r"^log\.", "")
    default = F.create_map(*(F.lit(each) for pair in _RETENTION_DEFAULTS.items() for each in pair))[name]

    def limit(value: str) -> Column:
        given = F.coalesce(F.col(value).try_cast("double"), default)
        return F.when(given < 0, float("inf")).otherwise(given)

    cut = altered.where(default.isNotNull() & (limit("new_value") < limit("old_value")))
    values = (f"coalesce({each}_value, 'the default')" for each in ("old", "new"))
    return [
        finding(
            unclean, "unclean_election_enabled", Severity.WARNING, "Unclean elections were allowed for %s.", _SUBJECT
        ),
        finding(cut, "retention_cut", Severity.WARNING, "%s of %s was cut from %s to %s.", "name", _SUBJECT, *values),
    ]


def widened_access(changes: DataFrame) -> DataFrame:
    """One for each decision and subject."""
    widened = changes.where("(kind, permission) in (('acl_added', 'allow'), ('acl_removed', 'deny'))").withColumn(
        "what", F.expr("concat_ws(' ', operation, 'on the', pattern, resource, name)")
    )
    cases = gathered(
        widened, "tenant", "subject", "time", what="array_join(slice(array_sort(collect_set(what)), 1, 10), '; ')"
    )
    return finding(
        cases, "access_widened", Severity.WARNING, "%s of tenant %s got wider access: %s.", "subject", "tenant", "what"
    )


def raised_quotas(changes: DataFrame, period: Period) -> DataFrame:
    quotas = changes.where("kind in ('quota_set', 'quota_removed')").withColumn("whom", F.to_json("entity"))
    compared = quotas.withColumn("old_value", F.lag("value").over(in_order("tenant", "whom", "name")))
    raised = period.events(compared).where("old_value > 0 and (kind = 'quota_removed' or value > old_value)")
    cases = raised.withColumns(
        {
            "whom": F.expr("if(size(entity) = 0, 'the whole', whom || ' of')"),
            "old": F.expr("format_number(old_value, '#.###')"),
            "new": F.expr("if(value = 0, 'no limit', format_number(value, '#.###'))"),
        }
    )
    message = "%s of %s tenant %s rose from %s to %s."
    return finding(cases, "quota_raised", Severity.INFO, message, "name", "whom", "tenant", "old", "new")


def removals(changes: DataFrame) -> list[DataFrame]:
    def of(kind: str, severity: Severity, message: str, value: str) -> DataFrame:
        return finding(changes.where(F.col("kind") == kind), kind, severity, message, value)

    restored = "The quorum was restored from a backup that ends at offset %s, so later history is lost."
    return [
        of("topic_deleted", Severity.WARNING, "Topic %s was deleted.", "topic"),
        of("node_forgotten", Severity.INFO, "Node %s was removed from the cluster.", "node_id"),
        of("restore_begun", Severity.WARNING, restored, "get_json_object(detail, '$.backup_offset')"),
    ]


def shared_racks(state: State) -> DataFrame:
    """Partitions that could be in more racks than they are."""
    brokers = state.nodes.where("array_contains(roles, 'data-plane') and rack != ''")
    racks = brokers.selectExpr("map_from_entries(collect_list((node_id, rack))) as racks")
    used = "size(array_distinct(transform(replicas, each -> coalesce(try_element_at(racks, each), string(each)))))"
    crowded = state.partitions.crossJoin(racks).where(
        f"size(adding) + size(removing) = 0 and {used} < least(size(replicas), size(array_distinct(map_values(racks))))"
    )
    cases = crowded.groupBy(*_TOPIC).agg(F.count("*").alias("count"), F.collect_set("offset").alias("offsets"))
    message = "Topic %s has %s partition(s) whose replicas share a rack while another rack has none."
    return finding(cases, "shared_rack", Severity.WARNING, message, "topic", "count")


def leader_skew(state: State) -> DataFrame:
    active = state.nodes.where("array_contains(roles, 'data-plane') and not (fenced or stopping or draining)")
    led = state.partitions.groupBy(F.col("leader").alias("node_id")).agg(
        F.count("*").alias("count"), F.collect_set("offset").alias("offsets")
    )
    counts = active.select("node_id").join(led, "node_id", "left").fillna(0, "count")
    cases = counts.withColumn("mean", F.avg("count").over(Window.partitionBy(F.lit(0)))).where(
        f"count > mean * {_SKEW_RATIO} and count >= mean + {_SKEW_LEADERS}"
    )
    message = "Broker %s leads %s partitions, and the average is %s."
    return finding(cases, "leader_skew", Severity.INFO, message, "node_id", "count", "round(mean, 1)")


def _in_bursts(events: DataFrame, *keys: str) -> DataFrame:
    """Those that are one of so many within so many minutes."""
    window = in_order(*keys)
    ends_burst = F.col("time") <= F.lag("time", _FLAPS - 1).over(window) + F.make_dt_interval(mins=F.lit(_FLAP_MINUTES))
    is_in_burst = F.max("ends_burst").over(window.rowsBetween(0, _FLAPS - 1))
    return events.withColumn("ends_burst", ends_burst).withColumn("is_in_burst", is_in_burst).where("is_in_burst")
