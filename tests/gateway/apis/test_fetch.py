import select

import pytest

from tests.batches import build_batch
from tests.wire import PartitionWire, error_of, random_id, values_of

NEVER_MS = 600_000


def fetch_all(partition, offsets, **fields):
    """`offsets` is by partition. Returns the response, and its partitions by their index."""
    wanted = [{"partition": index, "fetch_offset": at, "partition_max_bytes": 1 << 20} for index, at in offsets.items()]
    topics = [{"topic": partition.topic, "partitions": wanted}] if wanted else []
    response = partition.call("fetch", replica_id=-1, max_wait=0, topics=topics, **fields)
    return response, {each.partition_index: each for topic in response.responses for each in topic.partitions}


def write_to(partition, index, value):
    partition.index = index
    partition.write(value)


def test_every_version_reads_the_same_bytes(partition):
    partition.write(b"a", b"b")
    partition.write(bytes(100_000))

    for version in range(4, 19):
        fetched = partition.fetch(0, version=version)

        assert (error_of(fetched), fetched.high_watermark, fetched.last_stable_offset) == ("NONE", 3, 3)
        assert values_of(fetched) == [b"a", b"b", bytes(100_000)]


def test_a_fetch_inside_a_batch_returns_that_batch(partition):
    partition.write(b"a")
    partition.write(b"b", b"c")

    assert values_of(partition.fetch(2)) == [b"b", b"c"]


def test_the_first_batch_is_returned_whatever_its_size(partition):
    partition.write(bytes(5000))
    partition.write(b"second")

    assert values_of(partition.fetch(0, partition_max_bytes=10, max_bytes=10)) == [bytes(5000)]


def test_the_end_of_a_log_has_empty_records_and_beyond_it_is_out_of_range(partition):
    partition.write(b"a")

    assert (partition.fetch(1).records, partition.fetch(1).high_watermark) == (b"", 1)
    assert (error_of(partition.fetch(2)), partition.fetch(2).records) == ("OFFSET_OUT_OF_RANGE", b"")


def test_a_parked_fetch_is_woken_once_there_are_min_bytes(server, partition):
    with PartitionWire(server.bootstrap, partition.topic) as consumer:
        consumer.send_fetch(0, max_wait=NEVER_MS, min_bytes=1000)
        partition.write(b"small")
        assert partition.values() == [b"small"]
        assert select.select([consumer.socket], [], [], 0)[0] == []

        partition.write(bytes(1000))

        assert values_of(consumer.receive_fetched()) == [b"small", bytes(1000)]


def test_a_parked_fetch_ends_after_max_wait_and_holds_back_later_responses(partition):
    partition.send_fetch(0, max_wait=100, min_bytes=1)
    partition.send("metadata", topics=[])

    assert partition.receive_fetched().records == b""
    assert partition.receive().brokers


def test_deleting_a_topic_ends_its_parked_fetches(any_cluster, new_partition):
    partition = new_partition(any_cluster)
    with PartitionWire(any_cluster.bootstrap, partition.topic) as consumer:
        consumer.send_fetch(0, max_wait=NEVER_MS, min_bytes=1)

        partition.call("delete_topics", topics=[{"name": partition.topic}])

        assert error_of(consumer.receive_fetched()) in ("NOT_LEADER_OR_FOLLOWER", "UNKNOWN_TOPIC_OR_PARTITION")


@pytest.mark.needs_replicas
def test_an_unknown_topic_or_epoch_is_an_error_of_its_partition(partition):
    assert error_of(partition.fetch(0, leader_epoch=7)) == "UNKNOWN_LEADER_EPOCH"
    partition.topic, partition.topic_id = "never-created", random_id()
    assert error_of(partition.fetch(0)) == "UNKNOWN_TOPIC_OR_PARTITION"
    assert error_of(partition.fetch(0, version=13)) == "UNKNOWN_TOPIC_ID"


def test_a_session_reports_only_what_changed(server, new_partition):
    partition = new_partition(server, partitions=3)
    full, listed = fetch_all(partition, {0: 0, 1: 0, 2: 0}, session_epoch=0)
    session = {"session_id": full.session_id}
    assert full.session_id != 0
    assert sorted(listed) == [0, 1, 2]

    write_to(partition, 1, b"news")
    _, listed = fetch_all(partition, {}, session_epoch=1, **session)
    assert {index: values_of(each) for index, each in listed.items()} == {1: [b"news"]}
    assert fetch_all(partition, {1: 1}, session_epoch=2, **session)[1] == {}

    write_to(partition, 2, b"forgotten")
    forgotten = [{"topic": partition.topic, "partitions": [2]}]
    assert fetch_all(partition, {}, session_epoch=3, forgotten_topics_data=forgotten, **session)[1] == {}

    assert error_of(fetch_all(partition, {}, session_epoch=9, **session)[0]) == "INVALID_FETCH_SESSION_EPOCH"
    assert fetch_all(partition, {0: 0}, session_epoch=-1, **session)[0].session_id == 0
    assert error_of(fetch_all(partition, {}, session_epoch=4, **session)[0]) == "FETCH_SESSION_ID_NOT_FOUND"


def test_max_bytes_starves_no_partition_of_a_session(server, new_partition):
    partition = new_partition(server, partitions=3)
    for index in (0, 0, 0, 1, 1, 1, 2, 2, 2):
        write_to(partition, index, bytes(1000))
    one_batch = len(build_batch([bytes(1000)]))
    session_id = fetch_all(partition, {0: 3, 1: 3, 2: 3}, session_epoch=0)[0].session_id

    served = []
    for epoch in (1, 2, 3):
        rewind = {0: 0, 1: 0, 2: 0} if epoch == 1 else {}
        _, listed = fetch_all(partition, rewind, session_id=session_id, session_epoch=epoch, max_bytes=one_batch)
        served += [index for index, each in listed.items() if values_of(each)]

    assert sorted(served) == [0, 1, 2]


def test_a_fetch_may_name_no_topic(partition):
    response, listed = fetch_all(partition, {})

    assert (error_of(response), listed) == ("NONE", {})


def test_a_consumer_that_reads_late_gets_every_byte(server, partition):
    values = [bytes([number]) * 900_000 for number in range(24)]
    for value in values:
        partition.write(value)

    with PartitionWire(server.bootstrap, partition.topic) as consumer:
        consumer.send_fetch(0, partition_max_bytes=50 << 20)  # Far more than the socket's buffers hold.
        partition.write(b"the server serves others meanwhile")

        assert values_of(consumer.receive_fetched())[:24] == values
