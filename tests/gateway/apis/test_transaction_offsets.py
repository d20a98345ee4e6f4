from tests.members import ClassicMember, ConsumerMember, GroupWire
from tests.transactions import ABORT, COMMIT, OLD_FLOW, VERSION_2, committed_values, on_one_shape
from tests.wire import error_of

UNSTABLE = (-1, "UNSTABLE_OFFSET_COMMIT")


def stable_offsets(group, topic, indexes=None, version=None):
    """The offset and the error of each partition. Without `indexes`, asks for all of the group's."""
    topics = None if indexes is None else [{"name": topic, "partition_indexes": indexes}]
    fields = {"group_id": group.group, "topics": topics}
    answer = group.call("offset_fetch", version, require_stable=True, groups=[fields], **fields)
    fetched = answer if version == 7 else answer.groups[0]
    return [(each.committed_offset, error_of(each)) for listed in fetched.topics for each in listed.partitions]


def test_offsets_take_effect_with_their_transactions_records(partition, producer, connect, name):
    group = connect(GroupWire)
    producer.write(partition, b"committed")
    assert producer.write_offset(group, name, 1) == "NONE"
    assert group.offsets() == {}
    producer.finish(COMMIT)
    assert group.offsets() == {(name, 0): 1}

    producer.write(partition, b"aborted")
    assert producer.write_offset(group, name, 2) == "NONE"
    producer.finish(ABORT)

    assert (stable_offsets(group, name), committed_values(partition)) == ([(1, "NONE")], [b"committed"])


@on_one_shape
def test_every_version_commits_an_offset(partition, new_producer, connect, name):
    group, producer = connect(GroupWire), new_producer(OLD_FLOW)
    for version in range(6):
        assert producer.add_group(name, version=min(version, 4)) == "NONE"
        assert producer.send_offset(group, name, version, version=version) == "NONE"
        producer.finish(COMMIT)

        (stored,) = group.fetch_group().topics[0].partitions
        assert (stored.committed_offset, stored.metadata) == (version, "größe")
        assert stored.committed_leader_epoch == (7 if version >= 2 else -1)


@on_one_shape
def test_a_stable_fetch_is_refused_only_for_partitions_with_a_pending_offset(
    server, new_partition, producer, connect, name
):
    new_partition(server, partitions=4)
    group = connect(GroupWire)
    assert group.commit(name, 1, partition=0) == group.commit(name, 1, partition=1) == "NONE"
    assert producer.write_offset(group, name, 2, partition=1) == "NONE"
    assert producer.write_offset(group, name, 2, partition=2) == "NONE"

    for version in 7, 9:
        assert stable_offsets(group, name, [0, 1, 2, 3], version) == [(1, "NONE"), UNSTABLE, UNSTABLE, (-1, "NONE")]
    assert sorted(stable_offsets(group, name)) == [UNSTABLE, (1, "NONE")]  # One that is only pending is not listed.
    assert group.offsets() == {(name, 0): 1, (name, 1): 1}
    producer.finish(COMMIT)
    assert stable_offsets(group, name, [0, 1, 2]) == [(1, "NONE"), (2, "NONE"), (2, "NONE")]


@on_one_shape
def test_a_plain_commit_outlasts_a_pending_one_that_it_follows(partition, producer, connect, name):
    group = connect(GroupWire)
    assert producer.write_offset(group, name, 5) == group.commit(name, 3) == "NONE"
    assert (group.offsets(), stable_offsets(group, name)) == ({(name, 0): 3}, [UNSTABLE])

    producer.finish(COMMIT)

    assert stable_offsets(group, name) == [(3, "NONE")]


@on_one_shape
def test_of_two_transactions_the_offset_written_last_wins_whichever_commits_last(
    partition, new_producer, connect, name
):
    group, first, second = connect(GroupWire), new_producer(OLD_FLOW, "-first"), new_producer(VERSION_2, "-second")
    assert first.write_offset(group, name, 5) == second.write_offset(group, name, 3) == "NONE"

    second.finish(COMMIT)
    assert stable_offsets(group, name) == [UNSTABLE]
    first.finish(COMMIT)

    assert stable_offsets(group, name) == [(3, "NONE")]


