from headrace.sources import validate
from operations.capacity.needs import Demand, Need, demand_on_brokers, demand_on_gateways
from operations.monitor.traffic import NodeUse, Traffic
from tests.operations.images import broker, image_with, in_turns

SETTINGS = validate({"quota.broker.write.bytes.per.second": "100", "max.connections": "10"})
BROKERS = [broker(number, f"zone-{number}") for number in (1, 2, 3)]


def needed_with(factor, write_rate, **use):
    traffic, image = Traffic(), image_with(BROKERS, orders=in_turns([1, 2, 3], 3, factor))
    traffic.nodes |= {each.id: NodeUse(write_rate=write_rate, **use) for each in BROKERS}
    traffic.write_rates = {(b"orders", index): write_rate / factor for index in range(3)}
    demand = demand_on_brokers(image, BROKERS, traffic, lambda _: SETTINGS)
    return demand.nodes_needed(0.3), demand.resource


def test_the_scarcest_resource_decides_and_throttling_counts_as_more_than_all():
    assert needed_with(1, 80) == (4, "writes")
    assert needed_with(1, 10, busy_share=0.95) == (5, "time")
    assert needed_with(1, 10, log_bytes=9, free_bytes=1) == (4, "disk")
    assert needed_with(1, 95, is_full=True) == (6, "writes")


def test_partitions_with_a_replica_in_every_zone_need_a_broker_in_every_zone():
    assert [needed_with(3, rate)[0] for rate in (60, 80)] == [3, 6]


def test_gateways_are_needed_for_their_connections_too():
    traffic = Traffic()
    traffic.nodes[1].connections = 9

    assert demand_on_gateways(BROKERS[:1], traffic, lambda _: SETTINGS).nodes_needed(0.3) == 2


def test_the_need_rises_with_a_minute_of_load_and_falls_after_a_quiet_quarter_of_an_hour():
    need, present, sizes = Need(), 3, {}
    loads = [(100, 2.0), (30, 5.0), (100, 2.0), (100, 2.7), (2000, 2.05), (2000, 1.8)]
    for now_s, load in enumerate(each for seconds, each in loads for _ in range(seconds)):
        present = need.note(Demand(load, "writes"), present, now_s, SETTINGS)
        sizes.setdefault((present, now_s > 1000), now_s)

    assert list(sizes.items()) == [((3, False), 0), ((4, False), 290), ((4, True), 1001), ((3, True), 3230)]
