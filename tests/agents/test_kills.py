"""Every client carries on when its own gateway dies between storing a batch and acknowledging it."""

import contextlib

import pytest

from benchmarks.testbed import wait_until
from tests.agents.balancer import Balancer
from tests.agents.fleet import Fleet, wire_to
from tests.agents.flows import AT_HAND, FETCHED, Flow, stored_in
from tests.conftest import DISKLESS
from tests.wire import Wire, error_of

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
        each.await_reading()


@contextlib.contextmanager
def crowd_at(address):
    """So many clients that the next ones are all sent to another gateway."""
    with contextlib.ExitStack() as stack:
        for number in range(200):
            stack.enter_context(wire_to(address, f"idle-{number}")).addresses()
        yield


def kill_under_load(fleet, victim, flows):
    fleet.pause(FOLLOWER)  # So nothing commits.
    acknowledged = victim.produced()
    assert set(acknowledged) == set(victim.fetched()) == {f.topic for f in flows}
    firsts = [each.send()[0] for each in flows]
    wait_until(lambda: are_stored(fleet, firsts), "every producer's batch to be stored")
    for each in flows:
        each.send()
    assert victim.produced() == acknowledged
    fleet.kill(victim.name)
    fleet.resume(FOLLOWER)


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
        fleet = stack.enter_context(Fleet(tmp_path, ["zone-a"], 2, settings=settings, spare_zones=["zone-a"]))
        survivor, victim = fleet.agents
        balancer = stack.enter_context(Balancer(fleet)) if is_balanced else None
        bootstrap = balancer.address if is_balanced else fleet.direct
        stack.enter_context(crowd_at(bootstrap))
        fleet.launch(victim)
        if is_balanced:
            balancer.await_checks()
        with contextlib.ExitStack() as running:
            flows = [
                running.enter_context(contextlib.closing(Flow(fleet, bootstrap, topic, clients, kind)))
                for kind in kinds
                for topic in create_topics(fleet, kind)
            ]
            send_and_await(flows)
            assert survivor.produced() == {}

            kill_under_load(fleet, victim, flows)

            send_and_await(flows)
            for each in flows:
                each.await_commit()

        for each in flows:
            stored = stored_in(fleet, each.topic)
            # These two find a new coordinator by starting over from the offset that they last committed.
            read = list(dict.fromkeys(each.read)) if each.kind in ("kafkajs", "sarama") else each.read
            assert (each.topic, each.errors, stored, read) == (each.topic, [], each.sent, each.sent)
