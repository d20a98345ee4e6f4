"""Every client carries on when its own gateway dies between storing a batch and acknowledging it."""

import contextlib

import pytest

from benchmarks.testbed import wait_until
from tests.agents.balancer import Balancer
from tests.agents.fleet import DISKLESS, Fleet
from tests.agents.flows import AT_HAND, FETCHED, Flow
from tests.wire import PartitionWire, Wire, error_of

LEADER, FOLLOWER = "node-1", "node-2"


def create_topics(fleet, kind):
    names = f"{kind}-replicated", f"{kind}-diskless"
    with Wire(fleet.bootstrap) as wire:
        assignments = [{"partition_index": 0, "broker_ids": [1, 2]}]
        assert error_of(wire.create(names[0], -1, -1, assignments=assignments)) == "NONE"
        assert error_of(wire.create(names[1], 1, -1, DISKLESS)) == "NONE"
    return names


def are_stored(fleet, values):
    """In the leader's log or in an object, whether committed or not."""
    files = [*(fleet.directory / LEADER).rglob("*.log"), *(fleet.directory / "objects").rglob("*")]
    content = b""
    for each in files:
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            content += each.read_bytes()
    return all(each.encode() in content for each in values)


def send_and_await(flows):
    for each in flows:
        each.send()
    for each in flows:
        each.await_all()


def kill_under_load(fleet, victim, flows):
    """Returns the topics whose producers it served, and those whose consumers."""
    produced, fetched = victim.produced(), victim.fetched()
    send_and_await(flows)
    writers = {topic for topic, count in victim.produced().items() if count > produced.get(topic, 0)}
    readers = {topic for topic, count in victim.fetched().items() if count > fetched.get(topic, 0)}

    acknowledged = victim.produced()
    fleet.pause(FOLLOWER)  # So nothing commits.
    firsts = [each.send()[0] for each in flows]
    wait_until(lambda: are_stored(fleet, firsts), "every producer's batch to be stored")
    for each in flows:
        each.send()
    assert victim.produced() == acknowledged
    fleet.kill(victim.name)
    fleet.resume(FOLLOWER)
    send_and_await(flows)
    return writers, readers


@pytest.mark.parametrize(
    ("kinds", "is_balanced"),
    [
        pytest.param(AT_HAND, False, id="direct"),
        pytest.param(FETCHED, False, id="direct, other clients", marks=pytest.mark.interop),
        pytest.param(AT_HAND + FETCHED, True, id="behind HAProxy", marks=pytest.mark.interop),
    ],
)
def test_no_client_loses_repeats_or_reorders_a_record_when_its_gateway_is_killed(tmp_path, clients, kinds, is_balanced):
    settings = {"broker.session.timeout.ms": 60_000, "agent.lease.ms": 600_000}
    with contextlib.ExitStack() as stack:
        fleet = stack.enter_context(Fleet(tmp_path, ["zone-a"] * 3, brokers=2, settings=settings))
        balancer = stack.enter_context(Balancer(fleet)) if is_balanced else None
        bootstrap = balancer.address if is_balanced else fleet.direct
        with contextlib.ExitStack() as running:
            flows = [
                running.enter_context(contextlib.closing(Flow(fleet, bootstrap, topic, clients, kind)))
                for kind in kinds
                for topic in create_topics(fleet, kind)
            ]
            send_and_await(flows)
            topics, writers, readers = {each.topic for each in flows}, set(), set()
            for victim in fleet.agents:
                its_writers, its_readers = kill_under_load(fleet, victim, flows)
                writers, readers = writers | its_writers, readers | its_readers
                if writers == readers == topics:
                    break
                fleet.launch(victim)
                if is_balanced:
                    balancer.await_checks()

        assert writers == readers == topics
        for each in flows:
            with PartitionWire(fleet.bootstrap, each.topic) as partition:
                stored = [value.decode() for value in partition.values()]
            assert (each.topic, each.errors, stored, each.read) == (each.topic, [], each.sent, each.sent)
