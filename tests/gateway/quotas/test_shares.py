import copy
import math

import pytest

from gateway.quotas import capacity
from gateway.quotas.shares import divide
from headrace_core.generated.controller_pb2 import Usage
from headrace_core.generated.node_pb2 import MeasureLoadResponse
from headrace_core.security.quotas import Key
from headrace_core.settings import Settings

HUNGRY = None


def usage(tenant, rate, broker=1, gateway=201, key=Key.PRODUCE, copy_rate=0):
    place = {"broker_id": broker, "gateway_id": gateway, "copy_rate": copy_rate}
    return Usage(tenant=tenant, key=key, rate=rate or 0, is_hungry=rate is HUNGRY, **place)


def shares(usages, quotas, capacities=None):
    return pytest.approx(divide(usages, lambda tenant, _: quotas.get(tenant, math.inf), capacities or {}))


def test_a_tenants_bandwidth_follows_its_traffic_over_gateways_and_brokers():
    assert shares([usage("a", HUNGRY), usage("a", HUNGRY, gateway=202)], {"a": 100}) == [50, 50]
    assert shares([usage("a", HUNGRY), usage("a", 0, broker=2)], {"a": 100}) == [100, 100]
    assert shares([usage("a", HUNGRY), usage("a", 10, broker=2)], {"a": 100}) == [89, 89]
    assert shares([usage("a", 30), usage("a", 10, broker=2)], {"a": 100}) == [61, 50]


def test_a_quiet_place_keeps_an_even_part_while_another_takes_nearly_all():
    assert shares([usage("a", 90), usage("a", 0, broker=2)], {"a": 100}) == [99.5, 50]


def test_request_time_is_a_quota_at_each_broker():
    usages = [usage("a", HUNGRY, broker, key=Key.REQUEST) for broker in (1, 2)]

    assert shares(usages, {"a": 30}) == [30, 30]


def test_a_full_broker_is_shared_in_proportion_to_the_quotas_and_others_are_not_touched():
    usages = [*(usage(each, HUNGRY) for each in "abc"), usage("d", HUNGRY, broker=2)]

    assert shares(usages, {"a": 100, "b": 200, "c": 300, "d": 500}, {(Key.PRODUCE, 1): 60}) == [10, 20, 30, 500]


def test_a_light_tenant_keeps_a_margin_and_the_rest_goes_to_those_who_need_it():
    usages = [usage("light", 10), usage("a", HUNGRY), usage("b", HUNGRY)]

    assert shares(usages, {"light": 100, "a": 100, "b": 200}, {(Key.PRODUCE, 1): 71}) == [20, 20, 40]


def test_full_quotas_return_when_the_pressure_ends():
    usages = [usage("a", 10), usage("b", 10), usage("unlimited", 10)]

    assert shares(usages, {"a": 100, "b": 200}, {(Key.PRODUCE, 1): 60}) == [100, 200, math.inf]


def test_a_tenant_without_a_quota_weighs_as_much_as_the_capacity():
    assert shares([usage("a", HUNGRY), usage("b", HUNGRY)], {"a": 30}, {(Key.PRODUCE, 1): 60}) == [20, 40]


def test_a_brokers_limits_leave_room_for_replication():
    settings = Settings(**{"quota.broker.write.bytes.per.second": 900, "quota.broker.read.bytes.per.second": 1000})

    assert capacity.for_bytes(settings, [usage("a", 200, copy_rate=400)], 5) == {Key.PRODUCE: 300, Key.FETCH: 600}
    assert capacity.for_bytes(settings, [usage("a", 1000, copy_rate=2000)], 5)[Key.FETCH] == 100
    assert capacity.for_bytes(settings, [usage("a", 1, copy_rate=10_000)], 5)[Key.PRODUCE] == 180


def test_request_time_is_what_other_work_leaves_and_backs_off_while_the_queue_is_long():
    settings = Settings(**{"quota.broker.request.percentage": 80})
    node, load = capacity.RequestTime(), MeasureLoadResponse()

    def settle(queue_s):
        """Replication takes 30% of the core, and tenants take all that they may."""
        for _ in range(30):
            used = min(node.limit, 70)
            load.clock_s, load.busy_s, load.queue_s = load.clock_s + 1, load.busy_s + (30 + used) / 100, queue_s
            node.note(copy.copy(load), settings, [usage("a", used, key=Key.REQUEST)])
        return node.limit

    assert [settle(0), settle(0.1), settle(0)] == pytest.approx([50, 0.8, 50], rel=0.01)
