import struct

from tests.wire import Wire, error_of


def advertised(bootstrap):
    with Wire(bootstrap) as wire:
        return {each.api_key: (each.min_version, each.max_version) for each in wire.call("api_versions", 2).api_keys}


def test_every_api_is_advertised_in_kafkas_range(cluster, apache_kafka):
    ours, theirs = advertised(cluster.bootstrap), advertised(apache_kafka.bootstrap)

    assert ours.keys() >= {0, 1, 2, 3, 10, 18, 19, 20, 22, 23, 60}
    assert ours == {key: theirs[key] for key in ours} | {18: (0, 4), 42: (0, 2)}  # kio lacks the latest of these two.


def test_an_api_versions_request_that_is_too_new_is_answered_in_version_0(wire):
    request = struct.pack(">hhih", 18, 99, 1234, -1) + b"\0"
    wire.socket.sendall(len(request).to_bytes(4) + request)

    correlation_id, error, count, key, _, _ = struct.unpack(">ihihhh", wire.read_frame())

    assert (correlation_id, error, count, key) == (1234, 35, 1, 18)
    assert error_of(wire.call("api_versions", client_software_name="a", client_software_version="1")) == "NONE"


def test_metadata_and_describe_cluster_agree(wire):
    described = wire.call("describe_cluster", include_cluster_authorized_operations=True)
    brokers = {each.broker_id: f"{each.host}:{each.port}" for each in described.brokers}

    for version in range(2, 14):
        listed = wire.call("metadata", version, topics=[])
        assert listed.cluster_id == described.cluster_id
        assert {each.node_id: f"{each.host}:{each.port}" for each in listed.brokers} == brokers
        assert listed.controller_id in brokers
    assert described.cluster_authorized_operations == 0b1_1111_1010_0000


def test_every_broker_has_a_port_of_its_own_and_a_zone(shared_clusters):
    with Wire(shared_clusters("separate").bootstrap) as wire:
        brokers = wire.call("metadata", topics=[]).brokers

    assert [(each.node_id, each.rack) for each in brokers] == [(1, "zone-a"), (2, "zone-b"), (3, "zone-c")]
    assert len({each.port for each in brokers}) == 3


def test_no_transaction_coordinator_is_available(cluster):
    with Wire(cluster.bootstrap) as wire:
        (found,) = wire.call("find_coordinator", key_type=1, coordinator_keys=["id"]).coordinators
        assert (found.key, error_of(found)) == ("id", "COORDINATOR_NOT_AVAILABLE")
