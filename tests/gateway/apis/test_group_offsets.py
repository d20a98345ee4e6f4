from benchmarks.testbed import wait_until
from tests.members import ClassicMember, GroupWire, subscription
from tests.wire import error_of


def test_every_version_commits_and_fetches(partition, connect, name):
    group = connect(GroupWire)
    for version in range(2, 11):
        assert group.commit(name, version, metadata="größe", version=version, topic_id=partition.topic_id) == "NONE"
    wanted = [{"name": name, "topic_id": partition.topic_id, "partition_indexes": [0, 1]}]

    for version in range(1, 11):
        fetched = group.call(
            "offset_fetch", version, group_id=name, topics=wanted, groups=[{"group_id": name, "topics": wanted}]
        )
        (topic,) = (fetched if version < 8 else fetched.groups[0]).topics
        assert [(each.committed_offset, each.metadata, error_of(each)) for each in topic.partitions] == [
            (10, "größe", "NONE"),
            (-1, "", "NONE"),
        ]
    assert (topic.partitions[0].committed_leader_epoch, group.offsets()) == (7, {(name, 0): 10})


def test_a_commit_is_checked(partition, connect, name):
    member, outsider = connect(ClassicMember), connect(GroupWire)
    stale = {"generation_id_or_member_epoch": 5}
    assert outsider.commit(name, 1, **stale) == "GROUP_ID_NOT_FOUND"
    assert outsider.commit(name, 1, version=8, **stale) == "ILLEGAL_GENERATION"
    member.join()
    assert member.commit(name, 1) == "REBALANCE_IN_PROGRESS"
    member.sync()

    assert member.commit(name, 1, **stale) == "ILLEGAL_GENERATION"
    assert outsider.commit(name, 1) == "UNKNOWN_MEMBER_ID"
    assert member.commit(name, 1, metadata="x" * 4097) == "OFFSET_METADATA_TOO_LARGE"
    assert member.commit(name, 1, partition=1) == member.commit("absent", 1) == "UNKNOWN_TOPIC_OR_PARTITION"
    assert (member.offsets(), member.commit(name, 1, metadata=None)) == ({}, "NONE")


def test_offsets_are_deleted_unless_the_group_subscribes(partition, connect, name):
    member = connect(ClassicMember, protocols=[{"name": "range", "metadata": subscription(name)}])

    def delete():
        topics = [{"name": name, "partitions": [{"partition_index": 0}]}]
        answer = member.call("offset_delete", group_id=name, topics=topics)
        return error_of(answer.topics[0].partitions[0] if answer.topics else answer)

    assert delete() == "GROUP_ID_NOT_FOUND"
    member.join()
    member.sync()
    member.commit(name, 1)
    assert delete() == "GROUP_SUBSCRIBED_TO_TOPIC"
    member.leave()
    assert (delete(), member.offsets()) == ("NONE", {})


def test_a_deleted_topics_offsets_go_with_it(partition, connect, name):
    group = connect(GroupWire)
    group.commit(name, 1)

    partition.call("delete_topics", topics=[{"name": name}])
    partition.create(name)

    wait_until(lambda: group.offsets() == {}, "the offsets to go")


def test_a_deletion_that_outgrows_one_batch_leaves_the_shard_working(cluster, new_partition, name):
    partition = new_partition(cluster, partitions=1)
    partition.call("create_partitions", topics=[{"name": name, "count": 1100}])
    with GroupWire(cluster.bootstrap, name.ljust(32_000, "x")) as group:
        for first in range(0, 1100, 100):
            offsets = [{"partition_index": index, "committed_offset": 1} for index in range(first, first + 100)]
            group.call("offset_commit", group_id=group.group, topics=[{"name": name, "partitions": offsets}])
        assert len(group.offsets()) == 1100

        partition.call("delete_topics", topics=[{"name": name}])

        assert group.offsets() == {}
