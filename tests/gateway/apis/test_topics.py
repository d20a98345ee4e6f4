import pytest

from benchmarks.testbed import Headrace, wait_until
from tests.wire import PartitionWire, Wire, error_of, random_id

BAD_TOPICS = {
    "empty name": ({"name": ""}, "INVALID_TOPIC_EXCEPTION"),
    "path": ({"name": "../escape"}, "INVALID_TOPIC_EXCEPTION"),
    "dots": ({"name": ".."}, "INVALID_TOPIC_EXCEPTION"),
    "long name": ({"name": "x" * 250}, "INVALID_TOPIC_EXCEPTION"),
    "no partitions": ({"partitions": 0}, "INVALID_PARTITIONS"),
    "too many partitions": ({"partitions": 2**31 - 1}, "POLICY_VIOLATION"),
    "no replicas": ({"factor": 0}, "INVALID_REPLICATION_FACTOR"),
    "more replicas than brokers": ({"factor": 4}, "INVALID_REPLICATION_FACTOR"),
    "unknown setting": ({"configs": {"segment.byte": "1"}}, "INVALID_CONFIG"),
    "bad setting": ({"configs": {"segment.bytes": "many"}}, "INVALID_CONFIG"),
    "count and assignments": ({"assignments": [{"partition_index": 0, "broker_ids": [1]}]}, "INVALID_REQUEST"),
    "unknown broker": (
        {"partitions": -1, "factor": -1, "assignments": [{"partition_index": 0, "broker_ids": [77]}]},
        "INVALID_REPLICA_ASSIGNMENT",
    ),
}


def test_a_created_topic_is_described(wire, name):
    created = wire.create(name, partitions=3, configs={"segment.ms": "1000"})

    assert (error_of(created), created.num_partitions, created.replication_factor) == ("NONE", 3, 1)
    assert {each.name: (each.value, each.config_source) for each in created.configs}["segment.ms"] == ("1000", 1)
    wait_until(lambda: wire.describe(name).partitions, "the topic")
    by_id = wire.call("metadata", topics=[{"topic_id": created.topic_id}]).topics[0]
    assert by_id.name == name
    assert sorted(each.partition_index for each in by_id.partitions) == [0, 1, 2]
    assert all(each.replica_nodes == each.isr_nodes == (each.leader_id,) for each in by_id.partitions)
    assert error_of(wire.create(name)) == "TOPIC_ALREADY_EXISTS"


def test_a_bad_topic_gets_kafkas_error(wire, name):
    errors = {fault: error_of(wire.create(**{"name": name} | wish)) for fault, (wish, _) in BAD_TOPICS.items()}

    assert errors == {fault: error for fault, (_, error) in BAD_TOPICS.items()}
    assert error_of(wire.describe(name)) == "UNKNOWN_TOPIC_OR_PARTITION"


def test_names_that_differ_only_in_dots_and_underscores_collide(wire, name):
    assert error_of(wire.create(f"{name}.a")) == "NONE"
    assert error_of(wire.create(f"{name}_a")) == "INVALID_TOPIC_EXCEPTION"


def test_the_longest_name_can_be_written_to(any_cluster, name):
    with Wire(any_cluster.bootstrap) as wire:
        wire.create(name.ljust(249, "x"))
    with PartitionWire(any_cluster.bootstrap, name.ljust(249, "x")) as partition:
        assert partition.write(b"a") == 0


def test_validating_creates_nothing(wire, name):
    topics = [{"name": name, "num_partitions": -1, "replication_factor": -1}]

    assert error_of(wire.call("create_topics", topics=topics, validate_only=True).topics[0]) == "NONE"
    assert error_of(wire.describe(name)) == "UNKNOWN_TOPIC_OR_PARTITION"


def test_metadata_creates_a_topic_only_if_the_client_allows_it(wire, name):
    assert error_of(wire.describe(name)) == "UNKNOWN_TOPIC_OR_PARTITION"
    assert error_of(wire.describe("not legal", auto_create=True)) == "INVALID_TOPIC_EXCEPTION"

    wire.describe(name, auto_create=True)

    wait_until(lambda: len(wire.describe(name).partitions) == 1, "the topic")


@pytest.mark.parametrize("by", ["name", "topic_id"])
def test_a_deleted_topic_is_gone(wire, name, by):
    created = wire.create(name)

    deleted = wire.call("delete_topics", topics=[{by: getattr(created, by)}]).responses[0]

    assert (error_of(deleted), deleted.name, deleted.topic_id) == ("NONE", name, created.topic_id)
    wait_until(lambda: error_of(wire.describe(name)) == "UNKNOWN_TOPIC_OR_PARTITION", "the topic to go")


def test_deleting_what_does_not_exist_is_an_error(wire, name):
    response = wire.call("delete_topics", topics=[{"name": name}, {"topic_id": random_id()}])

    assert {error_of(each) for each in response.responses} == {"UNKNOWN_TOPIC_OR_PARTITION", "UNKNOWN_TOPIC_ID"}


def test_a_topic_that_is_created_again_starts_empty_and_the_old_files_go(any_cluster, new_partition, name):
    old = new_partition(any_cluster)
    old.write(b"old")
    assert list(any_cluster.directory.glob(f"*/logs/default/{old.topic_id.hex}"))

    old.call("delete_topics", topics=[{"name": name}])

    assert new_partition(any_cluster).values() == []
    wait_until(lambda: not list(any_cluster.directory.glob(f"*/logs/default/{old.topic_id.hex}*")), "the files to go")


def test_a_topic_created_through_one_gateway_is_at_once_known_to_the_other(shared_clusters, name):
    first, second = shared_clusters("separate").bootstrap.split(",")
    with Wire(first) as creator, Wire(second) as asker:
        for number in range(30):
            creator.create(f"{name}-{number}")

            assert error_of(asker.describe(f"{name}-{number}")) == "NONE"


def test_topics_with_many_partitions_are_created_automatically_a_few_at_a_time(tmp_path):
    topics = [{"name": f"orders-{number}"} for number in range(3)]
    with Headrace(tmp_path / "data", settings={"num.partitions": 4000}) as cluster, Wire(cluster.bootstrap) as wire:
        answers = [wire.call("metadata", topics=topics, allow_auto_topic_creation=True).topics for _ in range(2)]

    assert [[len(topic.partitions) for topic in answer] for answer in answers] == [[4000, 4000, 0], [4000] * 3]
