"""Scripted runs with transactions. The judgement at the end of each finds what is torn, lost, aborted or stuck."""

import asyncio
from contextlib import closing
from functools import partial

import pytest

from headrace_core.coordinator.kinds import GROUPS, TRANSACTIONS
from headrace_core.errors import ErrorCode
from headrace_core.generated.controller_pb2 import TailResponse
from headrace_core.generated.coordinator_pb2 import CoordinateRequest
from headrace_core.generated.data_plane_pb2 import AppendRequest, AppendResponse, BatchToAppend, TransactionTag
from headrace_core.generated.transactions_pb2 import (
    EndTransaction,
    InitProducer,
    Participants,
    TransactionCall,
    TransactionReply,
)
from headrace_core.rpc.methods import APPEND
from tests.batches import build_batch
from tests.simulation import stage as stages
from tests.simulation.clients import CommittedConsumer
from tests.simulation.machines import address_of
from tests.simulation.stage import PATIENT
from tests.simulation.transaction_stage import FIRST, GATEWAY, SECOND, perform_transactional
from tests.simulation.transactors import Transactor
from tests.transactions import ABORT, COMMIT, OLD_FLOW, VERSION_2
from txn_coordinator import transactional_id

scripted = partial(stages.scripted, perform_transactional)
both_flows = pytest.mark.parametrize("flow", [OLD_FLOW, VERSION_2], ids=["old flow", "version 2"])
LOSSY = {"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}
FORGETFUL = {
    "transactional.id.expiration.ms": 1000,
    "transaction.remove.expired.transaction.cleanup.interval.ms": 200,
    "producer.id.expiration.ms": 1000,
}


async def visible(stage):
    """The offsets that a new `read_committed` consumer gets from `FIRST`."""
    consumer = CommittedConsumer(stage.cluster, f"consumer-{len(stage.cluster.consumers)}", *FIRST)
    await stage.cluster.expect(consumer.read_up_to(stage.leader_replica().stable_offset), "a read")
    return [offset for offset, _ in consumer.records]


@both_flows
@pytest.mark.parametrize(
    ("step", "progress"),
    [  # Whether it is answered, and which of both partitions and the group have their marker.
        ("decision unwritten", (False, False, False, False)),
        ("decision unanswered", (False, False, False, False)),
        ("no marker", (True, False, False, False)),
        ("some markers", (True, True, False, True)),
        ("no marker for the group", (True, True, True, False)),
        ("completion unwritten", (True, True, True, True)),
    ],
)
@scripted()
async def test_a_commit_survives_the_death_of_its_coordinator_at_each_step(stage, flow, step, progress):
    producer = await stage.transactor(flow)
    await stage.open(producer, FIRST, SECOND, with_offset=True)
    {
        "decision unwritten": lambda: stage.hold_appends(3),
        "decision unanswered": lambda: stage.hold(AppendResponse, [3], [stage.owner()]),
        "no marker": lambda: (stage.hold_appends(1, 2), stage.hold_group_marker()),
        "some markers": lambda: stage.hold_appends(2),
        "no marker for the group": stage.hold_group_marker,
        "completion unwritten": lambda: None,  # It is stored only after a while.
    }[step]()
    ending = asyncio.create_task(producer.end(COMMIT))
    await asyncio.sleep(0.1)
    has_offset = await stage.stable_offset_of(producer) == 0
    assert (ending.done(), stage.is_stable(FIRST), stage.is_stable(SECOND), has_offset) == progress

    await stage.kill_owner()

    assert await ending == "NONE"
    await stage.await_state(producer, "CompleteCommit")
    assert (await visible(stage), await stage.stable_offset_of(producer)) == ([0], 0)
    await stage.open(producer, FIRST, SECOND, with_offset=True)
    await stage.cluster.heal()  # What the dead one had sent arrives now.
    await asyncio.sleep(0.05)
    await stage.finish(producer, ABORT)


@both_flows
@scripted()
async def test_the_next_transaction_waits_on_the_server_for_the_markers(stage, flow):
    producer = await stage.transactor(flow)
    await stage.open(producer, FIRST, SECOND)
    _, release = stage.hold_appends(2)
    assert await producer.end(COMMIT) == "NONE"
    producer.passing_errors.clear()

    opening = asyncio.create_task(stage.open(producer, FIRST))
    await asyncio.sleep(0.5)
    assert not opening.done()
    release()

    await asyncio.wait_for(opening, 0.05)
    assert producer.passing_errors == []
    await stage.finish(producer, COMMIT)


@pytest.mark.parametrize(("flow", "is_held"), [(OLD_FLOW, False), (VERSION_2, True)])
@scripted()
async def test_only_an_end_of_version_2_waits_in_the_gateway_for_an_owner(stage, flow, is_held):
    producer = await stage.transactor(flow)
    await stage.open(producer, FIRST)
    await stage.kill(401)
    await stage.kill(402)
    await asyncio.sleep(0.05)

    producer.transaction.begin_commit()
    ending = asyncio.create_task(producer.call("end_txn", producer.end_request(COMMIT)))
    await asyncio.sleep(0.05)
    assert ending.done() != is_held
    await stage.start(401)
    await asyncio.sleep(0.5)

    expected = ("NONE", "CompleteCommit") if is_held else ("COORDINATOR_NOT_AVAILABLE", "Ongoing")
    assert ((await ending)[0], await stage.state(producer)) == expected
    await stage.finish(producer, COMMIT)


@scripted()
async def test_a_commit_at_the_last_epoch_gives_a_new_producer_id_and_so_does_its_repeat(stage):
    producer = await stage.transactor(VERSION_2)
    call = TransactionCall(tenant="default", transactional_id="copier", producer_id=-1, init=InitProducer(timeout_ms=1))
    await stage.ask(TRANSACTIONS, stage.owner(), *[call] * 32_765)
    producer = await stage.replace(producer)
    old_id = producer.id
    assert producer.epoch == 32_766
    await stage.open(producer, FIRST, with_offset=True)
    request = producer.end_request(COMMIT)

    await stage.finish(producer, COMMIT)
    await stage.kill_owner()
    error, repeated = await producer.call("end_txn", request)

    assert (producer.id != old_id, producer.epoch) == (True, 0)
    assert (error, repeated.producer_id, repeated.producer_epoch) == ("NONE", producer.id, 0)
    await stage.open(producer, FIRST, with_offset=True)
    await stage.finish(producer, COMMIT)


@pytest.mark.parametrize("cause", ["nothing open", "one open", "timeout"])
@scripted()
async def test_initialising_at_the_last_epoch_gives_a_new_producer_id(stage, monkeypatch, cause):
    monkeypatch.setattr(transactional_id, "LAST_EPOCH", 0)
    producer = await stage.transactor(OLD_FLOW, timeout_ms=500)
    old_id = producer.id
    if cause != "nothing open":
        await stage.open(producer, FIRST, with_offset=True)
    if cause == "timeout":
        await stage.await_state(producer, "CompleteAbort")
        assert await producer.end(COMMIT) == "PRODUCER_FENCED"

    assert await producer.init() == "NONE"

    assert (producer.id != old_id, producer.epoch) == (True, 0)
    await stage.open(producer, FIRST, with_offset=True)
    await stage.finish(producer, COMMIT)


@scripted(settings=FORGETFUL)
async def test_an_idle_id_and_its_producer_state_expire_but_not_with_an_open_transaction(stage):
    idle, busy = await stage.transactor(VERSION_2, "idle"), await stage.transactor(VERSION_2, "busy")
    await stage.open(busy, FIRST)
    await stage.open(idle, FIRST)
    await stage.finish(idle, COMMIT)
    known = stage.leader_replica().log.state.producers.by_id

    await stage.until(lambda: idle.id not in known)
    await stage.await_state(idle, None)

    assert (list(known), await stage.state(busy)) == ([busy.id], "Ongoing")
    idle.begin()
    assert await idle.write(FIRST) == "INVALID_PRODUCER_ID_MAPPING"
    assert await busy.write(FIRST) == "NONE"
    await stage.finish(busy, COMMIT)


@pytest.mark.parametrize(
    ("flow", "outcome", "is_forgotten"),
    [(OLD_FLOW, COMMIT, False), (VERSION_2, COMMIT, False), (VERSION_2, ABORT, False), (OLD_FLOW, ABORT, True)],
)
def test_a_leader_settles_a_transaction_whose_marker_was_lost(flow, outcome, is_forgotten):
    async def script(stage):
        stage.cluster.oracle.is_on = False
        await stage.set_up([(1, 2), (3, 1)], LOSSY)
        producer = await stage.transactor(flow)
        await stage.open(producer, FIRST, SECOND)
        await stage.kill(2)
        await stage.finish(producer, outcome)
        if is_forgotten:
            await stage.await_state(producer, None)
        await stage.kill(1)
        await stage.start(2)
        await stage.until(lambda: stage.partition.leader == 2)
        assert not stage.is_stable()

        await stage.until(stage.is_stable)

        assert await visible(stage) == ([0] if outcome is COMMIT else [])

    perform_transactional(script, {"transaction.overdue.ms": 500} | (FORGETFUL if is_forgotten else {}))


@pytest.mark.parametrize("event", ["change of leader", "kill of everything", "stop of everything"])
@scripted()
async def test_the_last_stable_offset_and_the_aborted_list_survive(stage, event):
    one, other = await stage.transactor(OLD_FLOW, "one"), await stage.transactor(VERSION_2, "other")
    await stage.open(one, FIRST)
    await stage.open(other, FIRST)
    await stage.finish(one, ABORT)
    await stage.finish(other, COMMIT)
    await stage.open(one, FIRST, with_offset=True)

    if event == "change of leader":
        await stage.hand_to(2)
    else:
        for machine in reversed(stage.cluster.machines.values()):
            await machine.stop() if event == "stop of everything" else machine.kill()
        await stage.cluster.heal()
        await stage.until(lambda: stage.leader_replica().high_watermark >= 5)

    assert (stage.leader_replica().stable_offset, await visible(stage)) == (4, [1])
    await stage.finish(one, COMMIT)
    assert await visible(stage) == [1, 4]


@scripted(settings=PATIENT)
async def test_a_truncation_that_cuts_a_marker_off_opens_its_transaction_again(stage):
    producer = await stage.transactor(VERSION_2)
    await stage.open(producer, FIRST)
    release_batches, (_, release_marker) = stage.hold_replication_from(1), stage.hold_appends(2)
    assert await producer.end(ABORT) == "NONE"
    await stage.until(lambda: stage.cluster.replica(1).log.end_offset == 2)
    assert stage.cluster.replica(1).stable_offset == 0

    await stage.hand_to(2)
    release_batches()
    await stage.write()
    await stage.until(lambda: stage.cluster.replica(1).high_watermark == 2)

    replica = stage.cluster.replica(1)
    assert (replica.stable_offset, replica.log.state.transactions.aborted.overlapping(0, 2)) == (0, [])
    release_marker()
    await stage.await_state(producer, "CompleteAbort")
    await stage.hand_to(1)
    assert await visible(stage) == [1]


@both_flows
@scripted()
async def test_a_topic_that_is_deleted_meanwhile_does_not_block_the_commit(stage, flow):
    producer = await stage.transactor(flow)
    await stage.cluster.create("scratch", [(2, 3, 1)])
    await stage.open(producer, FIRST)
    assert await producer.produce(("scratch", 0), [b"gone"]) == ("NONE", 0)

    await stage.cluster.delete("scratch")
    await stage.finish(producer, COMMIT)

    assert await visible(stage) == [0]


@pytest.mark.parametrize(("outcome", "offset"), [(COMMIT, 0), (ABORT, -1)])
@scripted()
async def test_a_pending_offset_survives_a_crash_of_the_group_coordinator(stage, outcome, offset):
    producer = await stage.transactor(VERSION_2)
    await stage.open(producer, with_offset=True)

    await stage.kill_owner(GROUPS)

    assert await stage.stable_offset_of(producer) == "UNSTABLE_OFFSET_COMMIT"
    await stage.finish(producer, outcome)
    assert await stage.stable_offset_of(producer) == offset


@scripted()
async def test_an_old_end_that_is_delayed_inside_the_cluster_cannot_end_the_next_transaction(stage):
    producer = await stage.transactor(OLD_FLOW)
    await stage.open(producer, FIRST)
    release = stage.hold(CoordinateRequest, [GATEWAY], only=partial(has_call, "end"))
    delayed = asyncio.create_task(producer.call("end_txn", producer.end_request(ABORT)))
    await asyncio.sleep(0.1)
    for request in {"end": EndTransaction()}, {"add": Participants(group_ids=["next"])}:  # By another gateway.
        await stage.ask(TRANSACTIONS, stage.owner(), TransactionCall(tenant="default", **producer.identity, **request))

    release()

    assert ((await delayed)[0], await stage.state(producer)) == ("COORDINATOR_NOT_AVAILABLE", "Ongoing")
    await stage.finish(producer, ABORT)


def has_call(kind, sent):
    return any(TransactionCall.FromString(call.body).HasField(kind) for call in sent.calls)


@both_flows
@scripted()
async def test_a_start_that_is_delayed_inside_the_cluster_does_not_fence_the_producer_that_repeated_it(stage, flow):
    await stage.set_up()
    producer = Transactor(stage.cluster, "copier", flow)
    release = stage.hold(CoordinateRequest, [GATEWAY], only=partial(has_call, "init"))
    delayed = asyncio.create_task(producer.call("init_producer_id", producer.init_request()))
    await asyncio.sleep(0.1)
    by_another_gateway = TransactionCall(tenant="default", **producer.identity, init=InitProducer(timeout_ms=60_000))
    started = TransactionReply.FromString((await stage.ask(TRANSACTIONS, stage.owner(), by_another_gateway)).body)
    producer.id, producer.epoch = started.producer_id, started.producer_epoch

    release()

    assert (await delayed)[0] == "COORDINATOR_NOT_AVAILABLE"
    await stage.open(producer, FIRST)
    await stage.finish(producer, COMMIT)


@scripted()
async def test_a_start_is_dropped_if_its_client_has_left(stage):
    producer = await stage.transactor(VERSION_2)
    abandoned = Transactor(stage.cluster, "copier", VERSION_2, instance=1)
    stage.cluster[GATEWAY].pause()
    await abandoned.exchange(stage.cluster.any_gateway(), "init_producer_id", [abandoned.init_request()], timeout_s=0.5)

    stage.cluster[GATEWAY].resume()
    await asyncio.sleep(0.5)

    await stage.open(producer, FIRST)
    await stage.finish(producer, COMMIT)


@scripted()
async def test_an_old_end_is_dropped_if_its_client_has_left(stage):
    producer = await stage.transactor(OLD_FLOW)
    await stage.open(producer, FIRST)
    stage.cluster[GATEWAY].pause()
    requests = [producer.end_request(ABORT), producer.end_request(ABORT)]  # The second keeps the connection served.
    await producer.exchange(stage.cluster.any_gateway(), "end_txn", requests, timeout_s=0.5)

    stage.cluster[GATEWAY].resume()
    await asyncio.sleep(0.5)

    assert await stage.state(producer) == "Ongoing"
    await stage.finish(producer, COMMIT)


@scripted(settings=PATIENT)
async def test_a_deposed_leader_that_has_missed_a_marker_sends_the_producer_on_to_its_successor(stage):
    producer = await stage.transactor(VERSION_2)
    await stage.open(producer, FIRST)
    stale = {"topic_id": stage.leader_replica().key[0], "leader_epoch": stage.partition.leader_epoch}
    release = stage.hold(TailResponse, targets=[1])
    await stage.hand_to(2)
    await stage.pause(1)  # So that it leaves the ISR.
    await stage.finish(producer, COMMIT)
    stage.cluster[1].resume()

    header = {"producer_id": producer.id, "producer_epoch": producer.epoch, "base_sequence": 0}
    batch = build_batch([b"next"], timestamp_ms=asyncio.get_running_loop().now_ms(), transactional=True, **header)
    tag = TransactionTag(transactional_id="copier", is_version_2=True)
    with closing(await stage.cluster.transport.open(address_of(1), APPEND)) as link:
        link.send(AppendRequest(batches=[BatchToAppend(size=len(batch), acks=-1, transaction=tag, **stale)]), [batch])
        response, _ = await link.receive()

    assert await stage.state(producer) == "Ongoing"  # It has asked the coordinator, so it still took itself to lead.
    assert response.results[0].error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    release()
    await stage.open(producer, FIRST)
    await stage.finish(producer, COMMIT)
