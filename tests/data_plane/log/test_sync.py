import asyncio
from random import Random
from unittest.mock import patch

import pytest

from headrace_core.errors import ErrorCode, Refusal
from tests.data_plane.log.fixtures import (
    DIRECTORY,
    append,
    config,
    open_log,
    open_store,
    orders,
    sequenced,
    simulated,
    until,
    values,
)
from tests.simulation.disk import SimulatedFile


@pytest.fixture
def syncs():
    with patch.object(SimulatedFile, "sync", autospec=True, side_effect=SimulatedFile.sync) as spy:
        yield spy


async def survivors(disk):
    """The values that none of many power cuts loses."""
    return min([await values(await open_log(disk.after_power_cut(Random(seed)))) for seed in range(30)], key=len)


@simulated
async def test_by_default_an_acknowledgement_waits_for_no_sync(disk):
    log = await open_log(disk)
    append(log, [b"a"])

    assert log.sync_due() is None
    assert await survivors(disk) == []


@pytest.mark.parametrize("settings", [{"flush_messages": 1}, {"flush_ms": 0}])
@simulated
async def test_a_synced_batch_survives_a_power_cut_also_in_a_new_segment(disk, settings):
    log = await open_log(disk, segment_bytes=100, **settings)
    for value in (b"a", b"b"):
        append(log, [value])
        await log.sync_due()

    assert await survivors(disk) == [b"a", b"b"]


@simulated
async def test_flush_messages_counts_records_across_segments(disk):
    log = await open_log(disk, flush_messages=3, segment_bytes=100)
    append(log, [b"a", b"b"])
    assert log.sync_due() is None
    append(log, [b"c"])
    await log.sync_due()

    assert log.sync_due() is None
    assert await survivors(disk) == [b"a", b"b", b"c"]


@simulated
async def test_flush_ms_syncs_after_the_first_unsynced_write(disk, syncs):
    log = await open_log(disk)
    append(log, [b"a"])
    log.config = config(flush_ms=500)
    loop = asyncio.get_running_loop()

    for count, value in enumerate([b"b", b"c"], start=1):
        started = loop.time()
        append(log, [value])
        assert log.sync_due() is None
        await until(lambda count=count: syncs.call_count == count)
        assert 0.5 <= loop.time() - started < 0.6
    assert await survivors(disk) == [b"a", b"b", b"c"]


@simulated
async def test_waiters_share_a_sync_and_one_may_leave(disk, syncs):
    log = await open_log(disk, flush_messages=1)
    waiters = []
    for _ in range(10):
        append(log, [b"x"])
        waiters.append(log.sync_due())
    waiters.pop().cancel()
    await asyncio.gather(*waiters)

    assert syncs.call_count == 1


@simulated
async def test_a_batch_appended_during_a_sync_waits_for_the_next(disk, syncs):
    log = await open_log(disk, flush_messages=1)
    append(log, [b"a"])
    first = log.sync_due()
    await asyncio.sleep(0)
    append(log, [b"b"])
    second = log.sync_due()

    await first
    assert not second.done()
    await second
    assert syncs.call_count == 2


@simulated
async def test_a_retry_after_a_kill_is_synced_before_it_is_acknowledged(disk):
    append(await open_log(disk, flush_messages=1), [b"a"], **sequenced(0))

    log = await open_log(disk, flush_messages=1)
    assert append(log, [b"a"], **sequenced(0)).base_offset == 0
    await log.sync_due()

    assert await survivors(disk) == [b"a"]


@simulated
async def test_after_a_failed_sync_nothing_is_acknowledged_or_checkpointed(disk):
    store = await open_store(disk)
    log = orders(store, flush_messages=1)
    disk.failing_syncs = True
    append(log, [b"a"], **sequenced(0))
    first = log.sync_due()
    await asyncio.sleep(0)
    append(log, [b"b"])
    second = log.sync_due()
    await asyncio.wait([first])
    disk.failing_syncs = False

    for waiter in (first, second, log.sync_due()):
        with pytest.raises(Refusal) as unknown_outcome:
            await waiter
        assert unknown_outcome.value.code == ErrorCode.REQUEST_TIMED_OUT
    with pytest.raises(Refusal) as retry:
        append(log, [b"a"], **sequenced(0))
    assert retry.value.code == ErrorCode.KAFKA_STORAGE_ERROR
    await store.close()
    assert not disk.exists(DIRECTORY / "checkpoint")


@simulated
async def test_a_sync_that_could_not_open_its_file_may_be_repeated(disk):
    log = await open_log(disk, flush_messages=1)
    append(log, [b"a"])
    with patch.object(disk, "open", side_effect=OSError("too many open files")), pytest.raises(Refusal):
        await log.sync_due()

    await log.sync_due()
    assert await survivors(disk) == [b"a"]
