from random import Random

import pytest

from data_plane.log import TimestampedOffset, WouldBlock
from headrace_core.errors import ErrorCode, Refusal
from tests.batches import CODECS, build_batch, read_records
from tests.data_plane.log.fixtures import (
    FIRST_SEGMENT,
    NO_LIMIT,
    append,
    base_offsets,
    content,
    fetch,
    flip_bit,
    open_log,
    open_store,
    orders,
    simulated,
)


def expected_read(batches, segment_starts, offset, limit_offset, max_bytes, at_least_one):
    result = b""
    for base_offset, end_offset, data in batches:
        if end_offset <= offset:
            continue
        too_large = len(result + data) > max_bytes and (result or not at_least_one)
        if end_offset > limit_offset or too_large or (result and base_offset in segment_starts):
            break
        result += data
    return result


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("index_interval_bytes", [0, 700, 10_000, 1 << 20])
@simulated
async def test_warm_and_cold_reads_return_exactly_the_whole_batches_that_fit(disk, index_interval_bytes, restart):
    random = Random(index_interval_bytes)
    settings = {"segment_bytes": 30_000, "index_interval_bytes": index_interval_bytes}
    store = await open_store(disk)
    log = orders(store, **settings)
    batches = []
    for number in range(150):
        if restart and number == 120:
            await store.close()
            log = await open_log(disk, **settings)
        records = [bytes(random.choice([1, 1, 50, 1500])) for _ in range(random.randint(1, 3))]
        base_offset = append(log, records).base_offset
        batches.append((base_offset, log.end_offset, build_batch(records, base_offset=base_offset, leader_epoch=0)))

    for _ in range(150):
        offset = random.randint(0, log.end_offset)
        limit_offset = random.choice([NO_LIMIT, log.end_offset, offset + random.randint(-1, 30)])
        max_bytes = random.choice([0, random.randint(0, 300), random.randint(0, 9000), 1 << 30])
        arguments = offset, limit_offset, max_bytes, random.random() < 0.5
        expected = expected_read(batches, base_offsets(disk), *arguments)
        assert content(await log.reader.read_cold(*arguments)) == expected
        assert content(log.reader.read(*arguments)) == expected


@simulated
async def test_a_backlog_read_looks_at_a_few_pages_of_headers(disk):
    log = await open_log(disk)
    for _ in range(3000):
        append(log, [bytes(100)])

    found = log.reader.read(500, NO_LIMIT, 200_000, True)

    assert disk.bytes_read < 13_000
    assert read_records(found.read())[0].offset == 500


@simulated
async def test_a_backlog_outside_the_page_cache_is_left_to_a_thread(disk):
    log = await open_log(disk)
    for number in range(1500):
        append(log, [b"%d" % number])
    disk.cached = False

    with pytest.raises(WouldBlock):
        log.reader.read(3, NO_LIMIT, 1, True)
    assert read_records(await log.reader.read_cold(3, NO_LIMIT, 1, True))[0].value == b"3"
    assert read_records(log.reader.read(1499, NO_LIMIT, 1, True).read())[0].value == b"1499"


@simulated
async def test_a_recent_batch_far_behind_the_end_is_not_taken_to_be_cached(disk):
    log = await open_log(disk)
    for _ in range(20):
        append(log, [bytes(1 << 20)])
    disk.cached = False

    with pytest.raises(WouldBlock):
        log.reader.read(0, NO_LIMIT, 1, True)


@pytest.mark.parametrize("byte", [7, 8, 11, 16, 30, 66], ids=["offset", "huge", "length", "magic", "header", "value"])
@simulated
async def test_a_damaged_batch_is_reported_once_and_never_served(disk, byte, caplog):
    log = await open_log(disk)
    for value in (b"aa", b"bb", b"cc"):
        append(log, [value])
    flip_bit(disk, FIRST_SEGMENT, len(build_batch([b"aa"])) + byte)

    assert [record.value for record in read_records(await log.reader.read_cold(0, 3, 1000, True))] == [b"aa"]
    assert [record.value for record in read_records(await fetch(log, 0))] == [b"aa"]
    with pytest.raises(Refusal) as refusal:
        await fetch(log, 1)
    assert refusal.value.code == ErrorCode.CORRUPT_MESSAGE
    assert [record.value for record in read_records(await fetch(log, 2))] == [b"cc"]
    assert len(caplog.records) == 1
    assert str(FIRST_SEGMENT) in caplog.text


@simulated
async def test_a_segment_that_cannot_be_opened_is_a_storage_error(disk):
    store = await open_store(disk)
    append(orders(store), [b"a"])
    await store.close()
    log = await open_log(disk)
    disk.remove(FIRST_SEGMENT)

    with pytest.raises(Refusal) as refusal:
        await fetch(log, 0)
    assert refusal.value.code == ErrorCode.KAFKA_STORAGE_ERROR


@simulated
async def test_bytes_after_is_exact_at_the_tail_and_close_before_it(disk):
    size = len(build_batch([b"x"]))
    log = await open_log(disk, segment_bytes=2000 * size)
    for _ in range(2100):
        append(log, [b"x"])

    assert log.bytes_after(1990, 2050) == 60 * size
    assert log.bytes_after(2099, NO_LIMIT) == size
    assert log.bytes_after(2100, NO_LIMIT) == log.bytes_after(7, 7) == 0
    assert log.bytes_after(10, 2100) == pytest.approx(2090 * size, rel=0.01)


@pytest.mark.parametrize("seed", range(4))
@simulated
async def test_a_search_by_time_is_exact_to_the_record(disk, seed):
    random = Random(seed)
    store = await open_store(disk)
    log = orders(store, segment_bytes=3000, index_interval_bytes=200)
    records = []
    limits = [0]
    for number in range(80):
        timestamps = [max(-1, number * 5 + random.randint(-60, 60)) for _ in range(random.randint(1, 4))]
        epoch = number // 30
        append(log, [b"x"] * len(timestamps), epoch, timestamps=timestamps, codec=random.choice(list(CODECS)))
        records += [
            TimestampedOffset(timestamp, offset, epoch) for offset, timestamp in enumerate(timestamps, limits[-1])
        ]
        limits.append(log.end_offset)
    if seed % 2:
        await store.close()
        log = await open_log(disk)

    for limit in limits:
        dated = [record for record in records[:limit] if record.timestamp_ms >= 0]
        assert await log.reader.find_max_timestamp(limit) == max(
            dated, key=lambda record: record.timestamp_ms, default=None
        )
        for wanted in (0, random.randint(0, 480), random.randint(0, 480)):
            expected = next((record for record in dated if record.timestamp_ms >= wanted), None)
            assert await log.reader.find_timestamp(wanted, limit) == expected


@simulated
async def test_a_search_by_time_goes_by_log_append_time(disk):
    log = await open_log(disk, message_timestamp_type="LogAppendTime")
    appended = append(log, [b"a", b"b"], timestamps=[1, 2])

    assert await log.reader.find_timestamp(2, 2) == TimestampedOffset(appended.append_time_ms, 0, 0)
    assert await log.reader.find_timestamp(appended.append_time_ms + 1, 2) is None
