"""The agent view, request by request: three brokers in three zones, and gateways in two of them."""

import contextlib
from collections import Counter

import pytest

from benchmarks.testbed import Topics, wait_until
from tests.agents.fleet import STORAGES, Fleet, wire_to
from tests.batches import build_batch
from tests.members import GroupWire
from tests.transactions import VERSION_2, TransactionalProducer
from tests.wire import BROKER, LATEST, PartitionWire, error_of, values_of

A1, A2, B1 = 211, 212, 213
FOREVER_MS = 600_000  # Far longer than a `Wire` waits.


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    settings = {"broker.session.timeout.ms": FOREVER_MS, "agent.lease.ms": FOREVER_MS}
    with Fleet(tmp_path_factory.mktemp("view"), ["zone-a", "zone-a", "zone-b"], 3, settings=settings) as running:
        yield running


@pytest.fixture
def create(fleet, name):
    def create(*replicas):
        """A partition on each list of brokers. Returns a connection to the leader of each."""
        assignments = [{"partition_index": n, "broker_ids": each} for n, each in enumerate(replicas)]
        with wire_to(fleet.bootstrap) as wire:
            assert error_of(wire.create(name, -1, -1, assignments=assignments)) == "NONE"
        return [stack.enter_context(PartitionWire(fleet.bootstrap, name, n)) for n in range(len(replicas))]

    with contextlib.ExitStack() as stack:
        yield create


@contextlib.contextmanager
def paused(fleet, *names):
    with contextlib.ExitStack() as stack:
        for each in names:
            fleet.pause(each)
            stack.callback(fleet.resume, each)
        yield


def through(fleet, gateway_id, topic, index=0):
    partition = PartitionWire(fleet.direct, topic, index, gateway_id)
    wait_until(lambda: error_of(partition.list_offset(LATEST)) == "NONE", "the gateway to know the topic")
    return partition


def leader_for(client_id, address, topic):
    with wire_to(address, client_id) as wire:
        return wire.describe(topic).partitions[0].leader_id


def start_fetch(wire, offsets, **fields):
    wanted = [{"partition": n, "fetch_offset": at, "partition_max_bytes": 1 << 20} for n, at in enumerate(offsets)]
    topics = [{"topic": wire.topic, "partitions": wanted}]
    wire.send("fetch", replica_id=-1, topics=topics, **{"max_wait": FOREVER_MS, "min_bytes": 1} | fields)


def finish_fetch(wire):
    partitions = wire.receive().responses[0].partitions
    assert {error_of(each) for each in partitions} == {"NONE"}
    return [values_of(each) for each in partitions]


def await_parking(fleet, gateway_id, topic):
    """Until a later fetch, on another connection, has waited in vain."""
    with through(fleet, gateway_id, topic) as later:
        later.fetch(later.list_offset(LATEST).offset, max_wait=150, min_bytes=1)


def test_every_gateway_tells_a_client_of_the_same_leader_of_everything_and_of_no_epoch(fleet, create, name):
    create([1, 2], [2, 3], [3, 1])
    leader = leader_for(name, fleet.direct, name)

    for agent in fleet.agents:
        with wire_to(agent.direct, name) as wire:
            answer = wire.call("metadata", topics=[{"name": name}])

        assert {(b.node_id, f"{b.host}:{b.port}", b.rack) for b in answer.brokers} == {
            (each.id, each.direct, each.zone) for each in fleet.agents
        }
        assert answer.controller_id == leader
        shown = [(p.leader_id, p.leader_epoch, p.replica_nodes, p.isr_nodes) for p in answer.topics[0].partitions]
        assert shown == [(leader, -1, (leader,), (leader,))] * 3


def test_new_clients_of_a_zone_get_its_gateways_in_turn_whichever_they_ask(fleet, create, name):
    create([1])

    leaders = [leader_for(f"{name}-{n},headrace_az=zone-a", fleet.agents[n % 3].direct, name) for n in range(60)]

    assert set(leaders) == {A1, A2}
    assert leaders[-10:] in ([A1, A2] * 5, [A2, A1] * 5)


@pytest.mark.parametrize(
    ("listener", "asked", "client_id", "listed"),
    [
        ("direct", B1, "headrace_az=zone-a", {A1, A2}),
        ("direct", A1, "billing,headrace_az=zone-b,other=1", {B1}),
        ("direct", A1, "billing;warpstream_az=zone-b", {B1}),
        ("direct", A1, "headrace_az=zone-c", {A1, A2, B1}),
        ("direct", A1, "headrace_az=", {A1, A2, B1}),
        ("direct", A1, None, {A1, A2, B1}),
        ("zonal", A1, "billing", {A1, A2}),
        ("zonal", B1, "billing", {B1}),
        ("zonal", A1, "headrace_az=zone-b", {B1}),
    ],
)
def test_a_client_sees_the_gateways_of_the_zone_in_its_id_or_else_of_its_zonal_address(
    fleet, listener, asked, client_id, listed
):
    with wire_to(getattr(fleet.agent(asked), listener), client_id) as wire:
        assert wire.addresses() == {each: getattr(fleet.agent(each), listener) for each in listed}
        wait_until(lambda: error_of(wire.call("find_coordinator", 3, key="any")) == "NONE", "a coordinator")
        assert {wire.call("find_coordinator", 3, key=f"group-{n}").node_id for n in range(20)} <= listed


