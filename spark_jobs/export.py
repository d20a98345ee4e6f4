"""Loads a topic into Parquet with Spark's own Kafka connector. The offsets that it has reached are kept beside it."""

import pyspark
from pyspark.sql import SparkSession

from spark_jobs.output import Output
from spark_jobs.session import JobFailed

CONNECTOR = {"spark.jars.packages": f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}"}
_RECORDS = "records"


def claim_for_topic(output: Output, topic: str, topic_id: str) -> None:
    """Offsets mean nothing in another topic, even one of the same name."""
    if output.note.get("topic_id", topic_id) != topic_id:
        earlier = output.note["topic"]
        which = "an earlier topic of that name" if earlier == topic else f"the topic {earlier!r}"
        raise JobFailed(f"{output.directory} holds the records of {which}; give another --out.")
    output.remember(topic=topic, topic_id=topic_id)


def export(spark: SparkSession, bootstrap: str, topic: str, output: Output, allow_gaps: bool) -> tuple[int, int]:
    """Returns how many records it has added, and how many the output holds. It takes only committed ones."""
    options = {
        "kafka.bootstrap.servers": bootstrap,
        "kafka.isolation.level": "read_committed",
        "kafka.allow.auto.create.topics": "false",
        "subscribe": topic,
        "startingOffsets": "earliest",
        "includeHeaders": "true",
        "failOnDataLoss": str(not allow_gaps),
        "minPartitions": str(spark.sparkContext.defaultParallelism),
    }
    records = spark.readStream.format("kafka").options(**options).load()
    records = records.select("partition", "offset", "timestamp", "key", "value", "headers")
    writer = records.writeStream.option("checkpointLocation", output.path("checkpoint")).trigger(availableNow=True)
    writer.start(output.path(_RECORDS), "parquet").awaitTermination()
    stored = spark.read.schema(records.schema).parquet(output.path(_RECORDS))
    output.sweep(_RECORDS, stored)
    before, count = output.note.get("record_count", 0), stored.count()
    output.remember(record_count=count)
    return count - before, count
