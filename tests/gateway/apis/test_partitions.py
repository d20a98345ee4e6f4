"""The APIs that add and move partitions, and describe where they lie."""

from benchmarks.testbed import wait_until
from tests.wire import PartitionWire, error_of

PREFERRED, UNCLEAN = 0, 1


def grow(wire, name, count, assignments=None, **fields):
    wanted = {"name": name, "count": count, "assignments": assignments and [{"broker_ids": ids} for ids in assignments]}
    return error_of(wire.call("create_partitions", topics=[wanted], **fields).results[0])


def move(wire, name, replicas, index=0, **fields):
    topics = [{"name": name, "partitions": [{"partition_index": index, "replicas": replicas}]}]
    return error_of(wire.call("alter_partition_reassignments", topics=topics, **fields).responses[0].partitions[0])


def elect(wire, name, kind=PREFERRED, index=0):
    response = wire.call("elect_leaders", election_type=kind, topic_partitions=[{"topic": name, "partitions": [index]}])
    return error_of(response.replica_election_results[0].partition_result[0])


def test_partitions_are_added_and_can_be_written_to(server, partition, name):
    assert grow(partition, name, 5, validate_only=True) == "NONE"
    assert grow(partition, name, 2) == "NONE"
    assert grow(partition, name, 3, [[1]]) == "NONE"

    wait_until(lambda: len(partition.describe(name).partitions) == 3, "the new partitions")
    with PartitionWire(server.bootstrap, name, 2) as added:
        assert (added.state.leader_id, added.write(b"first")) == (1, 0)


def test_a_bad_addition_gets_kafkas_error(partition, name):
    assert grow(partition, "absent", 2) == "UNKNOWN_TOPIC_OR_PARTITION"
    assert grow(partition, name, 1) == grow(partition, name, -1) == "INVALID_PARTITIONS"
    for assignments in ([[77]], [[1], [1]], [[1, 1]], [[]]):
        assert grow(partition, name, 2, assignments) == "INVALID_REPLICA_ASSIGNMENT"
    assert len(partition.describe(name).partitions) == 1


def test_a_bad_move_gets_kafkas_error(partition, name):
    assert move(partition, "absent", [1]) == move(partition, name, [1], index=9) == "UNKNOWN_TOPIC_OR_PARTITION"
    for replicas in ([77], [1, 1], []):
        assert move(partition, name, replicas) == "INVALID_REPLICA_ASSIGNMENT"
    assert move(partition, name, None) == "NO_REASSIGNMENT_IN_PROGRESS"
    assert move(partition, name, [1]) == "NONE"
    topics = [{"name": name, "partition_indexes": [0, 9]}, {"name": "absent", "partition_indexes": [0]}]
    assert partition.call("list_partition_reassignments", topics=topics).topics == ()


def test_a_needless_election_gets_kafkas_error(partition, name):
    assert elect(partition, name) == elect(partition, name, UNCLEAN) == "ELECTION_NOT_NEEDED"
    assert elect(partition, "absent") == elect(partition, name, index=9) == "UNKNOWN_TOPIC_OR_PARTITION"
    everywhere = partition.call("elect_leaders", topic_partitions=None).replica_election_results
    assert [each.partition_result for each in everywhere if each.topic == name] == [()]


def test_a_log_directory_is_described(partition, name):
    partition.write(b"a")

    (directory,) = partition.call("describe_log_dirs", topics=[{"topic": name, "partitions": [0, 9]}]).results

    ((described,),) = [topic.partitions for topic in directory.topics]
    assert (described.partition_index, described.partition_size) == (0, len(partition.fetch(0).records))
    assert directory.total_bytes >= directory.usable_bytes > 0
    assert name in [topic.name for topic in partition.call("describe_log_dirs", topics=None).results[0].topics]


def test_the_quorum_is_described(wire):
    def describe(name):
        topics = [{"topic_name": name, "partitions": [{"partition_index": 0}]}]
        return wire.call("describe_quorum", topics=topics)

    response = describe("__cluster_metadata")

    quorum = response.topics[0].partitions[0]
    ends = {voter.replica_id: voter.log_end_offset for voter in quorum.current_voters}
    assert ends[quorum.leader_id] >= quorum.high_watermark > 0
    assert {node.node_id for node in response.nodes} == ends.keys()
    assert error_of(describe("other").topics[0].partitions[0]) == "UNKNOWN_TOPIC_OR_PARTITION"


def test_partitions_are_described_in_pages(server, new_partition, name):
    partition = new_partition(server, partitions=3)

    def page(cursor):
        topics = [{"name": each} for each in ("zz-absent", name, "not legal")]
        return partition.call("describe_topic_partitions", topics=topics, response_partition_limit=2, cursor=cursor)

    def outline(response):
        return [(each.name, error_of(each), [p.partition_index for p in each.partitions]) for each in response.topics]

    first, second = page(None), page({"topic_name": name, "partition_index": 2})

    assert outline(first) == [("not legal", "INVALID_TOPIC_EXCEPTION", []), (name, "NONE", [0, 1])]
    assert (first.next_cursor.topic_name, first.next_cursor.partition_index, second.next_cursor) == (name, 2, None)
    assert outline(second) == [(name, "NONE", [2]), ("zz-absent", "UNKNOWN_TOPIC_OR_PARTITION", [])]
    last = second.topics[0].partitions[0]
    assert (last.leader_id, last.isr_nodes, last.eligible_leader_replicas, last.offline_replicas) == (1, (1,), (), ())
    assert second.topics[0].topic_id == partition.topic_id
    assert {error_of(each) for each in page({"topic_name": "unlisted"}).topics} == {"INVALID_REQUEST"}
