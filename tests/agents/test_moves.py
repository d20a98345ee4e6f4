"""Producers that leases move between live gateways, with batches in flight."""

import contextlib
from collections import Counter

import pytest

from benchmarks.testbed import Topics, wait_until
from tests.agents.fleet import STORAGES, Fleet
from tests.agents.flows import open_producer, stored_in
from tests.wire import PartitionWire

pytestmark = pytest.mark.interop

ROUND_TRIPS = 3
REFRESH = {"java": "metadata.max.age.ms", "old-librdkafka": "topic.metadata.refresh.interval.ms"}


def crowd_of(fleet, agent, stack):
    """Clients that make a gateway look busy for as long as they fetch."""
    crowd = [stack.enter_context(PartitionWire(fleet.direct, "idle", broker_id=agent.id)) for _ in range(12)]
    for number, each in enumerate(crowd):
        each.client_id = f"idle-{number}"
    return crowd


def test_producers_that_are_moved_back_and_forth_keep_their_order_and_see_no_error(tmp_path, clients):
    def drive(origin, target):
        wanted = Counter(target.produced()) + Counter(dict.fromkeys(producers, 10))

        def have_arrived():
            sent.append(str(len(sent)))
            for each in producers.values():
                each.send(sent[-1:])
            for each in crowds[origin]:
                each.fetch(0)
            return Counter(target.produced()) >= wanted

        wait_until(have_arrived, f"every producer at {target.name}")

    with contextlib.ExitStack() as stack:
        fleet = stack.enter_context(Fleet(tmp_path, [], settings={"agent.lease.ms": 400}, spare_zones="ab"))
        slow, quick = fleet.agents
        fleet.own_settings[slow] = {"diskless.flush.interval.ms": 400}  # So batches through the other overtake.
        fleet.launch(slow, quick)
        topics, producers, sent = Topics(fleet.bootstrap), {}, []
        topics.create("idle")
        crowds = {each: crowd_of(fleet, each, stack) for each in fleet.agents}
        for kind, storage in [(kind, storage) for kind in REFRESH for storage in STORAGES]:
            topics.create(topic := f"{kind}-{storage}", config=STORAGES[storage])
            config = {"client.id": topic, REFRESH[kind]: 100}
            producers[topic] = open_producer(clients, kind, fleet.direct, topic, **config)

        for _ in range(ROUND_TRIPS):
            drive(quick, slow)
            drive(slow, quick)

        assert {topic: each.finish() for topic, each in producers.items()} == {topic: [] for topic in producers}
        assert {topic: stored_in(fleet, topic) for topic in producers} == dict.fromkeys(producers, sent)
