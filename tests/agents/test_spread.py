"""Clients spread evenly over the gateways, as measured by where their records arrive."""

import contextlib
import itertools
from collections import Counter

import psutil
import pytest

from benchmarks.testbed import Topics, wait_until
from tests.agents.balancer import Balancer
from tests.agents.fleet import Fleet
from tests.interop.producers import Confluent

LEASE_MS, REFRESH_MS = 2000, 250


class Crowd:
    """Thirty librdkafka producers, each with a topic of its own, by which the gateways count its records."""

    def __init__(self, fleet, bootstrap):
        self._fleet, self._rounds = fleet, itertools.count()
        topics, config = Topics(fleet.bootstrap), {"topic.metadata.refresh.interval.ms": REFRESH_MS}
        self.producers = {}
        for name in (f"client-{n}" for n in range(30)):
            topics.create(name)
            self.producers[name] = Confluent(bootstrap, name, **config, **{"client.id": name})

    def places(self):
        """Has each send a record, and returns the gateway that took it."""
        before = {each: Counter(each.produced()) for each in self._fleet.live_agents}
        value = str(next(self._rounds))
        for each in self.producers.values():
            each.send([value])
        assert [error for each in self.producers.values() for error in each.flush()] == []
        return {name: each.id for each, counts in before.items() for name in Counter(each.produced()) - counts}

    def await_loads(self, expected):
        wait_until(lambda: sorted(Counter(self.places().values()).values()) == expected, f"loads of {expected}")

    def close(self):
        for each in self.producers.values():
            each.finish()


def connections_to(fleet):
    """Those of this process, to the gateways or their balancer."""
    ports = {fleet.balancer_port, *(each.first_port for each in fleet.agents)}
    own = psutil.Process().net_connections("tcp")
    return {each.laddr for each in own if each.status == psutil.CONN_ESTABLISHED and each.raddr.port in ports}


@pytest.mark.parametrize(
    "is_balanced", [pytest.param(False, id="direct"), pytest.param(True, id="HAProxy", marks=pytest.mark.interop)]
)
def test_thirty_clients_spread_over_three_gateways_and_then_four_with_no_connection_closed(tmp_path, is_balanced):
    with contextlib.ExitStack() as stack:
        zones, settings = ["zone-a", "zone-b", "zone-c"], {"agent.lease.ms": LEASE_MS}
        fleet = stack.enter_context(Fleet(tmp_path, zones, settings=settings, spare_zones=["zone-a"]))
        bootstrap = stack.enter_context(Balancer(fleet)).address if is_balanced else fleet.agents[0].direct
        crowd = stack.enter_context(contextlib.closing(Crowd(fleet, bootstrap)))
        crowd.await_loads([10, 10, 10])
        connections = connections_to(fleet)
        assert len(connections) >= 30

        fleet.launch(fleet.agents[3])

        crowd.await_loads([7, 7, 8, 8])
        assert connections <= connections_to(fleet)
