"""One way to produce and consume, through five real clients.

A client's `produce` returns once every record is acknowledged, and raises otherwise. Its `consume` reads a partition
from the start, outside any group, until it has `count` records or nothing has come for `TIMEOUT_S`.

All but kcat have `transact`, which takes pairs of values and whether to commit them, and runs a transaction for each.
The values are stored before the transaction ends, so an abort leaves records to skip. The topic's name is also the
transactional id.
"""

import asyncio
import base64
import contextlib
import itertools
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import aiokafka
import confluent_kafka
import kafka

from benchmarks.testbed import JavaProgram, kcat_path
from benchmarks.testbed.java import QUICK_START

# In the order of their numbers in a batch's attributes.
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
TIMEOUT_S = 30
# Most consumers wait for their last fetch before they close.
FETCH_WAIT_MS = 20


@dataclass(frozen=True)
class Record:
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...] = ()
    timestamp_ms: int | None = None  # None leaves it to the client's clock.


class Client:
    sets_timestamps = True
    sends_null_header_values = True
    keeps_header_order = True

    def close(self):
        """Ends whatever the client keeps between calls."""


class ConfluentKafka(Client):
    def produce(self, bootstrap, topic, records, codec="none", partition=0):
        outcomes = []
        config = {"bootstrap.servers": bootstrap, "compression.type": codec, "enable.idempotence": True}
        producer = confluent_kafka.Producer({**config, "on_delivery": lambda error, _: outcomes.append(error)})
        for record in records:
            timestamp_ms = record.timestamp_ms or 0
            producer.produce(
                topic, record.value, record.key, partition, timestamp=timestamp_ms, headers=list(record.headers)
            )
        producer.flush(TIMEOUT_S)
        assert outcomes == [None] * len(records)

    def transact(self, bootstrap, topic, transactions):
        config = {"bootstrap.servers": bootstrap, "transactional.id": topic}
        producer = confluent_kafka.Producer(config)
        producer.list_topics(topic, TIMEOUT_S)  # Otherwise the first record may wait a second for a scan of topics.
        producer.init_transactions(TIMEOUT_S)
        for values, commits in transactions:
            producer.begin_transaction()
            for value in values:
                producer.produce(topic, value, partition=0)
            assert producer.flush(TIMEOUT_S) == 0
            (producer.commit_transaction if commits else producer.abort_transaction)(TIMEOUT_S)

    def consume(self, bootstrap, topic, count, partition=0, isolation_level="read_committed"):
        config = {"bootstrap.servers": bootstrap, "fetch.wait.max.ms": FETCH_WAIT_MS}
        config |= {"isolation.level": isolation_level}
        # This client insists on a group id, but with an assignment and no commits it never joins the group.
        config |= {"group.id": "unused", "enable.auto.commit": False}
        records = []
        with contextlib.closing(confluent_kafka.Consumer(config)) as consumer:
            consumer.assign([confluent_kafka.TopicPartition(topic, partition, confluent_kafka.OFFSET_BEGINNING)])
            while len(records) < count and (message := consumer.poll(TIMEOUT_S)) is not None:
                if message.error():
                    raise confluent_kafka.KafkaException(message.error())
                headers = tuple(message.headers() or ())
                records.append(Record(message.key(), message.value(), headers, message.timestamp()[1]))
        return records


class KafkaPython(Client):
    sends_null_header_values = False

    def produce(self, bootstrap, topic, records, codec="none", partition=0):
        producer = kafka.KafkaProducer(bootstrap_servers=bootstrap.split(","), compression_type=_or_none(codec))
        try:
            sends = [producer.send(topic, partition=partition, **_send_arguments(record)) for record in records]
            for send in sends:
                send.get(TIMEOUT_S)
        finally:
            producer.close(timeout=TIMEOUT_S)

    def transact(self, bootstrap, topic, transactions):
        producer = kafka.KafkaProducer(bootstrap_servers=bootstrap.split(","), transactional_id=topic)
        try:
            producer.init_transactions()
            for values, commits in transactions:
                producer.begin_transaction()
                for send in [producer.send(topic, value, partition=0) for value in values]:
                    send.get(TIMEOUT_S)
                (producer.commit_transaction if commits else producer.abort_transaction)()
        finally:
            producer.close(timeout=TIMEOUT_S)

    def consume(self, bootstrap, topic, count, partition=0, isolation_level="read_uncommitted"):
        consumer = kafka.KafkaConsumer(
            bootstrap_servers=bootstrap.split(","),
            auto_offset_reset="earliest",
            fetch_max_wait_ms=FETCH_WAIT_MS,
            isolation_level=isolation_level,
            consumer_timeout_ms=TIMEOUT_S * 1000,
        )
        with contextlib.closing(consumer):
            consumer.assign([kafka.TopicPartition(topic, partition)])
            return [_received(message) for message in itertools.islice(consumer, count)]


