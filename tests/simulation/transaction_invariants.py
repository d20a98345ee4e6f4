"""For each rule of transactions: a script that leans on it, and a patch that takes it away."""

import asyncio
from contextlib import closing
from unittest.mock import patch

from data_plane.transactions import rules
from headrace_core.coordinator.client import ShardClient
from headrace_core.coordinator.kinds import GROUPS, TRANSACTIONS
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.coordinator_pb2 import CoordinateRequest, CoordinateResponse
from headrace_core.generated.data_plane_pb2 import AppendRequest
from headrace_core.generated.transactions_pb2 import EndTransaction
from headrace_core.records.markers import build_marker
from headrace_core.rpc.methods import APPEND
from tests.simulation.groups import ClassicMember, ConsumerMember, Group
from tests.simulation.machines import address_of
from tests.simulation.registry import Registry, require
from tests.simulation.stage import PATIENT
from tests.simulation.transaction_stage import FIRST, GATEWAY, SECOND, perform_transactional
from tests.simulation.transactors import Transactor
from tests.transactions import ABORT, COMMIT, OLD_FLOW, VERSION_2
from txn_coordinator.transactional_id import TransactionalId
from txn_coordinator.transactions import Transactions

INVARIANTS = Registry(perform_transactional)
without = INVARIANTS.without
_ID = "txn_coordinator.transactional_id.TransactionalId"
_RULES = "data_plane.transactions.rules"


def _never(*_):
    return False


@without(f"{_ID}._was", _never, "stuck")
async def initialising_again_repeats_its_answer_for_the_previous_epoch(stage):
    producer = await stage.transactor(OLD_FLOW)
    for _ in range(2):
        producer.epoch = 0  # As if the answer had been lost.
        require(await producer.init() == "NONE", "stuck", "the only producer is fenced")
        assert producer.epoch == 1


def _take_for_new(self, known_as, request, init=TransactionalId.init):
    init(self, None, request)


@without(f"{_ID}.init", _take_for_new, "zombie commit")
async def a_replaced_producer_gets_no_new_epoch(stage):
    zombie = await stage.transactor(OLD_FLOW)
    await stage.replace(zombie)
    if await zombie.init() == "NONE":
        await stage.open(zombie, FIRST)
        await zombie.end(COMMIT)


@without(f"{_ID}._require", lambda self, producer: self.state, "zombie commit")
async def a_replaced_producer_is_fenced_and_its_transaction_aborted(stage):
    zombie = await stage.transactor(VERSION_2)
    await stage.open(zombie, FIRST, with_offset=True)
    successor = await stage.replace(zombie)
    await stage.open(successor, FIRST)
    assert await zombie.end(COMMIT) == "PRODUCER_FENCED"
    await stage.finish(successor, COMMIT)


async def _abort_before_the_first_batch(stage, producer, held, release):
    producer.begin()
    writing = asyncio.create_task(producer.write(FIRST))
    await stage.until(lambda: held)
    await stage.finish(producer, ABORT)
    release()
    await writing
    await stage.open(producer, SECOND)
    await producer.add(FIRST)
    await stage.finish(producer, COMMIT)


@without(f"{_RULES}.needs_check", _never, "aborted read")
async def a_batch_is_appended_only_while_its_partition_is_in_the_transaction(stage):
    producer = await stage.transactor(OLD_FLOW)
    await _abort_before_the_first_batch(stage, producer, *stage.hold_and_note(AppendRequest, [GATEWAY]))


@without(f"{_RULES}.has_ended", _never, "aborted read")
async def a_batch_is_refused_if_the_marker_arrives_during_its_check(stage):
    producer = await stage.transactor(OLD_FLOW)
    await _abort_before_the_first_batch(stage, producer, *stage.hold_and_note(CoordinateResponse, targets=[1]))


