"""SIGTERM: a gateway leaves the list, answers what it has accepted, and sends its clients on."""

import contextlib
import itertools
from collections import Counter

import pytest

from benchmarks.testbed import Topics, wait_until
from tests.agents.balancer import Balancer
from tests.agents.fleet import STORAGES, Fleet, wire_to
from tests.agents.flows import open_producer, stored_in
from tests.batches import build_batch
from tests.conftest import DISKLESS
from tests.interop.producers import Confluent
from tests.wire import PartitionWire, error_of

KINDS = ["confluent-kafka", "kafka-python", "aiokafka", "java"]
WITHOUT_IDEMPOTENCE = {"enable.idempotence": False, "linger.ms": 0}


@pytest.fixture(scope="module")
def _fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("drain"), ["zone-a", "zone-b"]) as running:
        yield running


@pytest.fixture
def fleet(_fleet):
    _fleet.launch(*(each for each in _fleet.agents if each not in _fleet.live_agents))
    return _fleet


class Senders:
    """Producers by their topics. All send the same values."""

    def __init__(self, producers):
        self.producers, self.sent, self.errors = producers, [], None

    def send(self):
        self.sent.append(str(len(self.sent)))
        for each in self.producers.values():
            each.send(self.sent[-1:])

    def await_arrival_at(self, agent):
        before = Counter(agent.produced())
        wait_until(
            lambda: self.send() or (Counter(agent.produced()) - before).keys() >= self.producers.keys(), agent.name
        )

    def close(self):
        self.errors = [(topic, error) for topic, each in self.producers.items() for error in each.finish()]


def test_emptying_a_zone_moves_its_clients_away_and_refilling_it_brings_them_back(fleet, clients):
    home, abroad = fleet.agents
    topics, producers = Topics(fleet.bootstrap), {}
    for kind in KINDS:
        topics.create(kind)
        refresh = "topic.metadata.refresh.interval.ms" if kind == "confluent-kafka" else "metadata.max.age.ms"
        config = {"client.id": f"{kind},headrace_az=zone-a", refresh: 1000}
        # They know of no gateway in another zone, and must learn of one from their own as it stops.
        producers[kind] = open_producer(clients, kind, home.direct, kind, **config)

    with contextlib.closing(Senders(producers)) as senders:
        senders.await_arrival_at(home)
        assert abroad.produced().keys().isdisjoint(KINDS)

        stopping = fleet.start_stopping(home)
        senders.await_arrival_at(abroad)
        assert stopping.wait() == 0

        fleet.launch(home)
        senders.await_arrival_at(home)

    assert senders.errors == []
    assert {kind: stored_in(fleet, kind) for kind in KINDS} == dict.fromkeys(KINDS, senders.sent)


@pytest.mark.parametrize(
    "is_balanced", [pytest.param(False, id="direct"), pytest.param(True, id="HAProxy", marks=pytest.mark.interop)]
)
def test_a_producer_without_idempotence_stores_each_record_once_through_a_stop(fleet, name, is_balanced):
    with contextlib.ExitStack() as stack:
        bootstrap = stack.enter_context(Balancer(fleet)).address if is_balanced else fleet.direct
        topics, producers = Topics(fleet.bootstrap), {}
        for storage, number in itertools.product(STORAGES, range(3)):
            topics.create(topic := f"{name}-{storage}-{number}", config=STORAGES[storage])
            producers[topic] = Confluent(bootstrap, topic, **WITHOUT_IDEMPOTENCE, **{"client.id": topic})

        with contextlib.closing(Senders(producers)) as senders:
            senders.send()
            assert [error for each in producers.values() for error in each.flush()] == []
            victim, other = sorted(fleet.agents, key=lambda each: -len(each.produced().keys() & producers.keys()))

            stopping = fleet.start_stopping(victim)
            while stopping.poll() is None:
                senders.send()
                victim.is_ready()  # Paces the records by the gateway's own loop.
            senders.await_arrival_at(other)

    assert (stopping.returncode, senders.errors) == (0, [])
    for topic in producers:
        assert sorted(stored_in(fleet, topic), key=int) == senders.sent


def test_a_stopping_gateway_answers_what_it_has_accepted_and_refuses_the_rest(fleet, name):
    leaving, staying = fleet.agents
    fleet.kill(leaving.name)
    fleet.own_settings[leaving] = {"diskless.flush.interval.ms": 60_000}
    fleet.launch(leaving)
    fleet.own_settings[leaving] = {}
    Topics(fleet.bootstrap).create(name, config=DISKLESS)
    with PartitionWire(fleet.direct, name, broker_id=leaving.id) as writer, wire_to(leaving.direct) as asker:
        writer.send_batch(build_batch([b"buffered"]))
        asker.addresses()

        stopping = fleet.start_stopping(leaving)

        assert error_of(writer.receive_outcome()) == "NONE"
        assert list(asker.addresses()) == [staying.id]
        assert error_of(writer.produce(build_batch([b"late"]))) == "NOT_LEADER_OR_FOLLOWER"
        assert error_of(writer.fetch(0)) == "NOT_LEADER_OR_FOLLOWER"
        assert not leaving.is_ready()
        assert writer.read_frame() == b""
    assert stopping.wait() == 0
    assert stored_in(fleet, name) == ["buffered"]
