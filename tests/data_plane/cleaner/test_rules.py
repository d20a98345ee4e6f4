import asyncio
import logging
import re

import pytest

from headrace_core.disk import read_file, replace_file
from tests.batches import Record, read_records, split_batches
from tests.data_plane.cleaner.workbench import now_ms, open_workbench
from tests.data_plane.log.fixtures import (
    DIRECTORY,
    FIRST_SEGMENT,
    ROOT,
    base_offsets,
    fetch,
    flip_bit,
    open_log,
    sequenced,
    simulated,
    surviving_records,
    until,
)


@simulated
async def test_neither_the_last_segment_nor_an_uncommitted_one_displaces_a_record(disk):
    workbench = await open_workbench(disk)
    table = workbench.table()
    table.put("a=1", "a=2", roll=True)
    await table.log.checkpoint()
    table.put("a=3", roll=True)
    table.put("a=4")
    await table.log.checkpoint()
    table.replica.high_watermark = 2

    await workbench.clean()
    assert await table.pairs() == ["a=2", "a=3", "a=4"]

    table.replica.high_watermark = 4
    await workbench.clean()
    assert await table.pairs() == ["a=3", "a=4"]


@simulated
async def test_a_tombstone_stays_until_the_horizon_of_its_first_cleaning_even_across_a_restart(disk):
    workbench = await open_workbench(disk)
    table = workbench.table(delete_retention_ms=100_000)
    table.put("a=1", "b=1", timestamp_ms=5)
    table.put("a", roll=True, timestamp_ms=7)
    await workbench.clean()
    await asyncio.sleep(90)

    workbench = await open_workbench(disk)
    table = workbench.table(delete_retention_ms=0)
    await workbench.clean()
    assert [(each.key, each.timestamp) for each in await surviving_records(table.log)] == [(b"b", 5), (b"a", 7)]

    await workbench.clean(rounds=10)
    assert await table.pairs() == ["b=1"]
    assert workbench.cleaner.counts.passes == 1


@simulated
async def test_a_tombstone_stays_until_every_replica_has_cleaned_past_it(disk):
    workbench = await open_workbench(disk)
    table = workbench.table(delete_retention_ms=0)
    table.put("a")
    table.put("b", roll=True)
    table.replica.settled_offset = 1

    await workbench.clean(rounds=5)

    assert await table.pairs() == ["b"]


@simulated
async def test_markers_and_records_without_a_key_stay_and_displace_nothing(disk):
    workbench = await open_workbench(disk)
    table = workbench.table()
    table.write([Record(b"user", b"\0\0\0\1"), Record(b"no key"), Record(None)])
    for sequence, key in enumerate([b"a", b"b"]):
        table.write([Record(b"governed", key)], transactional=True, **sequenced(sequence))
        table.write(
            [Record(bytes(6), b"\0\0\0\1")], roll=key == b"b", control=True, transactional=True, **sequenced(-1)
        )
    before = read_file(disk, FIRST_SEGMENT)

    await workbench.clean()

    assert (table.log.clean_offset, read_file(disk, FIRST_SEGMENT)) == (7, before)


@simulated
async def test_a_log_waits_for_its_dirty_ratio_or_for_its_maximum_lag(disk):
    workbench = await open_workbench(disk)
    table = workbench.table(min_cleanable_dirty_ratio=0.5, max_compaction_lag_ms=60_000)
    table.put("a=1", *(f"{key}=1" for key in range(20)), roll=True)
    await workbench.clean()
    table.put("a=2", roll=True)
    table.put("a=3")

    await workbench.clean(rounds=50)
    assert (await table.pairs())[0] == "a=1"

    await asyncio.sleep(15)
    await workbench.clean()
    assert [pair for pair in await table.pairs() if pair.startswith("a")] == ["a=3"]
    assert workbench.cleaner.counts.max_compaction_delay_ms == pytest.approx(5000, abs=200)


@simulated
async def test_a_record_is_not_cleaned_within_the_minimum_lag(disk):
    workbench = await open_workbench(disk)
    table = workbench.table(min_compaction_lag_ms=10_000)
    table.put("a=1", "a=2", roll=True)

    await workbench.clean(rounds=9)
    assert await table.pairs() == ["a=1", "a=2"]
    await workbench.clean()
    assert await table.pairs() == ["a=2"]


@simulated
async def test_the_dirtiest_log_goes_first(disk, caplog):
    workbench = await open_workbench(disk)
    tables = [workbench.table(partition) for partition in range(3)]
    for table in tables:
        table.put(*(f"{key}=1" for key in range(10)), roll=True)
    await workbench.clean()
    for table, count in zip(tables, [5, 30, 1], strict=True):
        table.put(*["a=1"] * count, roll=True)
        await table.log.checkpoint()

    with caplog.at_level(logging.INFO):
        await workbench.clean()

    assert re.findall(r"Cleaned orders-(\d)", caplog.text) == ["1", "0", "2"]


