"""What clients see of replicated partitions."""

import json

import pytest

from benchmarks.testbed import kafka_tool, wait_until
from tests.batches import build_batch
from tests.gateway.apis.test_partitions import elect, move
from tests.wire import PartitionWire, Wire, error_of, values_of


@pytest.fixture(params=["separate", "grpc"])
def three(request, shared_clusters):
    return shared_clusters(request.param)


@pytest.fixture
def brokers(three, name):
    """Connections about one partition, which has the replicas 1 and 2 and holds one record."""
    with Wire(three.bootstrap) as wire:
        wire.create(name, -1, -1, assignments=[{"partition_index": 0, "broker_ids": [1, 2]}])
    connections = {broker: PartitionWire(three.bootstrap, name, broker_id=broker) for broker in (1, 2, 3)}
    wait_until(lambda: all(each.describe(name).partitions for each in connections.values()), "every gateway to know")
    connections[1].write(b"first")
    yield connections
    for connection in connections.values():
        connection.close()


def test_three_brokers_keep_three_replicas_and_need_two_by_default(three, name):
    with Wire(three.bootstrap) as wire:
        created = wire.create(name, 3, -1)
        partitions = wire.describe(name).partitions

    assert {each.name: each.value for each in created.configs}["min.insync.replicas"] == "2"
    assert [(sorted(each.replica_nodes), sorted(each.isr_nodes)) for each in partitions] == [([1, 2, 3],) * 2] * 3
    assert {each.leader_id for each in partitions} == {1, 2, 3}


def test_the_wrong_broker_names_the_leader(brokers):
    brokers[2].send_batch(build_batch([b"misdirected"]))
    produced = brokers[2].receive()
    brokers[3].send_fetch(0, version=16)
    fetched = brokers[3].receive()

    results = produced.responses[0].partition_responses[0], fetched.responses[0].partitions[0]
    for response, result in zip((produced, fetched), results, strict=True):
        assert error_of(result) == "NOT_LEADER_OR_FOLLOWER"
        assert (result.current_leader.leader_id, result.current_leader.leader_epoch) == (1, 0)
        (endpoint,) = response.node_endpoints
        assert (f"{endpoint.host}:{endpoint.port}", endpoint.rack) == (brokers[1].addresses()[1], "zone-a")


def test_a_consumer_is_sent_to_the_replica_in_its_zone(brokers):
    redirected = brokers[1].fetch(0, rack_id="zone-b", max_wait=60_000, min_bytes=1 << 20)
    assert (redirected.preferred_read_replica, redirected.records) == (2, b"")
    for rack in ("", "zone-a", "zone-c"):
        assert values_of(brokers[1].fetch(0, rack_id=rack)) == [b"first"]

    assert values_of(brokers[2].fetch(0, rack_id="zone-b", max_wait=20_000, min_bytes=1)) == [b"first"]
    assert error_of(brokers[2].fetch(5, rack_id="zone-b")) == "OFFSET_NOT_AVAILABLE"
    assert error_of(brokers[1].fetch(5, rack_id="zone-b")) == "OFFSET_OUT_OF_RANGE"
    assert error_of(brokers[2].fetch(0, version=10)) == "NOT_LEADER_OR_FOLLOWER"


def test_a_move_and_an_election_show_in_the_metadata(three, brokers, name):
    assert move(brokers[1], name, [1], allow_replication_factor_change=False) == "INVALID_REPLICATION_FACTOR"
    assert move(brokers[1], name, [3, 2]) == "NONE"

    wait_until(lambda: brokers[3].describe(name).partitions[0].replica_nodes == (3, 2), "the move")
    assert move(brokers[3], name, [2, 3]) == "NONE"
    assert elect(brokers[3], name) in ("NONE", "ELECTION_NOT_NEEDED")  # The controller may have been first.

    (partition,) = brokers[3].describe(name).partitions
    assert (partition.leader_id, partition.leader_epoch, set(partition.isr_nodes)) == (2, 2, {2, 3})
    assert error_of(brokers[3].fetch(0, leader_epoch=1)) == "FENCED_LEADER_EPOCH"
    wait_until(lambda: values_of(brokers[2].fetch(0)) == [b"first"], "the new leader to serve")


def test_kafkas_tools_describe_the_quorum_and_the_logs(shared_clusters, name):
    cluster = shared_clusters("separate")
    with Wire(cluster.bootstrap) as wire:
        wire.create(name, 1, 3)
    where = "--bootstrap-server", cluster.bootstrap

    quorum = kafka_tool("MetadataQuorumCommand", *where, "describe", "--replication")
    logs = kafka_tool("LogDirsCommand", *where, "--describe", "--topic-list", name)

    assert (quorum.count("Leader"), quorum.count("Follower")) == (1, 2)
    listed = [each["logDirs"][0]["partitions"][0]["partition"] for each in json.loads(logs.splitlines()[-1])["brokers"]]
    assert listed == [f"{name}-0"] * 3
