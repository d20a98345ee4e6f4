import asyncio
from random import Random

import pytest

from data_plane.log.origin import origin_of
from data_plane.retention import retained_from
from headrace_core.buffers import Slice
from headrace_core.errors import ErrorCode, Refusal
from tests.batches import build_batch
from tests.data_plane.log.fixtures import (
    DIRECTORY,
    TOPIC_ID,
    append,
    base_offsets,
    config,
    fetch,
    open_log,
    open_store,
    orders,
    running,
    sequenced,
    simulated,
    surviving_records,
    until,
)
from tests.data_plane.log.test_crashes import before_each_change
from tests.data_plane.log.test_recovery import SEGMENT_BYTES, VALUES, fill_three_segments
from tests.simulation.disk import SimulatedDisk

KEY = TOPIC_ID, 0


async def values(log):
    return [record.value for record in await surviving_records(log)]


async def trim(log, offset):
    log.pruner.trim(offset)
    await log.pruner.save()


@pytest.mark.parametrize("checkpointed", [False, True])
@pytest.mark.parametrize("start", [1, 20, 45, 60])
@simulated
async def test_a_crash_at_any_point_leaves_the_old_start_or_the_new(disk, start, checkpointed, caplog):
    log, random, crashes = orders(await fill_three_segments(disk)), Random(0), []
    await (log.checkpoint() if checkpointed else log.sync())

    with before_each_change(lambda: crashes.extend([disk.after_kill(), disk.after_power_cut(random)])):
        await trim(log, start)

    starts = []
    for crashed in [*crashes, disk.after_power_cut(random)]:
        log = await open_log(crashed)
        starts.append(log.start_offset)
        assert (await values(log), log.last_epoch) == (VALUES[log.start_offset :], 2)
        assert append(log, [VALUES[59]], 2, **sequenced(59)).base_offset == 59
        assert append(log, [b"next"], 2, **sequenced(60)).base_offset == 60
    assert (set(starts), starts[-1], caplog.text) == ({0, start}, start, "")


@simulated
async def test_a_start_that_outlives_unsynced_records_is_where_the_log_goes_on(disk):
    await trim(orders(await fill_three_segments(disk)), 59)

    for seed in range(20):
        log = await open_log(disk.after_power_cut(Random(seed)))
        assert (log.start_offset, log.last_epoch) == (59, 2)
        assert await values(log) in ([], VALUES[59:])


@simulated
async def test_a_deleted_segment_stays_for_the_delay(disk):
    async with running(await fill_three_segments(disk)) as store:
        orders(store, file_delete_delay_ms=10_000).pruner.trim(20)
        await asyncio.sleep(9)
        assert (base_offsets(disk), disk.exists(DIRECTORY / f"{0:020d}.deleted")) == ([20, 40], True)
        await asyncio.sleep(2)
        assert not any(name.startswith(f"{0:020d}") for name in disk.names(DIRECTORY))


@simulated
async def test_a_full_disk_gets_room_before_the_start_is_saved(disk):
    async with running(await fill_three_segments(disk)) as store:
        log, disk.full = orders(store), True
        log.pruner.trim(60)
        await until(lambda: base_offsets(disk) == [60])
        assert log.pruner.saved_start_offset == 0

        disk.full = False
        await until(lambda: log.pruner.saved_start_offset == 60)
        assert log.is_durable


@simulated
async def test_offsets_go_on_even_if_an_emptied_log_loses_its_origin(disk):
    await trim(orders(await fill_three_segments(disk)), 60)

    disk.remove(DIRECTORY / "origin")

    assert append(await open_log(disk), [b"next"], 2).base_offset == 60


@simulated
async def test_a_read_that_a_deletion_overtakes_is_out_of_range_and_no_damage(disk):
    log = orders(await fill_three_segments(disk))
    loop = asyncio.get_running_loop()
    loop._thread_delay = iter([1, *[0.001] * 10]).__next__
    reading = asyncio.create_task(log.reader.read_cold(0, 60, 1 << 20, True))
    await asyncio.sleep(0.1)

    await trim(log, 20)

    with pytest.raises(Refusal) as refusal:
        await reading
    assert (refusal.value.code, log.damaged_from) == (ErrorCode.OFFSET_OUT_OF_RANGE, None)


@simulated
async def test_a_search_by_time_sees_no_deleted_record(disk):
    log = await open_log(disk)
    append(log, [b"a", b"b", b"c"], timestamps=[900, 300, 200])
    append(log, [b"d"], timestamp_ms=250)

    log.pruner.trim(1)

    assert (await log.reader.find_timestamp(0, 4)).offset == 1
    assert (await log.reader.find_max_timestamp(4)).offset == 1
    assert await log.reader.find_timestamp(301, 4) is None


@simulated
async def test_a_follower_begins_anew_inside_a_batch_and_knows_the_producers_before_it(disk):
    leader = await open_log(SimulatedDisk())
    append(leader, [b"gone"], 1, **sequenced(0))
    append(leader, [b"gone too", b"kept"], 3)
    leader.pruner.trim(2)
    store = await fill_three_segments(disk)

    await store.begin_anew(KEY, origin_of(leader.state, 2, 0))
    orders(store).append_copies(Slice.copy_of(await fetch(leader, 2)), 3)

    for log in (orders(store), await open_log(disk)):
        assert (log.start_offset, await values(log), log.last_epoch) == (2, [b"kept"], 3)
        assert append(log, [b"gone"], 3, **sequenced(0)).base_offset == 0


@simulated
async def test_a_follower_stores_only_its_part_of_a_filler(disk):
    log = await open_log(disk)
    append(log, [b"a", b"b"])
    filler = build_batch([b""], record_count=0, last_offset_delta=4, leader_epoch=0)

    log.append_copies(Slice.copy_of(filler + build_batch([b"f"], base_offset=5, leader_epoch=0)), 0)

    assert [each.offset for each in await surviving_records(await open_log(disk))] == [0, 1, 5]


@simulated
async def test_a_truncation_below_the_start_leaves_a_new_log(disk):
    store = await fill_three_segments(disk)
    await trim(orders(store), 30)

    await store.truncate(KEY, 29)

    assert [(log.start_offset, log.end_offset) for log in (orders(store), await open_log(disk))] == [(0, 0)] * 2


@pytest.mark.parametrize(
    ("settings", "high_watermark", "start"),
    [
        ({"retention_ms": 81}, 60, 0),
        ({"retention_ms": 80}, 60, 20),
        ({"retention_ms": 0}, 60, 60),
        ({"retention_ms": 0}, 59, 40),
        ({"retention_ms": -1}, 60, 0),
        ({"retention_ms": 0, "cleanup_policy": "compact"}, 60, 0),
        ({"retention_bytes": 2 * SEGMENT_BYTES + 1}, 60, 0),
        ({"retention_bytes": 2 * SEGMENT_BYTES}, 60, 20),
        ({"retention_bytes": 0}, 60, 60),
    ],
)
@simulated
async def test_retention_takes_whole_committed_segments(disk, settings, high_watermark, start):
    log = orders(await fill_three_segments(disk))

    assert retained_from(log.state.segments, config(**settings), high_watermark, now_ms=100) == start


@simulated
async def test_records_without_timestamps_age_from_when_they_were_stored(disk):
    store, stored_ms = await open_store(disk), asyncio.get_running_loop().now_ms()
    append(orders(store), [b"a"], timestamp_ms=-1)
    await store.close()
    await asyncio.sleep(100)
    segments = (await open_log(disk)).state.segments

    assert [retained_from(segments, config(retention_ms=10), 1, stored_ms + age) for age in (10, 11)] == [0, 1]
