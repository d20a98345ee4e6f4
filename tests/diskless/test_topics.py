import pytest

from benchmarks.testbed import Topics, wait_until
from benchmarks.testbed.s3 import S3Server
from tests.commands import output_of, refusal_of
from tests.conftest import DISKLESS
from tests.wire import PartitionWire, Wire, error_of


@pytest.fixture
def wire(cluster):
    with Wire(cluster.bootstrap) as connection:
        yield connection


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_compaction_is_refused_by_name(wire, name, policy):
    at_creation = wire.create(name, configs=DISKLESS | {"cleanup.policy": policy})
    wire.create(name, configs=DISKLESS)
    later = wire.alter(name, {"cleanup.policy": policy})

    for each in at_creation, later:
        assert (error_of(each), each.error_message) == (
            "INVALID_CONFIG",
            "A diskless topic cannot have 'cleanup.policy=compact'.",
        )


@pytest.mark.parametrize(("configs", "value"), [(DISKLESS, "false"), (DISKLESS, None), ({}, "true")])
def test_a_topic_stays_diskless_or_replicated(wire, name, configs, value):
    wire.create(name, configs=configs)

    refused = wire.alter(name, {"diskless.enable": value})

    assert (error_of(refused), "fixed" in refused.error_message) == ("INVALID_CONFIG", True)


def test_a_diskless_topic_has_no_replicas_to_assign_move_or_elect(wire, name):
    assigned = wire.create(name, -1, -1, DISKLESS, assignments=[{"partition_index": 0, "broker_ids": [1]}])
    created = wire.create(name, 2, 3, DISKLESS)  # There is one broker.
    move = [{"name": name, "partitions": [{"partition_index": 0, "replicas": [1]}]}]
    moved = wire.call("alter_partition_reassignments", topics=move).responses[0].partitions[0]
    elected = wire.call("elect_leaders", topic_partitions=[{"topic": name, "partitions": [0]}])

    assert [error_of(each) for each in (assigned, created, moved)] == [
        "INVALID_REPLICA_ASSIGNMENT",
        "NONE",
        "INVALID_REPLICA_ASSIGNMENT",
    ]
    assert error_of(elected.replica_election_results[0].partition_result[0]) == "ELECTION_NOT_NEEDED"
    shown = {(each.leader_id, each.leader_epoch, each.isr_nodes) for each in wire.describe(name).partitions}
    assert shown == {(1, -1, (1,))}


def test_partitions_are_added_and_can_be_written_to(cluster, wire, name):
    wire.create(name, configs=DISKLESS)

    grown = wire.call("create_partitions", topics=[{"name": name, "count": 3}]).results[0]

    assert error_of(grown) == "NONE"
    with PartitionWire(cluster.bootstrap, name, 2) as partition:
        assert partition.write(b"a") == 0


def test_a_client_is_sent_to_the_broker_of_its_zone_and_any_port_serves_it(shared_clusters, name):
    cluster = shared_clusters("separate")
    Topics(cluster.bootstrap).create(name, 2, config=DISKLESS)

    for broker_id, zone in enumerate("abc", start=1):
        with PartitionWire(cluster.bootstrap, name, broker_id=broker_id) as partition:
            partition.client_id = f"app,headrace_az=zone-{zone}"
            assert {each.leader_id for each in partition.describe(name).partitions} == {broker_id}
            assert partition.write(zone.encode()) == broker_id - 1
            assert partition.values()[-1] == zone.encode()


def test_the_commands_create_and_describe_one_and_find_the_cluster_healthy(start):
    with start() as cluster:
        where = ("--dir", cluster.directory)
        output_of("topic", "create", "orders", "--config", "diskless.enable=true", *where)
        with PartitionWire(cluster.bootstrap, "orders") as partition:
            partition.write(b"a", b"b")

        assert "diskless.enable" in output_of("topic", "describe", "orders", *where)
        assert "healthy" in output_of("cluster", "health", *where)
        assert "is diskless" in output_of("why", "orders/0", *where)
        stability = output_of("txn", "describe", "--topic", "orders", *where).splitlines()[-1]
        assert stability.split()[:4] == ["orders", "0", "2", "2"]


def test_an_older_cluster_or_one_without_a_store_refuses_a_diskless_topic(start):
    with start({"cluster.version.max": 3}, separate=True) as cluster:
        with Wire(cluster.bootstrap) as wire:
            too_old = wire.create("orders", configs=DISKLESS)
        cluster.kill("gateway-1")
        cluster.restart("gateway-1", {"diskless.store.url": ""})
        wait_until(lambda: cluster.log_text().count("Node 201 is live") == 2, "the gateway")
        with Wire(cluster.bootstrap) as wire:
            storeless = wire.create("orders", configs=DISKLESS)

    assert too_old.error_message == "That needs cluster version 4, and this cluster is at 3."
    assert storeless.error_message == "A diskless topic needs the setting 'diskless.store.url'."


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (["diskless.store.url=ftp://127.0.0.1/objects"], "it is a folder, or begins with s3://, gs:// or az://"),
        (["diskless.store.url=/dev/null/objects"], "Cannot use the object store file:///dev/null/objects"),
        (["diskless.store.url=s3://b", "diskless.store.options=endpoint=http://127.0.0.1:1,reggion=x"], "reggion"),
    ],
)
def test_a_bad_store_stops_the_start(tmp_path, settings, complaint):
    options = [word for each in settings for word in ("--set", each)]

    assert complaint in refusal_of(
        "up", "--dir", tmp_path / "data", "--port", "0", *options, variables=S3Server.variables
    )
