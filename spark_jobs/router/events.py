"""What a route makes of Kafka's records. Nothing here starts a job."""

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType, TimestampType

from headrace_core.pipeline.declaration import Route
from spark_jobs.session import JobFailed

_RECORDS = "key binary, value binary, topic string, partition int, offset long, timestamp timestamp"
_UNPARSED = "_unparsed"
_STAMPS = StructField("event_id", StringType()), StructField("event_time", TimestampType())


def parse(records: DataFrame, route: Route, topic_id: str) -> DataFrame:
    """Each record with its `event`, which is null if it cannot be parsed.

    An event without an id is known by its place, and one without a time has its record's.
    """
    declared = StructType.fromDDL(route.fields)
    if not isinstance(declared, StructType):
        raise ValueError("'fields' has names and types, as in 'path STRING, status INT'")
    fields = [each for each in declared if each.name not in {stamp.name for stamp in _STAMPS}]
    schema = StructType([*fields, *_STAMPS, StructField(_UNPARSED, StringType())])
    parsed = F.from_json(F.try_validate_utf8("value"), schema, {"columnNameOfCorruptRecord": _UNPARSED})
    place = F.concat_ws("-", F.lit(topic_id), "partition", "offset")
    event = F.struct(
        F.coalesce("parsed.event_id", place).alias("event_id"),
        F.coalesce("parsed.event_time", "timestamp").alias("event_time"),
        *(F.col("parsed").getField(each.name).alias(each.name) for each in fields),
    )
    is_whole = F.col("parsed").isNotNull() & F.col("parsed").getField(_UNPARSED).isNull()
    events = records.withColumn("parsed", parsed).select(
        "key", "value", "topic", "partition", "offset", F.when(is_whole, event).alias("event")
    )
    if route.drop_repeats_within is None:
        return events
    # By the time of arrival: by the event's own, Spark would drop one that is merely late.
    stamped = events.withColumns({"id": F.coalesce("event.event_id", place), "arrived": F.current_timestamp()})
    stamped = stamped.withWatermark("arrived", route.drop_repeats_within)
    return stamped.dropDuplicatesWithinWatermark(["id"]) if records.isStreaming else stamped


def select(parsed: DataFrame, route: Route) -> DataFrame:
    """The route's own columns, in the struct `row`, beside the record's `key`."""
    fields = parsed.where(F.col("event").isNotNull()).select(F.col("key").alias("_key"), "event.*").where(route.where)
    if route.order_by_time:
        fields = fields.repartition(1).sortWithinPartitions("event_time")
    own = [F.expr(each) for wanted in route.select for each in _expanded(wanted, fields)]
    return fields.select(F.col("_key").alias("key"), F.struct(*own).alias("row"))


def dead_letters(parsed: DataFrame, route_name: str, cluster: str) -> DataFrame:
    """Unchanged, with headers that say where each was."""
    facts = {"route": F.lit(route_name), "cluster": F.lit(cluster)}
    facts |= {name: F.col(name).cast("string") for name in ("topic", "partition", "offset")}
    headers = [F.struct(F.lit(name).alias("key"), each.cast("binary").alias("value")) for name, each in facts.items()]
    return parsed.where(F.col("event").isNull()).select("key", "value", F.array(*headers).alias("headers"))


def check(spark: SparkSession, name: str, route: Route) -> None:
    """Raises `JobFailed` unless Spark understands the route."""
    try:
        names = select(parse(spark.createDataFrame([], _RECORDS), route, ""), route).select("row.*").columns
        if len(set(names)) < len(names):
            raise ValueError("it selects a name twice")
    except (PySparkException, ValueError) as error:
        reason = str(error).strip().partition("\n")[0].partition(" SQLSTATE")[0].rstrip(".;")
        raise JobFailed(f"The route {name} cannot work: {reason}.") from None


def _expanded(wanted: str, fields: DataFrame) -> list[str]:
    return [f"`{each.replace('`', '``')}`" for each in fields.columns[1:]] if wanted.strip() == "*" else [wanted]
