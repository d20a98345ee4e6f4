from tests.batches import TIMESTAMP_MS
from tests.wire import EARLIEST, LATEST, MAX_TIMESTAMP, error_of


def end_of_epoch(partition, epoch, version):
    topics = [{"topic": partition.topic, "partitions": [{"partition": 0, "leader_epoch": epoch}]}]
    result = partition.call("offset_for_leader_epoch", version, topics=topics).topics[0].partitions[0]
    return error_of(result), result.leader_epoch, result.end_offset


def test_offsets_are_found_by_landmark_and_by_time(partition):
    partition.write(b"a", b"b", timestamps=[TIMESTAMP_MS, TIMESTAMP_MS + 10])
    partition.write(b"c", b"d", b"e", codec="gzip", timestamps=[TIMESTAMP_MS + ms for ms in (20, 50, 30)])

    def find(timestamp, version=None):
        result = partition.list_offset(timestamp, version)
        return result.offset, result.timestamp

    for version in range(1, 12):
        assert [find(EARLIEST, version), find(LATEST, version)] == [(0, -1), (5, -1)]
        assert find(TIMESTAMP_MS + 5, version) == (1, TIMESTAMP_MS + 10)
    assert find(TIMESTAMP_MS + 25) == find(MAX_TIMESTAMP) == (3, TIMESTAMP_MS + 50)
    assert find(TIMESTAMP_MS + 51) == (-1, -1)


def test_an_empty_partition_starts_and_ends_at_0(partition):
    found = [partition.list_offset(wanted).offset for wanted in (EARLIEST, LATEST, MAX_TIMESTAMP, TIMESTAMP_MS)]

    assert found == [0, 0, -1, -1]


def test_a_landmark_needs_its_version(partition):
    assert error_of(partition.list_offset(MAX_TIMESTAMP, version=6)) == "UNSUPPORTED_VERSION"


def test_the_current_epoch_ends_with_the_log_and_a_later_one_is_unknown(partition):
    partition.write(b"a", b"b")

    for version in (2, 3, 4):
        assert end_of_epoch(partition, 0, version) == ("NONE", 0, 2)
        assert end_of_epoch(partition, 1, version) == ("NONE", -1, -1)
