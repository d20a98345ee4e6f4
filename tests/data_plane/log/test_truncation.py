from random import Random

import pytest

from data_plane.log import Damage
from headrace_core.buffers import Slice
from headrace_core.errors import CannotStart
from tests.batches import build_batch, read_records
from tests.data_plane.log.fixtures import (
    DIRECTORY,
    NO_LIMIT,
    TOPIC_ID,
    append,
    flip_bit,
    open_log,
    orders,
    sequenced,
    simulated,
    values,
)
from tests.data_plane.log.test_crashes import before_each_change
from tests.data_plane.log.test_recovery import VALUES, fill_three_segments

KEY = TOPIC_ID, 0


@pytest.mark.parametrize("checkpointed", [False, True])
@pytest.mark.parametrize("offset", [0, 1, 20, 30, 59])
@simulated
async def test_records_epochs_and_producers_are_as_if_the_end_had_never_been(disk, offset, checkpointed):
    store = await fill_three_segments(disk)
    if checkpointed:
        await orders(store).checkpoint()

    await store.truncate(KEY, offset)

    log = orders(store)
    assert (await values(log), log.last_epoch) == (VALUES[:offset], (offset - 1) // 25)
    assert append(log, [b"new"], 5, **sequenced(offset)).base_offset == offset
    assert await values(await open_log(disk)) == [*VALUES[:offset], b"new"]


@pytest.mark.parametrize("committed", [0, 60])
@simulated
async def test_a_crash_at_any_point_leaves_at_least_what_was_to_stay(disk, committed):
    store, random, crashes = await fill_three_segments(disk), Random(0), []
    await orders(store).checkpoint()
    orders(store).note_committed(committed)

    with before_each_change(lambda: crashes.extend([disk.after_kill(), disk.after_power_cut(random)])):
        await store.truncate(KEY, 30)

    for crashed in crashes:
        found = await values(await open_log(crashed))
        assert found == VALUES[: max(30, len(found))]
    assert await values(await open_log(disk.after_power_cut(random))) == VALUES[:30]


@simulated
async def test_a_range_on_its_way_to_a_consumer_does_not_change(disk):
    store = await fill_three_segments(disk)
    in_flight = orders(store).reader.read(45, NO_LIMIT, 1 << 20, True)

    await store.truncate(KEY, 50)
    append(orders(store), [b"x" * 5000], 5)

    assert [record.value for record in read_records(in_flight.read())] == VALUES[45:]


@simulated
async def test_records_that_were_to_stay_and_are_damaged_stop_the_broker(disk):
    store = await fill_three_segments(disk)
    flip_bit(disk, DIRECTORY / f"{20:020d}.log", 100)

    with pytest.raises(CannotStart, match="has lost records from offset 20"):
        await store.truncate(KEY, 50)


@simulated
async def test_a_checkpoint_waits_for_its_records_to_commit(disk):
    log = orders(await fill_three_segments(disk))
    log.note_committed(59)

    await log.checkpoint()

    assert (log.is_durable, disk.exists(DIRECTORY / "checkpoint")) == (True, False)


@pytest.mark.parametrize(
    "second",
    [
        build_batch([b"b"], base_offset=2, leader_epoch=3),
        build_batch([b"b"], base_offset=1, leader_epoch=4),
        build_batch([b"b"], base_offset=1, leader_epoch=3)[:-1] + b"!",
        build_batch([b"b"], base_offset=1, leader_epoch=3)[:-1],
    ],
    ids=["offset", "epoch", "crc", "length"],
)
@simulated
async def test_copies_are_stored_up_to_the_first_bad_one(disk, second):
    log = await open_log(disk)

    with pytest.raises(Damage):
        log.append_copies(Slice.copy_of(build_batch([b"a"], leader_epoch=3) + second), 3)

    assert await values(log) == [b"a"]