def test_a_gateway_reads_from_the_replica_in_its_zone(fleet, create, name):
    (leader,) = create([1, 2])
    leader.write(b"near")
    with through(fleet, B1, name) as near:
        near.fetch(0, max_wait=FOREVER_MS, min_bytes=1)  # The follower hears of the commit a moment later.

        with paused(fleet, "node-1"):
            assert values_of(near.fetch(0, rack_id="zone-a")) == [b"near"]


def test_an_offset_out_of_range_is_called_so_though_a_follower_is_read(fleet, create, name):
    (leader,) = create([1, 2])
    leader.write(b"a")
    leader.write(b"b")
    assert error_of(leader.trim(1)) == "NONE"

    with through(fleet, B1, name) as near:
        assert [error_of(near.fetch(offset)) for offset in (0, 1, 2, 3)] == [
            *("OFFSET_OUT_OF_RANGE", "NONE", "NONE", "OFFSET_OUT_OF_RANGE")
        ]


@pytest.mark.parametrize("index", range(3))
def test_a_fetch_over_several_leaders_is_woken_by_any_of_them(fleet, create, name, index):
    leaders = create([1], [2], [3])
    with through(fleet, A1, name) as wire:
        start_fetch(wire, [0, 0, 0])
        await_parking(fleet, A1, name)

        leaders[index].write(b"news")

        assert finish_fetch(wire) == [[b"news"] * (n == index) for n in range(3)]


def test_a_fetch_over_several_leaders_keeps_within_max_bytes_but_for_its_first_batch(fleet, create, name):
    value = bytes(1000)
    for leader in create([1], [2], [3]):
        for _ in range(4):
            leader.write(value)
    batch_bytes = len(build_batch([value]))

    def batches_within(max_bytes):
        start_fetch(wire, [0, 0, 0], max_bytes=max_bytes)
        return sum(map(len, finish_fetch(wire)))

    with through(fleet, A1, name) as wire:
        for max_bytes, most in [(1, 1), (2 * batch_bytes, 2), (7 * batch_bytes - 1, 6), (12 * batch_bytes, 12)]:
            counts = []  # A broker that is slow is left for the next fetch.
            wait_until(lambda c=counts, b=max_bytes, m=most: c.append(batches_within(b)) or c[-1] >= m, "a full fetch")
            assert counts[-1] == most


@pytest.mark.parametrize("is_written_first", [True, False], ids=["already there", "written later"])
def test_a_paused_broker_does_not_hold_up_the_records_of_another(fleet, create, name, is_written_first):
    healthy, _ = create([1], [3])
    with through(fleet, A1, name) as wire, through(fleet, A1, name) as later, paused(fleet, "node-3"):
        if is_written_first:
            healthy.write(b"news")
        start_fetch(wire, [0, 0])
        if not is_written_first:
            later.fetch(0, max_wait=150, min_bytes=1)
            healthy.write(b"news")

        assert finish_fetch(wire) == [[b"news"], []]


@pytest.mark.parametrize("client_id", ["plain", "headrace_az=zone-a", "headrace_az=zone-b"])
def test_the_listed_gateways_list_each_group_and_transaction_once_between_them(fleet, create, name, client_id):
    create([1])
    names = [f"{name}-{n}" for n in range(8)]
    for each in names:
        with GroupWire(fleet.direct, each) as group, TransactionalProducer(fleet.direct, each, VERSION_2) as producer:
            assert (group.commit(name, 0), producer.init()) == ("NONE", "NONE")

    groups, transactions = Counter(), Counter()
    with wire_to(fleet.direct, client_id) as first:
        for address in first.addresses().values():
            with wire_to(address, client_id) as wire:
                groups.update(each.group_id for each in wire.call("list_groups").groups)
                transactions.update(each.transactional_id for each in wire.call("list_transactions").transaction_states)

    assert [(groups[each], transactions[each]) for each in names] == [(1, 1)] * len(names)


def test_admin_calls_describe_the_cluster_as_metadata_does(fleet, create, name):
    create([1, 2], [2, 3])
    with wire_to(fleet.agent(B1).direct, "admin,headrace_az=zone-a") as wire:
        leader = wire.describe(name).partitions[0].leader_id

        cluster = wire.call("describe_cluster", endpoint_type=1)
        (topic,) = wire.call("describe_topic_partitions", topics=[{"name": name}]).topics

        assert {each.broker_id: f"{each.host}:{each.port}" for each in cluster.brokers} == wire.addresses()
    assert cluster.controller_id == leader
    assert [(p.leader_id, p.leader_epoch, p.isr_nodes) for p in topic.partitions] == [(leader, -1, (leader,))] * 2


