"""Limits on a gateway's connections, which apply before anybody has a name."""

import contextlib
import select
import time

import pytest

from benchmarks.testbed.metrics import total
from tests.security.requests import entity, quota_change
from tests.wire import BROKER, Wire, error_of


def is_served(wire):
    try:
        return bool(wire.addresses())
    except ConnectionError:
        return False


def held(cluster, outcome):
    return total(cluster, "headrace_connections_held_total", outcome=outcome) or 0


@pytest.mark.parametrize("settings", [{"max.connections": "2"}, {"listener.max.connections": "PLAINTEXT:2"}])
def test_a_connection_over_the_cap_waits_for_a_place_while_the_cluster_works(cluster, settings, name):
    with cluster.configured(settings) as operator, Wire(cluster.bootstrap) as second:
        assert is_served(second)
        with Wire(cluster.bootstrap) as third:
            third.send("metadata", topics=[])
            assert error_of(operator.create(name)) == "NONE"  # By the cluster's own connections.
            assert select.select([third.socket], [], [], 0)[0] == []

            second.close()

            assert third.receive().brokers


@pytest.mark.parametrize(
    "settings", [{"max.connection.creation.rate": "10"}, {"listener.max.connection.creation.rate": "PLAINTEXT:10"}]
)
def test_connections_over_the_rate_are_delayed_and_none_is_lost(cluster, settings):
    with cluster.configured(settings):
        delayed, began_s = held(cluster, "delayed"), time.monotonic()
        with contextlib.ExitStack() as stack:
            wires = [stack.enter_context(Wire(cluster.bootstrap)) for _ in range(15)]
            assert all(map(is_served, wires))

        assert time.monotonic() - began_s > 0.45
        assert held(cluster, "delayed") > delayed


def test_an_address_over_its_cap_is_closed_unless_it_is_an_exception(cluster):
    settings = {"max.connections.per.ip": "1", "max.connections.per.ip.overrides": "127.0.0.3:2"}
    with cluster.configured(settings):
        wires = [Wire(cluster.bootstrap, None, f"127.0.0.{host}") for host in (2, 2, 3, 3, 3)]

        assert list(map(is_served, wires)) == [True, False, True, True, False]
        for wire in wires:
            wire.close()


def test_an_address_over_its_rate_waits_for_a_second_at_most_and_takes_nothing_from_others(cluster):
    closed = held(cluster, "closed")
    with Wire(cluster.bootstrap) as operator:
        operator.call("alter_client_quotas", entries=[quota_change(entity(ip="127.0.0.4"), connection_creation_rate=1)])

    wires = [Wire(cluster.bootstrap, None, f"127.0.0.{host}") for host in [4] * 20 + [5] * 5]
    served = list(map(is_served, wires))

    assert (served[:2], served[20:]) == ([True] * 2, [True] * 5)
    assert held(cluster, "closed") - closed == served.count(False) > 0
    for wire in wires:
        wire.close()


@pytest.mark.parametrize(
    "settings", [{"max.connections.per.ip.overrides": "many"}, {"listener.max.connections": "A:x"}]
)
def test_a_malformed_list_is_refused(cluster, settings):
    with Wire(cluster.bootstrap) as wire:
        assert error_of(wire.alter("", settings, BROKER)) in ("INVALID_CONFIG", "INVALID_REQUEST")
