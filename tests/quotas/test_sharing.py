"""Limits that several gateways and brokers keep together."""

import time
from functools import partial

import pytest

from benchmarks.testbed import wait_until
from benchmarks.testbed.metrics import scrape
from tests.commands import output_of, refusal_of
from tests.quotas.tenants import TOPIC, Tenants
from tests.security.requests import entity
from tests.wire import error_of

_SIZE = 900_000


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"default.replication.factor": 2}
    with Tenants(tmp_path_factory.mktemp("sharing"), settings, brokers=2, separate=True) as started:
        yield started
    assert "Traceback" not in started.log_text()


def await_rates(delays, *rates):
    """Each reads the delay at a place that owes `_SIZE` bytes, and pays so slowly that this gives its rate away."""
    wait_until(
        lambda: [_SIZE / delay_s() for delay_s in delays] == pytest.approx(rates, rel=0.15), f"the rates {rates}"
    )


def limits(cluster, quota, node):
    labels = {"quota": quota, "node": str(node)}
    return [each.value for each in scrape(cluster) if each.name == "headrace_quota_limit" and each.labels == labels]


def test_a_tenants_bandwidth_is_divided_between_gateways_once_both_serve_it(tenant):
    tenant.create_topic()
    tenant.limit(producer_byte_rate=400)
    first, second = (partial(tenant.delay_of_a_newcomer_s, gateway=gateway) for gateway in (0, 1))

    tenant.leader(gateway=0).write(_SIZE)
    await_rates([first], 400)
    tenant.leader(gateway=1).write(_SIZE)

    await_rates([first, second], 200, 200)


def test_a_share_outlasts_the_leading_controller_and_grows_once_the_other_gateway_is_dead(tmp_path):
    with Tenants(tmp_path, brokers=3, separate=True) as cluster, cluster.new_tenant() as tenant:
        tenant.create_topic()
        tenant.limit(producer_byte_rate=400)
        for gateway in 0, 1:
            tenant.leader(gateway=gateway).write(_SIZE)
        survivor = [tenant.delay_of_a_newcomer_s]
        await_rates(survivor, 200)

        cluster.kill(cluster.leading_controller().name)
        assert _SIZE / tenant.delay_of_a_newcomer_s() == pytest.approx(200, rel=0.15)
        cluster.kill("gateway-2")

        await_rates(survivor, 400)


def test_a_full_broker_is_shared_by_quota_with_room_for_replication_until_the_limit_is_lifted(cluster, tenant):
    with cluster.new_tenant() as other:
        for each, quota in (tenant, 200), (other, 600):
            each.create_topic(replicas=(2, 1))
            each.limit(producer_byte_rate=quota)
        places = list(enumerate([tenant, other]))
        delays = [partial(each.delay_of_a_newcomer_s, broker_id=2, gateway=gateway) for gateway, each in places]

        with cluster.configured({"quota.broker.write.bytes.per.second": "800"}):
            for gateway, each in places:
                each.leader(broker_id=2, gateway=gateway).write(_SIZE)
            await_rates(delays, 100, 300)

        await_rates(delays, 200, 600)


def test_a_light_tenant_is_not_held_at_a_full_broker_and_the_rest_goes_to_a_heavy_one(cluster, tenant):
    with cluster.new_tenant() as heavy, cluster.configured({"quota.broker.write.bytes.per.second": "4000"}):
        for each in tenant, heavy:
            each.create_topic()
            each.limit(producer_byte_rate=10_000)
        light = tenant.leader()
        heavy.leader().write(_SIZE)

        def has_more_than_half():
            time.sleep(0.25)  # So the light one takes some 600 bytes a second at most.
            assert light.write(1) == 0
            return 3000 < _SIZE / heavy.delay_of_a_newcomer_s() < 4000

        wait_until(has_more_than_half, "the heavy tenant to get the rest")


def test_request_time_backs_off_while_work_waits_and_then_recovers(cluster, tenant):
    wire = tenant.leader()

    def await_limit(condition, stalls):
        """Without backing off, tenants keep a tenth of the ceiling."""

        def holds():
            for _ in range(stalls):  # Each turn of the broker's loop is late, as if behind much work.
                cluster.pause("data-plane-1")
                time.sleep(0.04)
                cluster.resume("data-plane-1")
                time.sleep(0.002)
            wire.addresses()
            return any(map(condition, limits(cluster, "request_percentage", 1)))

        wait_until(holds, "the limit to follow")

    with cluster.configured({"quota.broker.request.percentage": "80"}):
        await_limit(lambda limit: limit < 7, stalls=25)
        with cluster.configured({"quota.broker.max.queue.ms": "1000"}):  # A busy machine has queues of its own.
            await_limit(lambda limit: limit >= 8, stalls=0)


def test_a_brokers_read_capacity_holds_back_a_tenant_without_a_quota(cluster, tenant):
    tenant.create_topic()
    wire = tenant.leader()
    wire.write(_SIZE)

    with cluster.configured({"quota.broker.read.bytes.per.second": "500000"}):
        wait_until(lambda: wire.fetch()[1] > 0, "a delay")
        assert limits(cluster, "consumer_byte_rate", 1)


def test_a_node_that_is_over_its_ceiling_holds_back_a_tenant_without_a_quota(cluster, tenant):
    wire = tenant.leader()

    with cluster.configured({"quota.broker.request.percentage": "1"}):

        def is_held():
            return any(wire.call("metadata", topics=None).throttle_time for _ in range(100))

        wait_until(is_held, "a delay")
        assert limits(cluster, "request_percentage", 201)


def test_a_clients_quota_applies_at_each_broker_apart(tenant):
    tenant.create_topic()
    tenant.set_quota(entity(user="u1"), producer_byte_rate=100)

    assert tenant.leader().write(_SIZE) > 900
    assert not tenant.leader(broker_id=2).produce(1).throttle_time


def test_a_confined_tenant_has_replicas_on_its_own_brokers_alone(cluster, tenant):
    tenant.create_topic(replicas=(2,))
    found, wire = ("--dir", cluster.directory), tenant.connect()

    assert refusal_of("tenant", "confine", tenant.name, "1", *found) == (
        f"{TOPIC}-0 has a replica on broker 2, so move that first."
    )
    output_of("tenant", "confine", tenant.name, "2", *found)

    assert error_of(wire.create("spread", 4)) == "NONE"
    assert {each.replica_nodes for each in wire.describe("spread").partitions} == {(2,)}
    assert error_of(wire.create("copied", 1, 2)) == "INVALID_REPLICATION_FACTOR"
    elsewhere = [{"partition_index": 0, "broker_ids": [1]}]
    assert error_of(wire.create("chosen", -1, -1, assignments=elsewhere)) == "INVALID_REPLICA_ASSIGNMENT"