@on_one_shape
def test_a_replaced_producers_offsets_are_dropped_and_it_can_send_no_more(
    partition, producer, new_producer, flow, connect, name
):
    group = connect(GroupWire)
    assert producer.write_offset(group, name, 1) == "NONE"

    new_producer(flow)

    assert producer.send_offset(group, name, 2) == "INVALID_PRODUCER_EPOCH"
    assert stable_offsets(group, name, [0]) == [(-1, "NONE")]


@on_one_shape
def test_the_old_flow_refuses_offsets_of_a_group_that_was_not_added(partition, new_producer, connect, name):
    group, producer = connect(GroupWire), new_producer(OLD_FLOW)
    producer.write(partition, b"a")

    assert producer.send_offset(group, name, 1) == "TRANSACTION_ABORTABLE"
    assert producer.send_offset(group, name, 1, version=3) == "INVALID_TXN_STATE"
    assert stable_offsets(group, name, [0]) == [(-1, "NONE")]


@on_one_shape
def test_an_offset_that_comes_after_its_transaction_is_refused(partition, producer, flow, connect, name):
    group = connect(GroupWire)
    assert producer.write_offset(group, name, 1) == "NONE"
    producer.finish(COMMIT)

    late = producer.send_offset(group, name, 2, epoch=0)

    assert late == ("TRANSACTION_ABORTABLE" if flow is OLD_FLOW else "INVALID_PRODUCER_EPOCH")
    assert stable_offsets(group, name) == [(1, "NONE")]


@on_one_shape
def test_an_offset_of_an_unknown_partition_is_refused(partition, producer, connect, name):
    group = connect(GroupWire)

    assert producer.write_offset(group, name, 1, partition=1) == "UNKNOWN_TOPIC_OR_PARTITION"
    assert producer.write_offset(group, "never-created", 1) == "UNKNOWN_TOPIC_OR_PARTITION"


@on_one_shape
def test_a_classic_group_fences_by_member_instance_and_generation(partition, producer, connect, name):
    member = connect(ClassicMember, "instance")

    def send(**fields):
        return producer.write_offset(member, name, 1, **fields)

    assert send(member_id="stranger", generation_id=5) == "ILLEGAL_GENERATION"  # The group does not exist yet.
    member.join()
    assert send(generation_id=member.generation + 1) == send(generation_id=-1) == "ILLEGAL_GENERATION"
    assert send(member_id="stranger", group_instance_id=None) == send(group_instance_id="other") == "UNKNOWN_MEMBER_ID"
    assert send(member_id="stranger") == "FENCED_INSTANCE_ID"
    assert stable_offsets(member, name, [0]) == [(-1, "NONE")]
    # Unlike a plain commit, this one is taken during a rebalance, and from a producer that names no member.
    assert send() == send(member_id="", group_instance_id=None, generation_id=-1) == "NONE"


@on_one_shape
def test_a_consumer_group_fences_by_member_and_epoch(partition, producer, connect, name):
    member = connect(ConsumerMember)
    assert member.join(name) == "NONE"

    def send(**fields):
        return producer.write_offset(member, name, 1, **fields)

    assert send(generation_id=member.generation + 1) == send(generation_id=0) == "ILLEGAL_GENERATION"
    assert send(member_id="stranger") == "UNKNOWN_MEMBER_ID"
    assert stable_offsets(member, name, [0]) == [(-1, "NONE")]
    assert send() == send(member_id="", generation_id=-1) == "NONE"


@on_one_shape
def test_a_deleted_offset_does_not_come_back_with_its_transaction(partition, producer, connect, name):
    group = connect(GroupWire)
    assert group.commit(name, 1) == producer.write_offset(group, name, 2) == "NONE"

    group.call("offset_delete", group_id=name, topics=[{"name": name, "partitions": [{"partition_index": 0}]}])
    producer.finish(COMMIT)

    assert group.offsets() == {}
