from collections import Counter
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace_core.metadata.tenants import Tenant
from operations.balancer.planner import Planner
from operations.monitor.traffic import PartitionUse
from tests.operations.images import broker, image_with, in_turns

ZONED = [broker(number, f"zone-{(number - 1) % 3}") for number in (1, 2, 3, 4)]
PLAIN = [broker(number) for number in (1, 2, 3, 4)]


def balance(brokers, topics, use=None, resting=(), change=lambda image: image):
    """Makes every move that is planned, and plans again until none is. Returns them, and changes `topics`."""
    made = []
    for _ in range(20):
        proposals = list(
            Planner(change(image_with(brokers, **topics)), use or PartitionUse(), 0.1, set(resting)).plan()
        )
        for move in (each.move for each in proposals):
            assert topics[move.topic_id.decode()][move.partition] == move.old_replicas
            topics[move.topic_id.decode()][move.partition] = list(move.new_replicas)
        made += proposals
        if not proposals:
            return made
    pytest.fail("The moves never end.")


def replicas_in(*topics):
    return Counter(each for topic in topics for replicas in topic for each in replicas)


def leaders_in(*topics):
    return Counter(replicas[0] for topic in topics for replicas in topic)


def copying(proposals):
    return [each for each in proposals if set(each.move.new_replicas) != set(each.move.old_replicas)]


def test_a_new_broker_gets_its_share_of_each_topic_with_no_move_to_spare():
    topics = {"small": in_turns([1, 2, 3], 12, 2), "large": in_turns([1, 2, 3], 48, 2)}

    made = balance(PLAIN, topics)

    replicas = replicas_in(*topics.values())
    assert all(27 <= replicas[each] <= 33 for each in (1, 2, 3, 4))
    assert len(copying(made)) == replicas[4]
    assert 4 <= replicas_in(topics["small"])[4] <= 7
    assert made[0].reason == "broker 1 had 40 replicas, and broker 4 had 0"


def test_a_measure_that_cannot_be_evened_does_not_make_a_broker_take_too_much():
    topics = {"orders": in_turns([1, 2, 3], 24, 2), "huge": [[1]]}

    made = balance(ZONED, topics, PartitionUse(sizes={(b"huge", 0): 10**12}))

    assert set(replicas_in(*topics.values()).values()) == {12, 13}
    assert len(copying(made)) == 12


def test_with_a_replica_in_each_zone_it_shares_its_zone_and_leads_a_quarter():
    topics = {"orders": in_turns([1, 2, 3], 12, 3)}

    balance(ZONED, topics)

    assert replicas_in(topics["orders"]) == {1: 6, 2: 12, 3: 12, 4: 6}
    assert leaders_in(topics["orders"]) == {1: 3, 2: 3, 3: 3, 4: 3}


@pytest.mark.parametrize(("measure", "unit"), [("sizes", "MB of logs"), ("write_rates", "MB/s of writes")])
def test_heavy_partitions_are_parted_though_the_counts_are_even(measure, unit):
    topics = {"orders": in_turns([1, 2, 3, 4], 40, 1)}
    use = PartitionUse(**{measure: {(b"orders", index): 10**10 for index in (0, 4, 8, 12)}})

    made = balance(PLAIN, topics, use)

    assert {topics["orders"][index][0] for index in (0, 4, 8, 12)} == {1, 2, 3, 4}
    assert set(replicas_in(topics["orders"]).values()) == {10}
    assert unit in made[0].reason


def test_heavy_reads_move_leaders_and_copy_nothing():
    topics = {"orders": in_turns([1, 2, 3], 30, 3)}

    made = balance(PLAIN[:3], topics, PartitionUse(read_rates={(b"orders", index): 1e8 for index in (0, 3, 6)}))

    assert {topics["orders"][index][0] for index in (0, 3, 6)} == {1, 2, 3}
    assert copying(made) == []


def test_a_trickle_and_a_resting_partition_move_nothing():
    topics = {"orders": in_turns([1, 2, 3, 4], 40, 1)}
    hot = [(b"orders", index) for index in (0, 4, 8, 12)]

    assert balance(PLAIN, topics, PartitionUse(write_rates=dict.fromkeys(hot, 20_000))) == []
    made = balance(PLAIN, topics, PartitionUse(write_rates=dict.fromkeys(hot, 1e8)), resting=hot)
    assert not {(each.move.topic_id, each.move.partition) for each in made} & set(hot)


def test_a_draining_broker_is_emptied_and_a_shared_rack_is_left():
    topics = {"orders": [*in_turns([1, 2, 3], 6, 3)], "crowded": [[1, 4]]}

    made = balance([*ZONED[:2], replace(ZONED[2], draining=True), ZONED[3], broker(6, "zone-2")], topics)

    assert all(6 in each and 3 not in each for each in topics["orders"])
    assert not {1, 4} <= set(topics["crowded"][0])
    assert {"broker 3 was draining", "replicas shared the rack of broker 4"} <= {each.reason for each in made}


def test_a_confined_tenant_stays_on_its_brokers():
    topics = {"orders": in_turns([1], 20, 1)}

    def confined(image):
        return replace(image, tenants=image.tenants.insert("default", Tenant(broker_ids=frozenset({1, 2}))))

    balance(PLAIN, topics, change=confined)

    assert replicas_in(topics["orders"]) == {1: 10, 2: 10}


@settings(max_examples=40, deadline=None)
@given(st.integers(), st.integers(3, 7), st.integers(1, 3))
def test_moves_end_keep_racks_apart_and_are_not_undone_by_noise(seed, broker_count, factor):
    random = Random(seed)
    brokers = [broker(number, f"zone-{number % 3}") for number in range(broker_count)]
    topics = {"orders": [random.sample(range(3), factor) for _ in range(40)]}
    rates = {(b"orders", index): random.expovariate(1e-7) for index in range(40)}

    balance(brokers, topics, PartitionUse(write_rates=rates))

    assert {len({each % 3 for each in replicas}) for replicas in topics["orders"]} == {factor}
    moves = []
    for _ in range(30):
        noisy = {key: rate * random.uniform(0.99, 1.01) for key, rate in rates.items()}
        moves += [each.move for each in copying(balance(brokers, topics, PartitionUse(write_rates=noisy)))]
    assert max(Counter((each.partition, frozenset(each.new_replicas)) for each in moves).values(), default=1) == 1
