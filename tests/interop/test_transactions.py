"""Unmodified clients run transactions, and Kafka's own tool inspects them."""

import pytest

from tests.transactions import ABORT, COMMIT, VERSION_2, TransactionalProducer, last_stable_offset, markers
from tests.wire import PartitionWire

TRANSACTIONS = [([b"a", b"b"], COMMIT), ([b"c", b"d"], ABORT), ([b"e"], COMMIT)]
EPOCHS_OF_MARKERS = {
    "confluent-kafka": [0, 0, 0],
    "kafka-python": [0, 0, 0],
    "aiokafka": [0, 0, 0],
    "java": [1, 2, 3],  # Only this client speaks transaction version 2.
}


@pytest.fixture
def server(request, shared_clusters):
    return shared_clusters(request.param)


@pytest.fixture
def partition(server, name):
    with PartitionWire.created(server.bootstrap, name) as connection:
        yield connection


@pytest.mark.parametrize("server", ["up", "separate", "apache-kafka"], indirect=True)
@pytest.mark.parametrize("kind", EPOCHS_OF_MARKERS)
def test_a_client_commits_aborts_and_reads_only_what_is_committed(server, partition, clients, kind, name):
    clients[kind].transact(server.bootstrap, name, TRANSACTIONS)

    received = clients[kind].consume(server.bootstrap, name, 3, isolation_level="read_committed")

    assert [each.value for each in received] == [b"a", b"b", b"e"]
    assert [(each.offset, each.outcome) for each in markers(partition)] == [(2, COMMIT), (5, ABORT), (7, COMMIT)]
    assert [each.epoch for each in markers(partition)] == EPOCHS_OF_MARKERS[kind]


@pytest.mark.parametrize("server", ["separate", "apache-kafka"], indirect=True)
def test_kafkas_tool_finds_an_open_transaction_and_aborts_it(server, partition, clients, name):
    def rows(*arguments):
        """Without the heading."""
        output = clients["java"].tool("TransactionsCommand", "--bootstrap-server", server.bootstrap, *arguments)
        return [line.split() for line in output.splitlines()[1:]]

    target = ("--topic", name, "--partition", "0")
    with TransactionalProducer(server.bootstrap, name, VERSION_2) as producer:
        assert producer.init(timeout_ms=600_000) == "NONE"
        partition.write(b"before")
        producer.write(partition, b"stuck")

    ((_, coordinator, *listed),) = (row for row in rows("list") if row[0] == name)
    assert listed == [str(producer.id), "Ongoing"]
    (described,) = rows("describe", "--transactional-id", name)
    assert (described[:6], described[-1]) == (
        [coordinator, name, str(producer.id), "0", "Ongoing", "600000"],
        f"{name}-0",
    )
    ((producer_id, *_, start_offset),) = rows("describe-producers", *target)
    assert (producer_id, start_offset) == (str(producer.id), "1")

    rows("abort", *target, "--start-offset", start_offset)

    assert [(each.producer_id, each.outcome) for each in markers(partition)] == [(producer.id, ABORT)]
    assert last_stable_offset(partition) == 3
