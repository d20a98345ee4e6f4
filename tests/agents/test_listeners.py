"""PROXY headers, a balancer's name, a zone's minimum, and a zone that a command tells."""

import socket
import struct

import pytest

from benchmarks.testbed import Topics
from tests.agents.fleet import Fleet, wire_to
from tests.members import GroupWire
from tests.security.requests import ALL, DENY, TOPIC, acl
from tests.wire import Wire, error_of

SETTINGS = {"agent.zone.min.gateways": 2, "authorizer.enable": True, "allow.everyone.if.no.acl.found": True}
UNKNOWN = b"PROXY UNKNOWN\r\n"


def version_1(host):
    return f"PROXY TCP{6 if ':' in host else 4} {host} {host} 40000 9092\r\n".encode()


def version_2(host, command=0x21, extensions=b""):
    family, code = (socket.AF_INET6, 0x21) if ":" in host else (socket.AF_INET, 0x11)
    rest = socket.inet_pton(family, host) * 2 + struct.pack(">HH", 40000, 9092) + extensions
    return b"\r\n\r\n\0\r\nQUIT\n" + struct.pack(">BBH", command, code, len(rest)) + rest


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("listeners"), [], settings=SETTINGS, spare_zones="aab") as running:
        for each in running.agents:  # Otherwise the fleet sets `broker.rack`.
            running.own_settings[each] = {"broker.rack": "", "broker.rack.command": f"echo zone-{each.zone}"}
        running.launch(*running.agents)
        Topics(running.bootstrap).create("orders")
        yield running


@pytest.fixture(scope="module", autouse=True)
def stalled(fleet):
    """It is opened first, so that the gateway's patience runs out during the other tests."""
    with wire_to(fleet.agents[0].balanced, header=b"PROXY TCP4 192.0") as wire:
        yield wire


def test_a_gateway_is_in_the_zone_that_its_command_prints(fleet):
    with Wire(fleet.direct) as wire:
        assert [each.rack for each in wire.call("metadata", topics=[]).brokers] == ["zone-a", "zone-a", "zone-b"]


def test_the_clients_of_a_zone_with_too_few_gateways_see_all_zones(fleet):
    for address, client_id, listed in [
        (fleet.agents[2].direct, "headrace_az=zone-a", [211, 212]),
        (fleet.agents[2].direct, "headrace_az=zone-b", [211, 212, 213]),
        (fleet.agents[2].zonal, "plain", [211, 212, 213]),
    ]:
        with wire_to(address, client_id) as wire:
            assert list(wire.addresses()) == listed


def test_every_gateway_names_the_balancer_in_the_same_casings(fleet):
    hosts = {211: "LOcaLhOSt", 212: "loCaLhOSt", 213: "LoCaLhOSt"}
    for agent in fleet.agents:
        with wire_to(agent.balanced, header=UNKNOWN) as wire:
            assert wire.addresses() == {node: f"{host}:{fleet.balancer_port}" for node, host in hosts.items()}


def test_behind_a_balancer_every_gateway_lists_every_group(fleet, name):
    Topics(fleet.bootstrap).create(name)
    with GroupWire(fleet.direct, name) as group:
        assert group.commit(name, 0) == "NONE"

    for agent in fleet.agents:
        with wire_to(agent.balanced, header=UNKNOWN) as wire:
            assert [each.group_id for each in wire.call("list_groups").groups].count(name) == 1


@pytest.mark.parametrize(
    ("header", "host"),
    [
        (version_1("192.0.2.1"), "192.0.2.1"),
        (version_1("2001:db8::1"), "2001:db8::1"),
        (UNKNOWN, "127.0.0.1"),
        (version_2("192.0.2.2"), "192.0.2.2"),
        (version_2("2001:db8::2", extensions=b"\x04\x00\x03abc"), "2001:db8::2"),
        (version_2("::ffff:192.0.2.3"), "192.0.2.3"),
        (version_2("192.0.2.4", command=0x20), "127.0.0.1"),
    ],
    ids=["1", "1 IPv6", "1 unknown", "2", "2 IPv6 and an extension", "2 mapped IPv4", "2 local"],
)
def test_acls_see_the_address_in_a_proxy_header(fleet, name, header, host):
    Topics(fleet.bootstrap).create(name)
    rules = [acl("User:*", ALL, TOPIC, name), acl("User:*", ALL, TOPIC, name, permission=DENY, host=host)]
    address = fleet.agents[0].balanced
    with wire_to(address, header=header) as denied, wire_to(address, header=version_1("192.0.2.99")) as other:
        assert [error_of(each) for each in other.call("create_acls", creations=rules).results] == ["NONE"] * 2

        assert [error_of(each.describe(name)) for each in (denied, other)] == ["TOPIC_AUTHORIZATION_FAILED", "NONE"]


def test_clients_with_one_id_are_told_apart_by_the_addresses_in_their_headers(fleet):
    def leader_for(host):
        with wire_to(fleet.agents[0].balanced, "twin", version_1(host)) as wire:
            return wire.describe("orders").partitions[0].leader_id

    assert len({leader_for(f"192.0.2.{n}") for n in range(100, 130)}) == 3
    assert len({leader_for("192.0.2.130") for _ in range(30)}) == 1


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        (b"", "it did not begin with a PROXY header"),
        (b"PROXY TCP4 192.0.2.1\r\n", "its PROXY header is malformed"),
        (b"PROXY TCP4 192.0.2.256 192.0.2.1 1 2\r\n", "its PROXY header is malformed"),
        (b"PROXY TCP4 192.0.2.1 192.0.2.1 65536 2\r\n", "its PROXY header is malformed"),
        (b"PROXY UNKNOWN " + b"x" * 200, "its PROXY header is malformed"),
        (version_2("192.0.2.1", command=0x31), "its PROXY header is malformed"),
        (version_2("192.0.2.1")[:14] + b"\x00\x04abcd", "its PROXY header is malformed"),
    ],
    ids=["none", "too few fields", "no address", "no port", "no end", "version 3", "too short"],
)
def test_a_connection_without_a_sound_proxy_header_is_turned_away_with_the_reason(fleet, header, reason):
    with wire_to(fleet.agents[0].balanced, header=header) as wire:
        with pytest.raises(ConnectionError):
            wire.call("api_versions", 0)

        assert f"Turned {wire.source} away: {reason}." in fleet.log_text()


def test_a_proxy_header_that_never_ends_is_turned_away(fleet, stalled):
    assert stalled.read_frame() == b""
    assert f"Turned {stalled.source} away: it sent no whole PROXY header within 5 s." in fleet.log_text()
