import struct

from benchmarks.testbed import wait_until
from tests.transactions import TRANSACTION_KEY
from tests.wire import Wire, error_of


def advertised(bootstrap):
    with Wire(bootstrap) as wire:
        return {each.api_key: (each.min_version, each.max_version) for each in wire.call("api_versions", 2).api_keys}


def test_every_api_is_advertised_in_kafkas_range(cluster, apache_kafka):
    ours, theirs = advertised(cluster.bootstrap), advertised(apache_kafka.bootstrap)

    assert ours.keys() >= {0, 1, 2, 3, 10, 18, 19, 20, 22, 23, 24, 25, 26, 27, 28, 60, 61, 65, 66}
    lacking_in_kio = {18: (0, 4), 28: (0, 5), 42: (0, 2)}  # Kafka has a later version of each.
    only_for_brokers = {24: (0, 3)}  # No client sends the later versions.
    assert ours == {key: theirs[key] for key in ours} | lacking_in_kio | only_for_brokers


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


def test_every_broker_names_the_same_transaction_coordinator(wire, name):
    def find(asked):
        return asked.call("find_coordinator", key_type=TRANSACTION_KEY, coordinator_keys=[name]).coordinators[0]

    wait_until(lambda: error_of(find(wire)) == "NONE", "a coordinator")
    found, addresses = find(wire), wire.addresses()

    assert (found.key, f"{found.host}:{found.port}") == (name, addresses[found.node_id])
    for address in addresses.values():
        with Wire(address) as other:
            assert find(other) == found


def test_transaction_version_2_is_finalized(wire):
    answer = wire.call("api_versions", client_software_name="a", client_software_version="1")

    supported = {each.name: (each.min_version, each.max_version) for each in answer.supported_features}
    finalized = {each.name: (each.min_version_level, each.max_version_level) for each in answer.finalized_features}
    assert (supported["transaction.version"], finalized["transaction.version"]) == ((0, 2), (2, 2))
    assert answer.finalized_features_epoch >= 0  # The Java client ignores features without an epoch.
