"""Real clients as members of a group. Each reads one topic from its start, and commits after each poll."""

import asyncio
import contextlib
import subprocess
import threading
import uuid

import aiokafka
import aiokafka.coordinator.assignors.range
import confluent_kafka
import kafka

from benchmarks.testbed import kcat_path

SESSION_MS, HEARTBEAT_MS = 6000, 200


class Threaded:
    def __init__(self, bootstrap, topic, **options):
        self.partitions, self.values, self._failure = [], [], None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._guard, args=[bootstrap, topic, options])
        self._thread.start()

    def state(self):
        assert self._failure is None, repr(self._failure)
        return self.partitions, self.values

    def stop(self):
        self._stopping.set()
        self._thread.join()
        return self.state()

    def _guard(self, bootstrap, topic, options):
        try:
            self.run(bootstrap, topic, **options)
        except Exception as failure:  # noqa: BLE001 - `state` reports it.
            self._failure = failure


def shared_config(bootstrap, topic, config):
    """librdkafka and Java name these alike. The group has the topic's name."""
    timing = {"session.timeout.ms": SESSION_MS, "heartbeat.interval.ms": HEARTBEAT_MS}
    base = {
        "bootstrap.servers": bootstrap,
        "group.id": topic,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
    }
    return base | ({} if config.get("group.protocol") == "consumer" else timing) | config


class Confluent(Threaded):
    def run(self, bootstrap, topic, **config):
        quick = {"fetch.wait.max.ms": 50, "log_level": 0}
        with contextlib.closing(confluent_kafka.Consumer(shared_config(bootstrap, topic, config) | quick)) as consumer:
            consumer.subscribe([topic])
            while not self._stopping.is_set():
                messages = consumer.consume(100, 0.1)
                self.partitions = [each.partition for each in consumer.assignment()]
                assert [each.error() for each in messages if each.error()] == []
                self.values += [each.value().decode() for each in messages]
                if messages:
                    with contextlib.suppress(confluent_kafka.KafkaException):  # A rebalance has begun.
                        consumer.commit(asynchronous=False)


def _python_config(bootstrap, topic):
    return {key.replace(".", "_"): value for key, value in shared_config(bootstrap, topic, {}).items()}


class KafkaPython(Threaded):
    passing_errors = ()

    def run(self, bootstrap, topic):
        config = _python_config(bootstrap.split(","), topic)
        with contextlib.closing(kafka.KafkaConsumer(topic, fetch_max_wait_ms=50, **config)) as consumer:
            owes_commit = False
            while not self._stopping.is_set():
                with contextlib.suppress(*self.passing_errors):
                    polled = consumer.poll(1000)
                    self.partitions = [each.partition for each in consumer.assignment()]
                    self.values += [each.value.decode() for records in polled.values() for each in records]
                    if owes_commit := owes_commit or bool(polled):
                        with contextlib.suppress(kafka.errors.CommitFailedError, kafka.errors.RebalanceInProgressError):
                            consumer.commit()
                        owes_commit = False


class PatientKafkaPython(KafkaPython):
    """While it looks for a coordinator, kafka-python raises the failure of a metadata request to a dead address."""

    passing_errors = (kafka.errors.KafkaConnectionError,)


class AioKafka(Threaded):
    def run(self, bootstrap, topic):
        asyncio.run(self._read(bootstrap, topic))

    async def _read(self, bootstrap, topic):
        config = _python_config(bootstrap, topic) | {"fetch_max_wait_ms": 50}
        assignors = [aiokafka.coordinator.assignors.range.RangePartitionAssignor]
        async with aiokafka.AIOKafkaConsumer(topic, partition_assignment_strategy=assignors, **config) as consumer:
            while not self._stopping.is_set():
                polled = await consumer.getmany(timeout_ms=100)
                self.partitions = [each.partition for each in consumer.assignment()]
                self.values += [each.value.decode() for records in polled.values() for each in records]
                if polled:
                    with contextlib.suppress(aiokafka.errors.CommitFailedError):
                        await consumer.commit()


class Kcat:
    """It does not tell its partitions, and commits every five seconds."""

    def __init__(self, bootstrap, topic):
        config = shared_config(bootstrap, topic, {"enable.auto.commit": "true"})
        options = [word for key, value in config.items() for word in ("-X", f"{key}={value}")]
        command = [kcat_path(), "-b", bootstrap, *options, "-X", "log_level=0", "-E", "-q", "-u", "-G", topic, topic]
        self._process, self._values = subprocess.Popen(command, stdout=subprocess.PIPE, text=True), []
        self._thread = threading.Thread(target=self._read)
        self._thread.start()

    def state(self):
        return None, self._values

    def stop(self):
        with self._process:
            self._process.terminate()
            self._thread.join()
        return self.state()

    def _read(self):
        for line in self._process.stdout:
            self._values.append(line.removesuffix("\n"))


class Driven:
    """In the process of a `DrivenClient`."""

    def __init__(self, program, bootstrap, topic, **config):
        self._program, self._name = program, uuid.uuid4().hex
        config = shared_config(bootstrap, topic, config) | {"fetch.max.wait.ms": 50}
        program.call("join", name=self._name, topic=topic, config={key: str(value) for key, value in config.items()})

    def state(self, method="state"):
        reply = self._program.call(method, name=self._name)
        return reply["partitions"], reply["values"]

    def stop(self):
        return self.state("stop")