@without("group_coordinator.markers.Markers.has_ended", _never, "stuck")
async def an_offset_is_refused_if_the_marker_has_overtaken_it(stage):
    producer = await stage.transactor(OLD_FLOW)
    held, release = stage.hold_and_note(CoordinateRequest, [GATEWAY], [stage.owner(GROUPS)])
    producer.begin()
    committing = asyncio.create_task(producer.commit_offset())
    await stage.until(lambda: held)
    ender = Transactor(stage.cluster, producer.transactional_id, OLD_FLOW)  # The producer's connection is busy.
    await ender.call("end_txn", producer.end_request(ABORT))
    await stage.await_state(producer, "CompleteAbort")
    release()
    await committing
    require(await stage.stable_offset_of(producer) == -1, "stuck", "an offset waits for a marker that has been")


def _end_without_a_bump(self, producer, end, now_ms, end_as_asked=TransactionalId.end):
    end_as_asked(self, producer, EndTransaction(commits=end.commits), now_ms)


@without(f"{_ID}.end", _end_without_a_bump, "aborted read")
async def a_delayed_end_of_version_2_cannot_end_the_next_transaction(stage):
    producer = await stage.transactor(VERSION_2)
    await stage.open(producer, FIRST)
    delayed = producer.end_request(COMMIT)
    await stage.finish(producer, COMMIT)
    await stage.open(producer, SECOND)
    await producer.call("end_txn", delayed)
    await producer.end(ABORT)


async def _repeat_a_marker_in_the_next_transaction(stage, flow):
    producer = await stage.transactor(flow)
    await stage.open(producer, FIRST)
    held, release = stage.hold_appends(1)
    await producer.end(COMMIT)
    await stage.until(lambda: held)
    release()
    owner = stage.cluster.image.shard_owners[TRANSACTIONS.topic(stage.cluster.image).id, 0]
    marker = build_marker(producer.id, producer.epoch, COMMIT, owner.epoch, asyncio.get_running_loop().now_ms())
    await stage.open(producer, FIRST)
    with closing(await stage.cluster.transport.open(address_of(1), APPEND)) as link:
        link.send(AppendRequest(batches=held[0].batches), [marker.data.view])
        await link.receive()
    await stage.finish(producer, ABORT)


@without(f"{_RULES}.is_late", _never, "aborted read")
async def a_marker_of_version_2_closes_a_transaction_only_with_a_higher_epoch(stage):
    await _repeat_a_marker_in_the_next_transaction(stage, VERSION_2)


@without(f"{_RULES}.is_late", _never, "aborted read")
async def a_marker_of_the_old_flow_closes_only_the_transaction_that_it_names(stage):
    await _repeat_a_marker_in_the_next_transaction(stage, OLD_FLOW)


def _refuse_every_repeat(log, marker, tag, check_marker=rules.check_marker):
    check_marker(log, marker, tag)
    if rules.is_late(log.producers.by_id[marker.producer_id], marker, tag):
        raise Refusal(ErrorCode.INVALID_PRODUCER_EPOCH)


@without(f"{_RULES}.check_marker", _refuse_every_repeat, "stuck", PATIENT)
async def a_repeated_marker_with_nothing_open_succeeds_once_it_is_committed(stage):
    producer = await stage.transactor(VERSION_2)
    await stage.open(producer, FIRST)
    stage.hold_replication_from(1)
    await producer.end(COMMIT)
    await stage.until(lambda: stage.leader_replica().log.end_offset == 2)
    await stage.kill_owner()
    await asyncio.sleep(0.2)
    await stage.kill(1)
    await stage.require_stable()


async def _call_again(self, *arguments, call=ShardClient.call, **options):
    try:
        return await call(self, *arguments, **options)
    except Refusal:
        await asyncio.sleep(0.5)
        return await call(self, *arguments, **options)


