"""What real clients and commands do to make a fixture. Whatever a release stores, this must leave behind."""

import contextlib
import shutil

from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.testbed import Topics, wait_until
from headrace_core.generated.transactions_pb2 import PHASE_COMPLETE, TransactionState
from tests.commands import output_of
from tests.conftest import DISKLESS
from tests.console.visitor import Visitor
from tests.upgrades.formats import stored_state
from tests.upgrades.sites import MADE_AT_MS, MAX_TIMEOUT_MS, SECURED
from tests.upgrades.survey import TENANT_USER, login
from tests.wire import BROKER, Wire, error_of

_CODECS = "none", "gzip", "snappy", "lz4", "zstd"
_PATIENCE_S = 30
_QUICK_UPKEEP = {"log.cleaner.backoff.ms": 200, "log.segment.delete.delay.ms": 0, "diskless.merge.interval.ms": 300}
_PIPELINE = """
store = "pipeline"
checkpoints = "checkpoints"
clusters.main.bootstrap = "{}"
topics.clicks = {{cluster = "main", tier = "single", partitions = 2}}
"""


class Story:
    def __init__(self, site):
        self.committed = {}
        """By topic, the values that a `read_committed` consumer must get in the end."""
        self._site, self._bootstrap = site, ""

    def tell(self):
        site = self._site
        with self._running({"cluster.version.max": 1}):
            self._write_plain_topics()
        with self._running(options=["--max-brokers", "2"]):
            self._operate("cluster", "finalize")
            self._change_the_cluster()
            self._operate("metadata", "backup", site.backup)
        self._operate("metadata", "restore", site.backup, "--replace")
        for each in site.data / "node-2", *site.node.glob("metadata.replaced-*"):
            shutil.rmtree(each)
        with self._running(_QUICK_UPKEEP) as cluster:
            self._write_in_every_codec("codecs")
            self._compact()
            self._write_diskless()
            self._outgrow_the_checkpoint_interval()
            self._use_other_commands(cluster)
            self._operate("metadata", "backup", site.backup, "--replace")  # Only the broker's copy has what follows.
            self._grant_access()
        with self._running(SECURED):
            self._topics(TENANT_USER).create("orders")
            self._write("orders", [b"of the tenant"], login(TENANT_USER), name="acme/orders")
        with self._running():
            self._form_groups()
            self._transact()

    @contextlib.contextmanager
    def _running(self, settings=None, options=()):
        cluster = self._site.cluster(settings)
        cluster.options += options
        with cluster:
            self._bootstrap = cluster.bootstrap
            yield cluster

    def _command(self, *words, **options):
        return output_of(*words, variables=self._site.variables, **options)

    def _operate(self, *words, **options):
        return self._command(*words, "--dir", self._site.data, **options)

    def _topics(self, user=""):
        return Topics(self._bootstrap, user)

    def _producer(self, config):
        return Producer({"bootstrap.servers": self._bootstrap, "enable.idempotence": True, "linger.ms": 50} | config)

    def _send(self, producer, topic, values, key=None):
        failures = []
        for number, value in enumerate(values):
            details = {"timestamp": MADE_AT_MS + number, "headers": [("number", b"%d" % number)]}
            producer.produce(topic, value, key, 0, on_delivery=lambda error, _: failures.append(error), **details)
        assert (producer.flush(_PATIENCE_S), failures) == (0, [None] * len(values))

    def _write(self, topic, values, config=None, key=None, name=None):
        self._send(self._producer(config or {}), topic, values, key)
        self.committed.setdefault(name or topic, []).extend(values)

    def _trim(self, topic, offset):
        self._operate("topic", "trim", topic, "--partition", 0, "--before", offset)
        del self.committed[topic][:offset]

    def _write_plain_topics(self):
        topics = self._topics()
        topics.create("orders", config={"index.interval.bytes": "1", "segment.ms": "2"})
        producer = self._producer({"linger.ms": 0, "batch.num.messages": 1})
        self._send(producer, "orders", values := [b"order %d" % number for number in range(9)])
        self.committed["orders"] = values
        topics.create("stamped", config={"message.timestamp.type": "LogAppendTime"})
        self._write("stamped", [b"stamped by the broker"])
        topics.create("deleted")
        self._send(producer, "deleted", [b"gone"])
        topics.delete("deleted")

    def _change_the_cluster(self):
        self._operate("topic", "alter", "orders", "--partitions", 2, "--config", "segment.ms=86400000")
        with Wire(self._bootstrap) as wire:
            assert error_of(wire.alter("", {"log.retention.ms": "-1"}, BROKER)) == "NONE"
            assert error_of(wire.alter("1", {"log.cleaner.io.buffer.load.factor": "0.8"}, BROKER)) == "NONE"
        self._write("orders", [b"in a later epoch"])
        self._trim("orders", 4)
        self._operate("cluster", "scale", "--brokers", 2)
        self._operate("cluster", "reassign", "stamped", "--replicas", "1,2")
        self._operate("cluster", "reassign", "stamped", "--replicas", "1")
        self._operate("cluster", "drain", 2)
        self._operate("cluster", "scale", "--brokers", 1)
        self._operate("cluster", "drain", 2, "--forget")

    def _write_in_every_codec(self, topic, config=None):
        self._topics().create(topic, config=config)
        for codec in _CODECS:
            self._write(topic, [f"{codec} {number} ".encode() * 12 for number in range(3)], {"compression.type": codec})

    def _compact(self):
        topics, producer = self._topics(), self._producer({})
        topics.create("prices", config={"cleanup.policy": "compact"})
        for key, values in (b"kept", [b"1"]), (b"changed", [b"2", b"3"]), (b"deleted", [b"4", None]):
            self._send(producer, "prices", values, key)
        topics.configure("prices", {"max.compaction.lag.ms": "1"})
        self.committed["prices"] = [b"1", b"3", None]
        wait_until(lambda: len(topics.read_committed("prices", 1)[0]) == 3, "the cleaner")
        topics.configure("prices", {"max.compaction.lag.ms": "86400000"})
        self._write("prices", [b"5"], key=b"changed")

    def _write_diskless(self):
        self._write_in_every_codec("events", DISKLESS)
        self._trim("events", 1)
        wait_until(lambda: len(list(self._site.data.glob("objects/*/*/*"))) == 1, "the objects to be merged")

    def _outgrow_the_checkpoint_interval(self):
        """A controller saves its image only after each MiB of journal."""
        topics, checkpoint = self._topics(), self._site.node / "metadata" / "checkpoint"
        topics.create("padding")
        for number in range(40):
            topics.configure("padding", {"leader.replication.throttled.replicas": "0:1," * 7000 + f"0:{number}"})
        topics.delete("padding")
        wait_until(checkpoint.exists, "the controller's checkpoint")

    def _use_other_commands(self, cluster):
        visitor = Visitor(cluster.console)
        visitor.form_page = "/topics/stamped/produce"
        visitor.confirm(visitor.post(visitor.form_page, value="from the console", partition=0))
        self.committed["stamped"].append(b"from the console")
        self._command("profile", "create", "east", "--bootstrap", "kafka.example:9092", "--use")
        (declaration := self._site.root / "pipeline.toml").write_text(_PIPELINE.format(self._bootstrap))
        self._command("pipeline", "apply", "--file", declaration)
        declaration.unlink()

    def _grant_access(self):
        self._operate("tenant", "create", "acme", "--admin", "alice")
        self._operate("tenant", "confine", "acme", 1)
        self._operate("tenant", "create", "former")
        self._operate("tenant", "delete", "former")
        for user, tenant, password in (
            ("alice", "acme", TENANT_USER),
            ("bob", "default", "bob"),
            ("eve", "default", "eve"),
        ):
            self._operate(
                "user", "set", user, "--tenant", tenant, "--password-file", "/dev/stdin", stdin=password.encode()
            )
        self._operate("user", "remove", "eve")
        self._operate("acl", "add", "bob", "read", "write", "--topic", "ord", "--prefix")
        self._operate("acl", "remove", "bob", "write", "--topic", "ord", "--prefix")
        self._operate("acl", "add", "bob", "delete", "--group", "billing", "--deny", "--host", "192.0.2.1")
        self._operate("quota", "set", "producer_byte_rate=1e7", "max_partitions=50", "--tenant", "acme")
        self._operate("quota", "set", "consumer_byte_rate=2e7", "request_percentage=90", "--user", "bob")
        self._operate("quota", "remove", "request_percentage", "--user", "bob")

    def _form_groups(self):
        """A static member stays in its group when it closes."""
        for protocol in "classic", "consumer":
            config = {"bootstrap.servers": self._bootstrap, "group.id": protocol, "group.protocol": protocol}
            config |= {"group.instance.id": "static", "enable.auto.commit": False, "auto.offset.reset": "earliest"}
            if protocol == "classic":
                config |= {"session.timeout.ms": MAX_TIMEOUT_MS, "max.poll.interval.ms": MAX_TIMEOUT_MS}
            with contextlib.closing(Consumer(config)) as consumer:
                consumer.subscribe(["orders", "events"])
                assert not consumer.poll(_PATIENCE_S).error()
                offsets = [TopicPartition("orders", 0, 6, "größe", 0), TopicPartition("events", 0, 2)]
                consumer.commit(offsets=offsets, asynchronous=False)

    def _transact(self):
        """Each spans both kinds of topic and a group's offset. The last stays open."""
        self._topics().create("payments")
        with contextlib.closing(Consumer({"bootstrap.servers": self._bootstrap, "group.id": "billing"})) as consumer:
            group = consumer.consumer_group_metadata()
        for offset, outcome in enumerate(["committed", "aborted", "open"], start=5):
            producer = self._producer({"transactional.id": outcome, "transaction.timeout.ms": MAX_TIMEOUT_MS})
            producer.init_transactions(_PATIENCE_S)
            producer.begin_transaction()
            for topic in "payments", "events":
                self._send(producer, topic, [outcome.encode()])
            producer.send_offsets_to_transaction([TopicPartition("orders", 0, offset)], group, _PATIENCE_S)
            if outcome != "open":
                (producer.commit_transaction if outcome == "committed" else producer.abort_transaction)(_PATIENCE_S)
        for topic in "payments", "events":
            self.committed.setdefault(topic, []).append(b"committed")
        wait_until(self._has_stored_completions, "the ends to be stored, or a start would write their markers again")

    def _has_stored_completions(self):
        states = map(TransactionState.FromString, stored_state(self._site, "transaction state").values())
        return sum(each.phase == PHASE_COMPLETE for each in states) == 2
