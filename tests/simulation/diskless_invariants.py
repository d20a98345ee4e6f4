"""For each rule of diskless topics: a script that leans on it, and a patch that takes it away."""

import asyncio

from headrace_core.generated.coordinator_pb2 import CoordinateRequest
from tests.conftest import DISKLESS
from tests.simulation.diskless import WideProducer, judge_store, sequencer
from tests.simulation.registry import Registry, require
from tests.simulation.stage import perform
from tests.simulation.transaction_stage import FIRST, GATEWAY, TransactionStage
from tests.transactions import OLD_FLOW
from tests.wire import error_of


class DisklessStage(TransactionStage):
    async def set_up(self):
        await super().set_up([(), ()], DISKLESS)
        await self.until(lambda: sequencer(self.cluster))


def perform_diskless(script, settings=None):
    async def story(stage):
        await stage.set_up()
        await script(stage)
        await judge_store(stage.cluster)

    settings = {"diskless.cache.bytes": 0} | (settings or {})
    perform(story, settings=settings, txn_coordinators=1, coordinators=1, stage_kind=DisklessStage)


INVARIANTS = Registry(perform_diskless)
without = INVARIANTS.without


@without("data_plane.sequencer.commits.spread_refusal", lambda verdicts: verdicts, "torn request")
async def a_request_with_one_refused_batch_stores_none(stage):
    producer = WideProducer(stage.cluster, "wide", "orders", 2)
    await producer.send(spoiled=1)
    await producer.send()


@without("data_plane.sequencer.commits.is_too_late", lambda catalog, commit: False, "lost object")
async def an_object_that_was_swept_as_an_orphan_is_never_committed(stage):
    store = stage.cluster.store
    release = stage.hold(CoordinateRequest, sources=[GATEWAY])
    sending = asyncio.create_task(stage.once.send(1))
    await stage.until(lambda: store.objects)
    await stage.until(lambda: not store.objects)

    release()

    await sending
    await stage.write()


@without(
    "gateway.diskless.writer.Writer._refuse_overtakers", lambda self: None, "reversal", {"diskless.flush.bytes": 1024}
)
async def a_batch_behind_a_failed_upload_does_not_overtake_the_retry(stage):
    requests = [stage.once.new_batch(100)[1], stage.once.new_batch(1)[1]]  # The first fills an object by itself.
    stage.cluster.store.failures_to_come = 1

    responses = await stage.once.ask_broker(await stage.once.find_leader(), "produce", requests)

    errors = [error_of(each.responses[0].partition_responses[0]) for each in responses]
    require(errors == ["KAFKA_STORAGE_ERROR"] * 2, "reversal", f"the answers were {errors}")


@without("data_plane.transactions.rules.has_ended", lambda producer, number: False, "stuck")
async def a_transaction_that_ends_during_the_upload_stays_ended(stage):
    producer = await stage.transactor(OLD_FLOW)
    producer.begin()
    await producer.add(FIRST)
    release = stage.hold(CoordinateRequest, sources=[GATEWAY], targets=[1, 2, 3])
    writing = asyncio.create_task(producer.write(FIRST))
    await stage.until(lambda: stage.cluster.store.objects)
    await stage.finish(producer, commits=False)
    await stage.await_state(producer, "CompleteAbort")
    writing.cancel()

    release()

    await stage.write()
    partition = sequencer(stage.cluster).catalog.find(stage.cluster.topic("orders").id, 0)
    require(partition.stable_offset == partition.end_offset, "stuck", "the late batch has opened a transaction")
