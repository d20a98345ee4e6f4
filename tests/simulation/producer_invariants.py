"""For each rule of storing a write once: a script that leans on it, and a patch that takes it away."""

import asyncio

from data_plane.leader.leadership import Leadership
from headrace_core.broker.remote_appends import RemoteAppends
from headrace_core.generated.data_plane_pb2 import AppendResponse
from tests.simulation.registry import Registry, require
from tests.simulation.stage import PATIENT, perform

INVARIANTS = Registry(perform)
without = INVARIANTS.without


@without("data_plane.producers.Producers.check", lambda self, batch: None, "duplicate")
async def a_retry_after_a_failover_is_stored_once(stage):
    await stage.begin()
    stage.hold(AppendResponse, sources=[1])
    writing = asyncio.create_task(stage.write())
    await stage.until(lambda: stage.cluster.replica(1).high_watermark == 2)
    await stage.kill(1)
    await writing


@without("data_plane.producers.REMEMBERED_BATCHES", 4, "stuck")
async def a_new_leader_knows_the_last_five_batches(stage):
    await stage.begin()
    pending = [stage.producer.new_batch(1) for _ in range(5)]
    await stage.producer.attempt(pending)
    await stage.hand_to(2)
    await stage.producer.back_off()
    errors = await stage.producer.attempt(pending)
    require(errors == ["NONE"] * 5, "stuck", f"a producer's retries got {errors}")


def _answer_duplicates_at_once(self, append, append_new=Leadership.append):
    if (earlier := self.replica.log.state.producers.check(append.batch)) is None:
        append_new(self, append)
    else:
        append.succeed(earlier.base_offset, -1, 0)


@without("data_plane.leader.leadership.Leadership.append", _answer_duplicates_at_once, "lost write", PATIENT)
async def a_duplicate_is_answered_only_once_it_is_committed(stage):
    await stage.begin()
    stage.hold_batches(2, 3)
    pending = [stage.producer.new_batch(1)]
    for _ in range(2):
        await stage.producer.attempt(pending)
    await stage.kill(1)


def _forget_producers_too(self, start_offset, trim=Leadership.trim):
    self.replica.log.state.producers.by_id.clear()
    trim(self, start_offset)


@without("data_plane.leader.leadership.Leadership.trim", _forget_producers_too, "false offset")
async def producer_state_outlives_its_records(stage):
    table = await stage.begin_table()
    await table.trim(2)
    pairs, table.written = table.written, []
    await table.put(*pairs)  # As a retry.


def _send_again(self, reason, fail_all=RemoteAppends.fail_all):
    unanswered, self._sent = self._sent, {}
    fail_all(self, reason)
    for append in unanswered.values():
        self.append(append)


@without("headrace_core.broker.remote_appends.RemoteAppends.fail_all", _send_again, "duplicate")
async def the_gateway_repeats_no_append_of_unknown_outcome(stage):
    await stage.begin()
    held, release = stage.hold_and_note(AppendResponse)
    sending = asyncio.create_task(stage.once.send(1))
    await stage.until(lambda: held)
    stage.reset_links(1, 201)
    release()
    await sending