@without("headrace_core.coordinator.client.ShardClient.call", _call_again, "aborted read")
async def the_gateway_repeats_no_end_of_unknown_outcome(stage):
    producer = await stage.transactor(OLD_FLOW)
    await stage.open(producer, FIRST)
    held, release = stage.hold_and_note(CoordinateResponse, targets=[GATEWAY])
    earlier_connection = Transactor(stage.cluster, producer.transactional_id, OLD_FLOW)
    first_attempt = asyncio.create_task(earlier_connection.call("end_txn", producer.end_request(COMMIT)))
    await stage.until(lambda: held)
    stage.reset_links(GATEWAY, stage.owner())
    release()
    await asyncio.sleep(0.01)
    await stage.finish(producer, COMMIT)
    await stage.open(producer, FIRST)
    await first_attempt
    await producer.end(ABORT)


@without(f"{_RULES}.is_deposed", _never, "aborted read", backup={f"{_RULES}.is_late": _never})
async def a_marker_from_an_older_coordinator_is_refused(stage):
    """The partition would also refuse it for naming an earlier transaction."""
    producer = await stage.transactor(OLD_FLOW)
    await stage.open(producer, FIRST)
    held, release = stage.hold_appends(1)
    await producer.end(COMMIT)
    await stage.until(lambda: held)
    await stage.kill_owner()
    await stage.open(producer, FIRST)
    release()
    await asyncio.sleep(0.1)
    await stage.finish(producer, ABORT)


def _load_and_rest(self, *arguments, load=Transactions.__init__):
    with patch.object(Transactions, "_follow_up"):
        load(self, *arguments)


@without("txn_coordinator.transactions.Transactions.__init__", _load_and_rest, "stuck")
async def the_next_owner_completes_a_prepared_decision(stage):
    producer = await stage.transactor(VERSION_2)
    await stage.open(producer, FIRST)
    stage.hold_appends(1)
    await producer.end(COMMIT)
    await stage.kill_owner()
    await stage.require_stable()


async def _commit_for_a_member_that_is_gone(stage, kind):
    producer = await stage.transactor(VERSION_2)
    group = Group(stage.cluster, producer.group, "orders")
    zombie, successor = kind(group, "zombie"), kind(group, "successor")
    while not zombie.is_current:
        await zombie.step()
    await zombie.call("leave_group", members=[{"member_id": zombie.member_id}])
    while not successor.is_current:
        await successor.step()
    producer.begin()
    for stale in [(zombie.member_id, successor.generation), (successor.member_id, zombie.generation)]:
        require(await producer.commit_offset(*stale) != "NONE", "zombie commit", f"{stale} has committed an offset")
    assert await producer.commit_offset(successor.member_id, successor.generation) == "NONE"
    await stage.finish(producer, COMMIT)


@without("group_coordinator.classic.membership.ClassicMembership.check_transactional_commit", _never, "zombie commit")
async def a_classic_group_fences_a_transactional_commit_by_member_and_generation(stage):
    await _commit_for_a_member_that_is_gone(stage, ClassicMember)


@without("group_coordinator.consumer.membership.ConsumerMembership.check_transactional_commit", _never, "zombie commit")
async def a_consumer_group_fences_a_transactional_commit_by_member_and_epoch(stage):
    await _commit_for_a_member_that_is_gone(stage, ConsumerMember)


@without("group_coordinator.offsets.Offsets.unstable", lambda self: [], "stale offset")
async def a_stable_fetch_is_refused_while_an_offset_is_pending(stage):
    producer = await stage.transactor(VERSION_2)
    await stage.open(producer, FIRST, with_offset=True)
    stage.hold_group_marker()
    await producer.end(COMMIT)
    await stage.stable_offset_of(producer)


@without("data_plane.replica.Replica.stable_offset", property(lambda self: self.high_watermark), "precommitted read")
async def a_committed_read_stops_at_the_last_stable_offset(stage):
    producer = await stage.transactor(VERSION_2)
    await stage.open(producer, FIRST)
    await stage.consumer.poll()
    await stage.finish(producer, COMMIT)
