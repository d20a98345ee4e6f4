"""Real clients on the host, while a container of every role suffers each kind of fault."""

from contextlib import contextmanager
from ipaddress import ip_address

import pytest

from benchmarks.testbed import Topics, wait_until
from tests.containers.deployment import BY_ROLE, PROCESSES, Deployment
from tests.faults.churn import Churn
from tests.faults.pipeline import Pipeline
from tests.faults.traffic import Traffic

pytestmark = [pytest.mark.containers, pytest.mark.timeout(600)]

PARTITIONS = 6
# Over gRPC, five times as many saturate two cores, and then no transaction ends within its timeout.
RECORDS_PER_S = 100


def shuffled_addresses(deployment, names):
    """The engine gives out the lowest free address, so those that return in this order get each other's."""
    by_address = sorted(names, key=lambda name: ip_address(deployment.address(name)))
    return by_address[1:] + by_address[:1]


@contextmanager
def killed(deployment, names):
    """They return as new containers, on their volumes."""
    order = shuffled_addresses(deployment, names)
    before = {name: deployment.address(name) for name in names}
    deployment.each(names, lambda container: container.kill())
    yield
    deployment.recreate(order)
    assert all(deployment.address(name) != before[name] for name in names)


@contextmanager
def paused(deployment, names):
    deployment.each(names, lambda container: container.pause())
    yield
    deployment.each(names, lambda container: container.unpause())


@contextmanager
def disconnected(deployment, names):
    """The processes live on, and so do their peers' sockets to addresses that they no longer have."""
    order = shuffled_addresses(deployment, names)
    before = {name: deployment.address(name) for name in names}
    for name in names:
        deployment.disconnect(name)
    yield
    for name in order:
        deployment.connect(name)
    assert all(deployment.address(name) != before[name] for name in names)


@pytest.mark.parametrize("transport", ["lane", "grpc"])
def test_nothing_is_lost_when_containers_are_killed_paused_disconnected_and_recreated(image, tmp_path, transport):
    with Deployment(tmp_path, {"SERVICE_IMAGE": image, "RECORD_TRANSPORT": transport}) as deployment:
        deployment.up()
        assert f"HEADRACE_RECORD_TRANSPORT={transport}" in deployment.container("gateway-1").attrs["Config"]["Env"]
        Topics(deployment.bootstrap).create("orders", PARTITIONS, 3)
        with (
            Traffic(deployment, "orders", PARTITIONS, RECORDS_PER_S) as traffic,
            Churn(deployment, "orders", PARTITIONS, "classic") as group,
            Pipeline(deployment.bootstrap, tmp_path, "confluent", session_ms=6000) as pipeline,
        ):

            def all_flows():
                traffic.flows(), pipeline.flows()

            def has_fenced_a_gateway(metrics):
                return metrics['headrace_nodes{role="gateway",state="fenced"}'] == 1

            for turn, fault in enumerate([killed, paused, disconnected]):
                victims = [names[turn % len(names)] for names in BY_ROLE.values()]
                victims[0], gateway = deployment.leading_controller(), victims.pop()
                group.turn()
                with fault(deployment, [*victims, gateway] if fault is killed else victims):
                    all_flows()
                deployment.wait_until_healthy()
                if fault is not killed:
                    # Clients notice a silent gateway only by their own long timeouts, so nothing need flow meanwhile.
                    with fault(deployment, [gateway, victims[-1]]):
                        deployment.wait_for_leader(has_fenced_a_gateway, "the gateway to be fenced")
                    deployment.wait_until_healthy()
                all_flows()

            with killed(deployment, PROCESSES):
                pass
            all_flows()
            deployment.wait_until_healthy()
            group.turn()
        wait_until(lambda: deployment.headrace("gateway-1", "cluster", "health")[0] == 0, "no replica to be damaged")