@simulated
async def test_the_throttle_paces_reads_and_writes(disk):
    workbench = await open_workbench(disk, log_cleaner_io_max_bytes_per_second=10_000)
    table = workbench.table()
    for key in range(100):
        table.put(f"{key % 50}={'x' * 1000}", roll=key == 99)
    size = table.log.size_bytes
    await table.log.checkpoint()

    async with workbench.cleaning():
        await until(lambda: table.log.clean_offset == 100)

    # It reads all twice, and writes half.
    assert workbench.cleaner.counts.max_clean_time_ms == pytest.approx(2.5 * size / 10, rel=0.02)


@pytest.mark.parametrize("is_cached", [True, False])
@simulated
async def test_a_read_in_a_gap_starts_at_the_next_record_and_one_at_the_end_gets_past_it(disk, is_cached):
    workbench = await open_workbench(disk)
    table = workbench.table(delete_retention_ms=0, segment_bytes=200)
    for pair in ["a=1", "a=2", "a=3", "b=1", "a=4", "a"]:
        table.put(pair)
    table.log.roll()
    await workbench.clean(rounds=2)
    disk.cached = is_cached

    assert [each.offset for each in read_records(await fetch(table.log, 0, max_bytes=1))] == [3]
    assert (len(split_batches(await fetch(table.log, 4))), await table.pairs()) == (1, ["b=1"])


@simulated
async def test_small_segments_are_merged_and_a_restart_reads_none(disk):
    workbench = await open_workbench(disk)
    table = workbench.table(file_delete_delay_ms=0)
    for key in "abcd":
        table.put(f"{key}=1", roll=True)
    await workbench.clean()
    disk.bytes_read = 0

    log = await open_log(disk)

    assert disk.names(DIRECTORY) == [
        *(f"{0:020d}.{kind}" for kind in ("index", "log", "timeindex")),
        *(f"{4:020d}.log", "checkpoint", "origin"),
    ]
    assert (log.clean_offset, disk.bytes_read) == (
        4,
        sum(disk.open(DIRECTORY / n).size() for n in ("checkpoint", "origin")),
    )


@simulated
async def test_a_swapped_out_segment_that_lingers_does_not_take_its_successor_along(disk):
    workbench = await open_workbench(disk)
    table, lingering = workbench.table(), DIRECTORY / f"{1:020d}.log"
    for key in "abc":
        table.put(f"{key}=1", roll=True)
    content = read_file(disk, lingering)
    await workbench.clean()
    table.log.pruner.trim(1)
    await table.log.pruner.save()

    replace_file(disk, lingering, content)

    assert (await (await open_workbench(disk)).table().pairs(), base_offsets(disk)) == (["b=1", "c=1"], [0, 3])


@simulated
async def test_cleaning_goes_on_though_the_end_of_the_log_always_commits_late(disk):
    workbench = await open_workbench(disk)
    table = workbench.table()
    table.put("a=1", "a=2", roll=True)

    async with workbench.cleaning():
        for _ in range(100):
            table.put("b=1", commit=False)
            asyncio.get_running_loop().call_later(0.5, table.replica.commit, table.log.end_offset)
            await asyncio.sleep(0.05)

    assert table.log.clean_offset == 2


@pytest.mark.parametrize("delay_s", [2, 6], ids=["while it maps", "while it writes"])
@simulated
async def test_a_pass_goes_on_when_retention_takes_its_oldest_segments(disk, delay_s):
    workbench = await open_workbench(disk, log_cleaner_io_max_bytes_per_second=100)
    table = workbench.table(cleanup_policy="compact,delete", retention_ms=-1)
    for number in range(6):
        table.put(f"a={number}", roll=True)
    await table.log.checkpoint()

    async with workbench.cleaning():
        await asyncio.sleep(delay_s)
        table.log.pruner.trim(3)
        await until(lambda: table.log.clean_offset == 6)

    assert (await table.pairs(), base_offsets(disk), workbench.cleaner.uncleanable) == (["a=5"], [3, 6], {})
    assert workbench.cleaner.counts.max_clean_time_ms > delay_s * 1000


@simulated
async def test_a_damaged_log_is_counted_and_left_as_it_is_while_others_are_cleaned(disk, caplog):
    workbench = await open_workbench(disk)
    damaged, sound = workbench.table(0), workbench.table(1)
    for table in (damaged, sound):
        table.put("a=1", "a=2", roll=True)
    flip_bit(disk, FIRST_SEGMENT, -2)
    before = read_file(disk, FIRST_SEGMENT)

    await workbench.clean(rounds=20)

    assert (list(workbench.cleaner.uncleanable), damaged.log.damaged_from) == ([damaged.replica.key], 0)
    assert (read_file(disk, FIRST_SEGMENT), await sound.pairs()) == (before, ["a=2"])
    assert caplog.text.count("does not match its CRC") == 1


@simulated
async def test_cleaning_on_a_full_disk_leaves_no_draft_and_resumes(disk):
    workbench = await open_workbench(disk)
    table = workbench.table()
    table.put("a=1", "a=2", roll=True, timestamp_ms=now_ms())
    await table.log.checkpoint()
    disk.full = True

    await workbench.clean(rounds=2)
    assert (len(workbench.cleaner.uncleanable), disk.names(ROOT)) == (1, ["default"])

    disk.full = False
    await workbench.clean(rounds=6)
    assert (workbench.cleaner.uncleanable, await table.pairs()) == ({}, ["a=2"])
