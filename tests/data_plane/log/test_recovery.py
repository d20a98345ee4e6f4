import struct
from random import Random

import pytest
from crc32c import crc32c

from headrace_core.disk import read_file, replace_file
from headrace_core.errors import CannotStart, ErrorCode, Refusal
from tests.batches import build_batch, read_records
from tests.data_plane.log.fixtures import (
    DIRECTORY,
    FIRST_SEGMENT,
    append,
    base_offsets,
    fetch,
    flip_bit,
    open_log,
    open_store,
    orders,
    sequenced,
    simulated,
    values,
)

CHECKPOINT = DIRECTORY / "checkpoint"
VALUES = [b"%04d" % number * 250 for number in range(60)]
SEGMENT_BYTES = 20 * len(build_batch(VALUES[:1]))


async def fill_three_segments(disk):
    store = await open_store(disk)
    log = orders(store, segment_bytes=SEGMENT_BYTES)
    for number, value in enumerate(VALUES):
        append(log, [value], leader_epoch=number // 25, timestamp_ms=number, **sequenced(number))
    return store


@simulated
async def test_after_a_clean_stop_only_the_checkpoint_is_read(disk):
    await (await fill_three_segments(disk)).close()

    log = await open_log(disk)

    assert disk.bytes_read == disk.open(CHECKPOINT).size()
    assert await values(log) == VALUES


@simulated
async def test_after_a_kill_only_what_follows_the_checkpoint_is_read(disk):
    await (await fill_three_segments(disk)).close()
    append(await open_log(disk), [b"late"])
    disk.bytes_read = 0

    log = await open_log(disk)

    assert disk.bytes_read == disk.open(CHECKPOINT).size() + len(build_batch([b"late"]))
    assert await values(log) == [*VALUES, b"late"]


@pytest.mark.parametrize("stop", ["clean", "kill", "damaged checkpoint", "empty checkpoint", "old checkpoint"])
@simulated
async def test_producers_and_epochs_survive(disk, stop):
    store = await fill_three_segments(disk)
    if stop != "kill":
        await store.close()
    if stop == "damaged checkpoint":
        flip_bit(disk, CHECKPOINT, 8)
    if stop == "empty checkpoint":
        disk.open(CHECKPOINT).truncate(0)
    if stop == "old checkpoint":
        replace_file(disk, CHECKPOINT, b"HRCP" + struct.pack(">I", crc32c(b"\0\1")) + b"\0\1")

    log = await open_log(disk)

    assert [log.end_of_epoch(epoch) for epoch in range(3)] == [(0, 25), (1, 50), (2, 60)]
    assert append(log, [VALUES[55]], 2, **sequenced(55)).base_offset == 55
    with pytest.raises(Refusal):
        append(log, [b"gap"], 2, **sequenced(61))
    assert append(log, [b"next"], 2, **sequenced(60)).base_offset == 60


@simulated
async def test_a_batch_torn_at_any_byte_is_cut_off(disk):
    append(await open_log(disk), [b"kept"])
    size = disk.open(FIRST_SEGMENT).size()
    batch = build_batch([b"torn", b"apart!"], base_offset=1, leader_epoch=0)

    for kept in range(len(batch) - 1):
        for tail in (batch[:kept], batch[:kept].ljust(len(batch), b"\0")):
            disk.open(FIRST_SEGMENT).write(size, [tail])
            assert await values(await open_log(disk)) == [b"kept"]
            assert disk.open(FIRST_SEGMENT).size() == size


@pytest.mark.parametrize("base_offset", [0, 2])
@simulated
async def test_an_intact_batch_at_the_wrong_offset_is_cut_off(disk, base_offset):
    append(await open_log(disk), [b"kept"])
    file = disk.open(FIRST_SEGMENT)
    file.write(file.size(), [build_batch([b"a", b"b"], base_offset=base_offset)])

    assert await values(await open_log(disk)) == [b"kept"]


@simulated
async def test_segments_after_a_torn_one_are_removed(disk):
    await fill_three_segments(disk)
    disk.open(FIRST_SEGMENT).truncate(SEGMENT_BYTES - 1)

    log = await open_log(disk)

    assert await values(log) == VALUES[:19]
    assert base_offsets(disk) == [0]
    assert append(log, [b"again"], **sequenced(19)).base_offset == 19


@simulated
async def test_what_recovery_cut_off_does_not_come_back_after_a_power_cut(disk):
    await (await fill_three_segments(disk)).close()
    disk.remove(CHECKPOINT)
    flip_bit(disk, FIRST_SEGMENT, -1)
    await open_log(disk)

    for seed in range(20):
        survivor = disk.after_power_cut(Random(seed))
        assert base_offsets(survivor) == [0]
        assert survivor.open(FIRST_SEGMENT).size() == SEGMENT_BYTES // 20 * 19


@pytest.mark.parametrize("suffix", [".index", ".timeindex"])
@pytest.mark.parametrize("harm", ["removed", "shortened", "flipped"])
@simulated
async def test_a_harmed_index_is_rebuilt(disk, suffix, harm):
    await (await fill_three_segments(disk)).close()
    path = FIRST_SEGMENT.with_suffix(suffix)
    original = read_file(disk, path)
    if harm == "removed":
        disk.remove(path)
    elif harm == "shortened":
        disk.open(path).truncate(5)
    else:
        flip_bit(disk, path, -1)

    store = await open_store(disk)
    log = orders(store)

    for offset in range(20):
        assert read_records(await fetch(log, offset))[0].offset == offset
        assert (await log.reader.find_timestamp(offset, 60)).offset == offset
    await store.close()
    assert read_file(disk, path) == original


@simulated
async def test_an_index_that_is_rebuilt_after_more_appends_keeps_their_entries(disk):
    await (await fill_three_segments(disk)).close()
    path = DIRECTORY / f"{40:020d}.index"
    flip_bit(disk, path, 3)
    store = await open_store(disk)
    log = orders(store)
    for value in VALUES[:20]:
        append(log, [value], leader_epoch=2, timestamp_ms=60)

    assert await values(log) == VALUES + VALUES[:20]
    await store.close()
    assert [offset for offset, _ in struct.iter_unpack(">ii", read_file(disk, path))] == list(range(4, 40, 4))


@simulated
async def test_a_checkpoint_of_a_newer_format_stops_the_start(disk):
    await (await fill_three_segments(disk)).close()
    body = struct.pack(">H", 4) + b"anything"
    replace_file(disk, CHECKPOINT, b"HRCP" + struct.pack(">I", crc32c(body)) + body)

    with pytest.raises(CannotStart, match="checkpoint is in format 4"):
        await open_store(disk)


@simulated
async def test_a_checkpoint_that_promises_too_much_is_reported_and_never_used_again(disk, caplog):
    await (await fill_three_segments(disk)).close()
    disk.open(DIRECTORY / f"{40:020d}.log").truncate(SEGMENT_BYTES - 1)

    log = await open_log(disk)
    assert "promises offsets up to 60" in caplog.text
    append(log, [bytes(2000)], leader_epoch=2)

    assert await values(await open_log(disk)) == [*VALUES[:59], bytes(2000)]


@simulated
async def test_a_hole_in_synced_records_stops_the_start_and_removes_nothing(disk):
    await (await fill_three_segments(disk)).close()
    disk.remove(DIRECTORY / f"{20:020d}.log")
    names = disk.names(DIRECTORY)

    with pytest.raises(CannotStart, match="lost the synced records from offset 20"):
        await open_store(disk)
    assert disk.names(DIRECTORY) == names


@simulated
async def test_a_log_whose_first_segment_was_removed_starts_at_the_second(disk):
    await (await fill_three_segments(disk)).close()
    disk.remove(FIRST_SEGMENT)

    log = await open_log(disk)

    assert (log.start_offset, await values(log)) == (20, VALUES[20:])
    with pytest.raises(Refusal) as refusal:
        await fetch(log, 19)
    assert refusal.value.code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert append(log, [b"was in the first segment"], 2, **sequenced(9, producer_id=99)).base_offset == 60
