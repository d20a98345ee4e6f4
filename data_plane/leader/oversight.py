"""The one timer of all of a broker's leaderships, and the calls that ask the controller to change their ISRs."""

import asyncio
from contextlib import suppress
from itertools import islice

from data_plane.leader.leadership import Leadership, Shared
from headrace_core.controller_client import ControllerClient
from headrace_core.errors import CannotStart, Refusal, Unavailable
from headrace_core.generated.controller_pb2 import AlterIsrRequest, IsrChange
from headrace_core.rpc.methods import ALTER_ISR
from headrace_core.tasks import wait_at_most

_TICK_MS = 100
_CALL_TIMEOUT_MS = 5000
_MAX_CHANGES_PER_CALL = 2000
_REPEAT_AFTER_S = 1.0


async def keep_time(shared: Shared, max_lag_ms: int) -> None:
    """Runs until it is cancelled. Time in which this process stood still is held against no follower."""
    while True:
        shared.next_tick_ms += _TICK_MS
        await asyncio.sleep(_TICK_MS / 1000)
        for leadership in list(shared.restless):
            leadership.tick(_TICK_MS, max_lag_ms)


async def propose_changes(shared: Shared, controller: ControllerClient, broker_id: int, broker_epoch: int) -> None:
    """Runs until it is cancelled. It repeats a change until the metadata shows an outcome."""
    while True:
        unsent = iter(list(shared.proposing))
        while leaderships := list(islice(unsent, _MAX_CHANGES_PER_CALL)):
            changes = [_change_of(each) for each in leaderships if each in shared.proposing]
            request = AlterIsrRequest(broker_id=broker_id, broker_epoch=broker_epoch, changes=changes)
            try:
                with suppress(Unavailable):
                    await controller.call(ALTER_ISR, request, _CALL_TIMEOUT_MS)
            except Refusal as refusal:
                raise CannotStart(refusal.message) from None
        await wait_at_most(shared.has_proposals, _REPEAT_AFTER_S if shared.proposing else None)


def _change_of(leadership: Leadership) -> IsrChange:
    isr = leadership.isr
    topic_id, partition = leadership.replica.key
    return IsrChange(
        topic_id=topic_id,
        partition=partition,
        partition_epoch=isr.partition.partition_epoch,
        joining=isr.joining,
        leaving=isr.leaving,
    )
