"""Seeded runs that take a picture of the disk before its operations, and recover from each picture."""

import asyncio
import copy
from contextlib import ExitStack, contextmanager
from random import Random
from unittest.mock import patch

import pytest

from tests.data_plane.log.fixtures import (
    ROOT,
    TOPIC_ID,
    append,
    open_log,
    open_store,
    orders,
    running,
    sequenced,
    simulated,
    until,
    values,
)
from tests.simulation import loop
from tests.simulation.disk import SimulatedDisk, SimulatedFile

CHANGES = {
    SimulatedFile: ("write", "truncate", "sync"),
    SimulatedDisk: ("open", "make_directory", "rename", "remove", "sync_directory"),
}


@contextmanager
def before_each_change(callback):
    def preceded(method):
        def call(*arguments, **options):
            callback()
            return method(*arguments, **options)

        return call

    with ExitStack() as stack:
        for owner, names in CHANGES.items():
            for name in names:
                stack.enter_context(patch.object(owner, name, preceded(getattr(owner, name))))
        yield


def value_at(offset, life):
    """A life writes other bytes than the one before, so that a tail that comes back from the dead is noticed."""
    return b"%d:%d" % (life, offset) + bytes(offset * 37 % 90)


async def live(disk, random, life):
    """Recovers and writes. Returns what it wrote, and crashes, each a disk and how many values it must hold."""
    crashes = []
    written = []
    durable = 0

    def crash():
        if random.random() < 0.1:
            crashes.append((disk.after_power_cut(random), durable))
        if random.random() < 0.03:
            crashes.append((disk.after_kill(), len(written)))

    with before_each_change(crash):
        async with running(await open_store(disk)) as store:
            log = orders(store, segment_bytes=900, index_interval_bytes=150, flush_messages=random.choice([1, 4, 50]))
            written += await values(log)
            for _ in range(25):
                batch = [value_at(log.end_offset + index, life) for index in range(random.randint(1, 2))]
                append(log, batch, life, timestamp_ms=log.end_offset, **sequenced(log.end_offset))
                written += batch
                if (sync := log.sync_due()) is not None:
                    await sync
                    durable = len(written)
                await asyncio.sleep(random.choice([0, 0, 0.001, 0.004, 25]))
        await store.close()
    crashes.append((disk.after_power_cut(random), len(written)))
    return written, crashes


async def check(disk, written, required):
    log = await open_log(disk)
    recovered = await values(log)
    assert len(recovered) >= required
    assert recovered == written[: len(recovered)]
    assert [log.epoch_at(offset) for offset in range(len(recovered))] == [int(value[:1]) for value in recovered]
    if recovered:
        newest = await log.reader.find_max_timestamp(log.end_offset)
        assert newest.offset == newest.timestamp_ms >= log.end_offset - 2
        retry = append(log, recovered[newest.offset :], 9, **sequenced(newest.offset))
        assert (retry.base_offset, log.end_offset) == (newest.offset, len(recovered))
    assert append(log, [b"next"], 9, **sequenced(len(recovered))).base_offset == len(recovered)


@pytest.mark.parametrize("seed", range(12))
def test_every_crash_leaves_a_prefix_with_all_that_was_acknowledged(seed):
    random = Random(seed)

    async def three_lives():
        disk = SimulatedDisk()
        for life in range(3):
            written, crashes = await live(disk, random, life)
            disk = copy.deepcopy(random.choice(crashes)[0])
            for crashed, required in crashes:
                await check(crashed, written, required)

    loop.run(three_lives(), thread_delay=lambda: random.random() / 500)


@simulated
async def test_a_crash_during_deletion_leaves_the_topic_whole_or_gone(disk):
    random = Random(0)
    store = await open_store(disk)
    for partition in range(2):
        append(orders(store, partition), [b"a"])
    await store.close()
    crashes = []

    def crash():
        crashes.extend([disk.after_kill(), *(disk.after_power_cut(random) for _ in range(4))])

    def remove_piecemeal(directory):
        for name in disk.names(directory):
            SimulatedDisk.remove(disk, directory / name)
            disk.sync_directory(directory)
        SimulatedDisk.remove(disk, directory)

    async with running(await open_store(disk)) as store:
        with before_each_change(crash), patch.object(disk, "remove", remove_piecemeal):
            store.delete_topic(TOPIC_ID)
            await until(lambda: disk.names(ROOT / "default") == [])

    outcomes = set()
    for crashed in crashes:
        store = await open_store(crashed)
        outcomes.add(len(store.topic_ids))
        if store.topic_ids:
            assert [await values(orders(store, partition)) for partition in range(2)] == [[b"a"], [b"a"]]
        else:
            assert crashed.names(ROOT / "default") == []
    assert outcomes == {0, 1}
