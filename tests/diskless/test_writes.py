import pytest
from confluent_kafka import Producer

from benchmarks.testbed import Topics, wait_until
from benchmarks.testbed.metrics import store_calls
from tests.batches import build_batch
from tests.conftest import DISKLESS
from tests.diskless.observations import errors, objects, send
from tests.wire import LATEST, PartitionWire, Wire, error_of

GOOD = build_batch([b"good"])
BAD = {
    "CORRUPT_MESSAGE": GOOD[:-1] + b"\1",
    "MESSAGE_TOO_LARGE": build_batch([bytes(2 << 20)]),
    "OUT_OF_ORDER_SEQUENCE_NUMBER": build_batch([b"late"], producer_id=1 << 40, producer_epoch=0, base_sequence=5),
}
NO_MERGES = {"diskless.merge.interval.ms": 3_600_000}


@pytest.fixture
def topics(cluster, name):
    """Two diskless ones, and a replicated one."""
    admin, names = Topics(cluster.bootstrap), [f"{name}-{suffix}" for suffix in "abc"]
    for each, config in zip(names, [DISKLESS, DISKLESS, {}], strict=True):
        admin.create(each, config=config)
    return names


@pytest.mark.parametrize("fault", BAD)
def test_a_request_stores_all_of_its_diskless_batches_or_none(cluster, topics, fault):
    first, second, replicated = [(each, 0) for each in topics]
    with Wire(cluster.bootstrap) as wire:
        send(wire, [(first, GOOD), (second, BAD[fault]), (replicated, GOOD)])
        assert errors(wire) == ["NOT_ENOUGH_REPLICAS", fault, "NONE"]
        assert [Topics(cluster.bootstrap).end_offsets(each, 1) for each in topics] == [[0], [0], [1]]

        send(wire, [(first, GOOD), (second, GOOD)])
        assert errors(wire) == ["NONE", "NONE"]


def test_a_request_with_two_batches_for_one_partition_is_refused(cluster, topics):
    with Wire(cluster.bootstrap) as wire:
        send(wire, [((topics[0], 0), GOOD)] * 2)

        assert errors(wire) == ["INVALID_REQUEST"] * 2


def test_a_batch_that_overtakes_its_predecessor_through_another_gateway_is_held(shared_clusters, name):
    cluster = shared_clusters("separate")
    Topics(cluster.bootstrap).create(name, config=DISKLESS)
    with (
        PartitionWire(cluster.bootstrap, name, broker_id=1) as old,
        PartitionWire(cluster.bootstrap, name, broker_id=2) as new,
    ):
        header, puts = {"producer_id": old.producer_id(), "producer_epoch": 0}, store_calls(cluster, "put")
        new.send_batch(build_batch([b"second"], base_sequence=1, **header))
        wait_until(lambda: store_calls(cluster, "put") > puts, "the second batch to be uploaded")

        assert old.write(b"first", base_sequence=0, **header) == 0
        assert new.receive_outcome().base_offset == 1


def test_one_transaction_spans_a_diskless_and_a_replicated_topic(cluster, topics, name):
    admin, spanned = Topics(cluster.bootstrap), [topics[0], topics[2]]
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": name})
    producer.list_topics(timeout=30)
    producer.init_transactions(30)

    for value, end in (b"aborted", producer.abort_transaction), (b"committed", producer.commit_transaction):
        producer.begin_transaction()
        for each in spanned:
            producer.produce(each, value)
        assert producer.flush(30) == 0
        assert not any(admin.is_stable(each, 1) for each in spanned)
        end(30)

    for each in spanned:
        wait_until(lambda each=each: admin.is_stable(each, 1), "the marker")
        assert [record.value() for record in admin.read_committed(each, 1)[0]] == [b"committed"]


def test_many_partitions_and_connections_share_one_object_and_no_record_touches_a_log(start):
    secret, settings = (
        b"only in the store " * 10,
        {"diskless.flush.interval.ms": 60_000, "diskless.flush.bytes": 20_000},
    )
    with start(settings | NO_MERGES) as cluster, Wire(cluster.bootstrap) as one, Wire(cluster.bootstrap) as other:
        Topics(cluster.bootstrap).create("orders", 100, config=DISKLESS)
        for wire, indexes in (one, range(50)), (other, range(50, 100)):  # Only together do they fill an object.
            send(wire, [(("orders", index), build_batch([secret])) for index in indexes])

        assert errors(one) + errors(other) == ["NONE"] * 100
        assert store_calls(cluster, "put") == 1

    holders = {each for each in cluster.directory.rglob("*") if each.is_file() and secret in each.read_bytes()}
    assert holders == objects(cluster)
    assert holders.pop().read_bytes().startswith(b"HRDO\0\0\0\1")


def test_a_stopping_gateway_uploads_what_it_has_and_answers(start):
    with start({"diskless.flush.interval.ms": 60_000}) as cluster:
        Topics(cluster.bootstrap).create("orders", config=DISKLESS)
        Topics(cluster.bootstrap).create("witness")
        with Wire(cluster.bootstrap) as wire, PartitionWire(cluster.bootstrap, "witness") as witness:
            send(wire, [(("orders", 0), GOOD), (("witness", 0), GOOD)])
            wait_until(lambda: witness.list_offset(LATEST).offset == 1, "the request to be read")

            cluster.stop()

            assert errors(wire) == ["NONE", "NONE"]


def test_a_gateway_with_another_store_acknowledges_nothing(start, tmp_path):
    with start(separate=True) as cluster:
        Topics(cluster.bootstrap).create("orders", config=DISKLESS)
        cluster.kill("gateway-1")
        cluster.restart("gateway-1", {"diskless.store.url": tmp_path / "elsewhere"})
        wait_until(lambda: cluster.log_text().count("Node 201 is live") == 2, "the gateway")

        with PartitionWire(cluster.bootstrap, "orders") as partition:
            outcome = partition.produce(GOOD)

    assert error_of(outcome) == "KAFKA_STORAGE_ERROR"
    assert outcome.error_message == "The gateway and the sequencer differ in 'diskless.store.url'."