class AioKafka(Client):
    def produce(self, bootstrap, topic, records, codec="none", partition=0):
        async def produce():
            producer = aiokafka.AIOKafkaProducer(
                bootstrap_servers=bootstrap, compression_type=_or_none(codec), enable_idempotence=True
            )
            async with asyncio.timeout(TIMEOUT_S), producer:
                sends = [await producer.send(topic, partition=partition, **_send_arguments(each)) for each in records]
                await asyncio.gather(*sends)

        asyncio.run(produce())

    def transact(self, bootstrap, topic, transactions):
        async def transact():
            producer = aiokafka.AIOKafkaProducer(bootstrap_servers=bootstrap, transactional_id=topic)
            async with asyncio.timeout(TIMEOUT_S), producer:
                for values, commits in transactions:
                    await producer.begin_transaction()
                    await asyncio.gather(*[await producer.send(topic, value, partition=0) for value in values])
                    await (producer.commit_transaction if commits else producer.abort_transaction)()

        asyncio.run(transact())

    def consume(self, bootstrap, topic, count, partition=0, isolation_level="read_uncommitted"):
        async def consume():
            records = []
            async with aiokafka.AIOKafkaConsumer(
                bootstrap_servers=bootstrap,
                auto_offset_reset="earliest",
                fetch_max_wait_ms=FETCH_WAIT_MS,
                isolation_level=isolation_level,
            ) as consumer:
                consumer.assign([aiokafka.TopicPartition(topic, partition)])
                with contextlib.suppress(TimeoutError):
                    while len(records) < count:
                        records.append(_received(await asyncio.wait_for(consumer.getone(), TIMEOUT_S)))
            return records

        return asyncio.run(consume())


class Kcat(Client):
    """Cannot write a record whose key is empty and whose value is null, or one that has no bytes in either."""

    sets_timestamps = False
    _END_OF_KEY = b"<key>"
    _END_OF_RECORD = b"<record>"

    def produce(self, bootstrap, topic, records, codec="none", partition=0):
        # Headers, and whether an empty value means null, are options that hold for a whole run.
        for (headers, is_null), run in itertools.groupby(records, lambda each: (each.headers, each.value is None)):
            options = ["-P", "-z", codec, "-K", self._END_OF_KEY, "-D", self._END_OF_RECORD, *["-Z"] * is_null]
            for name, value in headers:
                options += ["-H", name.encode() + (b"" if value is None else b"=" + value)]
            self._run(bootstrap, topic, partition, options, b"".join(map(self._delimited, run)))

    def consume(self, bootstrap, topic, count, partition=0):
        options = ["-C", "-J", "-e", "-o", "beginning", "-c", str(count), "-X", f"fetch.wait.max.ms={FETCH_WAIT_MS}"]
        lines = self._run(bootstrap, topic, partition, options).splitlines()
        # kcat copies bytes into its JSON as they are, so Latin-1 gets them back.
        return [self._parsed(json.loads(line.decode("latin-1"))) for line in lines]

    def _delimited(self, record):
        key = b"" if record.key is None else record.key + self._END_OF_KEY
        return key + (record.value or b"") + self._END_OF_RECORD

    @staticmethod
    def _parsed(message):
        def raw(text):
            return None if text is None else text.encode("latin-1")

        flat = [raw(text) for text in message.get("headers", ())]
        headers = tuple((name.decode(), value) for name, value in zip(flat[::2], flat[1::2], strict=True))
        return Record(raw(message["key"]), raw(message["payload"]), headers, message["ts"])

    @staticmethod
    def _run(bootstrap, topic, partition, options, stdin=b""):
        command = [kcat_path(), "-b", bootstrap, "-t", topic, "-p", str(partition), *options]
        result = subprocess.run(command, input=stdin, capture_output=True, timeout=TIMEOUT_S)
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        return result.stdout


class DrivenClient(Client):
    """A client in another process."""

    def __init__(self, driver):
        self.driver = driver

    def close(self):
        self.driver.close()

    def produce(self, bootstrap, topic, records, codec="none", partition=0):
        self._call("produce", bootstrap, topic, partition, records=list(map(to_entry, records)), codec=codec)

    def transact(self, bootstrap, topic, transactions):
        entries = [{"values": list(map(_to_base64, values)), "commits": commits} for values, commits in transactions]
        self._call("transact", bootstrap, topic, 0, transactions=entries)

    def consume(self, bootstrap, topic, count, partition=0, isolation_level="read_uncommitted"):
        options = {"count": count, "fetch_wait_ms": FETCH_WAIT_MS, "isolation_level": isolation_level}
        reply = self._call("consume", bootstrap, topic, partition, **options)
        return list(map(from_entry, reply["records"][:count]))

    def _call(self, method, bootstrap, topic, partition, **arguments):
        return self.driver.call(
            method, bootstrap=bootstrap, topic=topic, partition=partition, timeout_ms=TIMEOUT_S * 1000, **arguments
        )


class JavaClient(DrivenClient):
    def __init__(self):
        source = Path(__file__).with_name("java") / "ClientDriver.java"
        super().__init__(JavaProgram(source, [*QUICK_START, "-Dlog4j2.level=WARN"]))

    def tool(self, name, *arguments, stdin=""):
        """What one of Kafka's tools prints. It runs in this JVM, as starting one takes seconds."""
        reply = self.driver.call("tool", name=name, arguments=list(map(str, arguments)), input=stdin)
        return reply["output"]


CLIENTS = {
    "confluent-kafka": ConfluentKafka,
    "kafka-python": KafkaPython,
    "aiokafka": AioKafka,
    "kcat": Kcat,
    "java": JavaClient,
}


def _or_none(codec):
    return None if codec == "none" else codec


def _send_arguments(record):
    return vars(record) | {"headers": list(record.headers)}


def _received(message):
    return Record(message.key, message.value, tuple(message.headers), message.timestamp)


def to_entry(record):
    """A record as the drivers carry it."""
    return {
        "key": _to_base64(record.key),
        "value": _to_base64(record.value),
        "headers": [{"name": name, "value": _to_base64(value)} for name, value in record.headers],
        "timestampMs": record.timestamp_ms,
    }


def from_entry(entry):
    headers = tuple((header["name"], from_base64(header["value"])) for header in entry["headers"])
    return Record(from_base64(entry["key"]), from_base64(entry["value"]), headers, entry["timestampMs"])


def _to_base64(data):
    return None if data is None else base64.b64encode(data).decode()


def from_base64(text):
    return None if text is None else base64.b64decode(text)