def test_a_listed_gateway_describes_its_settings_as_a_broker_would(fleet):
    for agent in fleet.agents:
        with wire_to(agent.direct) as wire:
            configs = wire.configs(str(agent.id), BROKER)

        assert (configs["node.id"].value, configs["broker.rack"].value) == (str(agent.id), agent.zone)


@pytest.mark.parametrize("storage", STORAGES)
def test_batches_keep_their_epochs_and_the_epoch_in_a_request_is_ignored(fleet, name, storage):
    Topics(fleet.bootstrap).create(name, 1, 3, STORAGES[storage])
    with through(fleet, B1, name) as wire:
        wire.write(b"a", b"b")

        fetched = wire.fetch(0, leader_epoch=99, max_wait=FOREVER_MS, min_bytes=1)
        epoch = int.from_bytes(fetched.records[12:16], signed=True)
        wanted = [{"partition": 0, "leader_epoch": epoch, "current_leader_epoch": 99}]
        answer = wire.call("offset_for_leader_epoch", replica_id=-1, topics=[{"topic": name, "partitions": wanted}])

        (end,) = answer.topics[0].partitions
        assert (epoch, error_of(end), end.leader_epoch, end.end_offset) == (0, "NONE", 0, 2)
        assert wire.list_offset(LATEST, leader_epoch=99).offset == 2


@pytest.mark.parametrize("storage", STORAGES)
def test_a_batch_that_overtakes_another_through_a_second_gateway_is_stored_behind_it(fleet, name, storage):
    Topics(fleet.bootstrap).create(name, 1, 3, STORAGES[storage])
    with through(fleet, A1, name) as old, through(fleet, B1, name) as new:
        producer = {"producer_id": old.producer_id(), "producer_epoch": 0}
        old.write(b"a", base_sequence=0, **producer)

        new.send_batch(build_batch([b"c"], base_sequence=2, **producer))
        old.fetch(1, max_wait=50, min_bytes=1)
        old.write(b"b", base_sequence=1, **producer)

        outcome = new.receive_outcome()
        assert (error_of(outcome), outcome.base_offset) == ("NONE", 2)


def test_a_refusal_after_a_change_of_leader_names_no_leader_and_the_retry_is_stored(fleet, create, name):
    create([1])
    with through(fleet, A1, name) as wire:
        wire.write(b"before")
        moves = [{"name": name, "partitions": [{"partition_index": 0, "replicas": [2]}]}]
        with wire_to(fleet.bootstrap) as admin:
            admin.call("alter_partition_reassignments", 0, topics=moves)
            wait_until(lambda: admin.describe(name).partitions[0].leader_id == 2, "the move")

        wire.send_batch(build_batch([b"after"]))
        answer = wire.receive()

        (refused,) = answer.responses[0].partition_responses
        assert error_of(refused) == "NOT_LEADER_OR_FOLLOWER"
        assert (refused.current_leader.leader_id, answer.node_endpoints) == (-1, ())
        wait_until(lambda: error_of(wire.produce(build_batch([b"after"]))) == "NONE", "the retry")
        assert wire.values() == [b"before", b"after"]


def test_old_and_new_clients_are_served_while_the_quorum_is_down(fleet, create, name):
    create([1])
    held = leader_for(name, fleet.agent(A1).direct, name)
    with through(fleet, A1, name) as wire, paused(fleet, "node-2", "node-3"):
        wait_until(lambda: not fleet.has_quorum("node-1"), "the quorum to be lost")

        assert leader_for(name, fleet.agent(A1).direct, name) == held
        assert leader_for(f"{name}-new", fleet.agent(A2).direct, name) == A2
        wire.write(b"meanwhile")
        assert wire.values() == [b"meanwhile"]
    wait_until(lambda: fleet.has_quorum("node-1"), "the quorum to be back")


def test_clients_keep_their_gateways_through_a_controller_failover_and_new_ones_still_spread(fleet, create, name):
    """It comes last, since it leaves a node dead."""
    dead, address = fleet.leading_controller(), fleet.agent(A1).direct
    create([dead.broker_id % 3 + 1])
    before = {each: leader_for(each, address, name) for each in (f"old-{n}" for n in range(30))}

    fleet.kill(dead.name)
    wait_until(lambda: f"Fenced node {dead.broker_id}:" in fleet.log_text(), "a new controller")
    with wire_to(address) as wire:
        wire.call("describe_cluster", endpoint_type=1)  # It brings the gateway's image up to date.

    # Those of one gateway ask first, which makes it look crowded to a controller that has heard of no others.
    assert {each: leader_for(each, address, name) for each in sorted(before, key=before.get)} == before
    assert {leader_for(f"new-{n}", address, name) for n in range(70)} == {A1, A2, B1}
