"""A stateful Kafka Streams application with exactly_once_v2 counts each record once, through crashes."""

import contextlib
from collections import defaultdict

import pytest

from benchmarks.testbed import Topics, wait_until
from tests.batches import Record
from tests.ecosystem.servers import IS_APACHE_KAFKA, Background, streams_command, write_properties
from tests.interop.samples import now_ms
from tests.members import GroupWire
from tests.wire import EARLIEST, PartitionWire, Wire

pytestmark = pytest.mark.interop

PARTITIONS = 3
PRODUCTS = [b"tea", b"rice", b"salt", b"oil"]
OUTPUTS = ("sales-by-shop", "sales-by-product")
CONFIG = {
    "application.id": "totals",
    "processing.guarantee": "exactly_once_v2",
    "statestore.cache.max.bytes": 0,  # Every count is written, so each key's output must be 1, 2, 3 and so on.
    "repartition.purge.interval.ms": 200,
    "producer.transaction.timeout.ms": 120_000,
    "consumer.session.timeout.ms": 6000,
    "consumer.heartbeat.interval.ms": 200,
    "consumer.group.instance.id": "only",  # Its successor need not wait for its session to end.
}


class Sales:
    """Each partition is one shop's."""

    def __init__(self, server):
        self._bootstrap, self._topics, self._timestamp_ms = server.bootstrap, Topics(server.bootstrap), now_ms()
        self.rounds = 0
        for topic in ("sales", *OUTPUTS):
            self._topics.create(topic, PARTITIONS, replication_factor=3)

    def sell(self, rounds):
        """In a round, each shop sells each product."""
        for index in range(PARTITIONS):
            records = [Record(key=b"shop-%d" % index, value=product) for product in PRODUCTS] * rounds
            with PartitionWire(self._bootstrap, "sales", index) as partition:
                partition.write(*records, timestamp_ms=self._timestamp_ms)
        self.rounds += rounds

    def expected(self):
        shops = {b"shop-%d" % index: self.rounds * len(PRODUCTS) for index in range(PARTITIONS)}
        products = dict.fromkeys(PRODUCTS, self.rounds * PARTITIONS)
        return {key: list(range(1, total + 1)) for key, total in (shops | products).items()}

    def counts(self):
        counts = defaultdict(list)
        for topic in OUTPUTS:
            for partition in self._topics.read_committed(topic, PARTITIONS):
                for record in partition:
                    counts[record.key()].append(int(record.value()))
        return counts

    def are_counted(self):
        return sum(map(len, self.counts().values())) >= sum(map(len, self.expected().values()))


def test_each_record_is_counted_once_through_the_crash_of_the_application_and_of_a_broker(server, java, tmp_path):
    sales, topics = Sales(server), Topics(server.bootstrap)

    with Background(tmp_path) as programs:

        def start(commit_interval_ms):
            config = CONFIG | {"bootstrap.servers": server.bootstrap, "state.dir": tmp_path / "state"}
            config["commit.interval.ms"] = commit_interval_ms
            return programs.start(streams_command(str(write_properties(tmp_path / "totals.properties", config))))

        application = start(commit_interval_ms=100)
        sales.sell(50)
        programs.wait_until(sales.are_counted, "the first counts")
        programs.kill(application)

        # This one counts in a transaction that it will never end.
        application = start(commit_interval_ms=100_000)

        def has_open_transaction():
            before = sum(topics.end_offsets("sales-by-shop", PARTITIONS))
            sales.sell(1)
            more = PARTITIONS * len(PRODUCTS)
            programs.wait_until(lambda: sum(topics.end_offsets("sales-by-shop", PARTITIONS)) >= before + more, "counts")
            return not topics.is_stable("sales-by-shop", PARTITIONS)

        programs.wait_until(lambda: has_open_transaction() and has_open_transaction(), "an open transaction")
        programs.kill(application)

        start(commit_interval_ms=100)
        programs.wait_until(sales.are_counted, "the counts of the aborted transaction")
        sales.sell(200)
        with _broker_down(server):
            programs.wait_until(sales.are_counted, "the counts without a broker")
        sales.sell(50)
        programs.wait_until(sales.are_counted, "the last counts")
        assert sales.counts() == sales.expected()
        programs.wait_until(lambda: _is_purged(server, "totals-products-repartition"), "the purge")

    with Wire(server.bootstrap) as wire:
        assert wire.configs("totals-shops-changelog")["cleanup.policy"].value == "compact"
        assert wire.configs("totals-products-changelog")["cleanup.policy"].value == "compact,delete"

        options = ("--application-id", "totals", "--input-topics", "sales", "--force")
        java.tool("StreamsResetter", "--bootstrap-server", server.bootstrap, *options)

        wait_until(lambda: not wire.describe("totals-shops-changelog").partitions, "the changelog to go")
    with GroupWire(server.bootstrap, "totals") as group:
        assert group.offsets() == {("sales", index): 0 for index in range(PARTITIONS)}


@contextlib.contextmanager
def _broker_down(server):
    if IS_APACHE_KAFKA:  # The testbed cannot restart its nodes.
        yield
        return
    victim = server.processes[-1].name
    server.kill(victim)
    yield
    server.restart(victim)
    server.wait_until_healthy()


def _is_purged(server, topic):
    with contextlib.ExitStack() as stack:
        partitions = [stack.enter_context(PartitionWire(server.bootstrap, topic, index)) for index in range(PARTITIONS)]
        return any(each.list_offset(EARLIEST).offset > 0 for each in partitions)
