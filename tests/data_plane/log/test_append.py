import asyncio
import struct
from itertools import pairwise
from unittest.mock import Mock

import pytest

from headrace_core.disk import read_file
from headrace_core.errors import ErrorCode, Refusal
from tests.batches import TIMESTAMP_MS, build_batch, read_records
from tests.data_plane.log.fixtures import (
    FIRST_SEGMENT,
    ROOT,
    append,
    base_offsets,
    fetch,
    open_log,
    open_store,
    orders,
    sequenced,
    simulated,
    values,
)


@simulated
async def test_a_batch_is_stored_as_sent_but_for_its_offset_and_epoch(disk):
    log = await open_log(disk)
    append(log, [b"a", b"b"], leader_epoch=3)
    appended = append(log, [b"c"], leader_epoch=4, codec="lz4")

    assert (appended.base_offset, appended.end_offset, appended.append_time_ms) == (2, 3, -1)
    assert (log.start_offset, log.end_offset) == (0, 3)
    expected = build_batch([b"a", b"b"], leader_epoch=3) + build_batch(
        [b"c"], base_offset=2, leader_epoch=4, codec="lz4"
    )
    assert read_file(disk, FIRST_SEGMENT) == expected


@simulated
async def test_a_log_without_records_leaves_nothing_on_disk(disk):
    store = await open_store(disk)
    log = orders(store)
    log.begin_epoch(2)

    assert log.reader.read(0, 0, 100, True) is None
    assert log.bytes_after(0, 10) == 0
    assert await log.reader.find_max_timestamp(10) is None
    await store.close()
    assert disk.names(ROOT) == []


@simulated
async def test_an_append_is_one_write_and_a_tail_read_is_no_call_at_all(disk):
    spy = Mock(wraps=disk)
    file = Mock()
    spy.open.return_value = file
    log = await open_log(spy, index_interval_bytes=0)
    append(log, [b"first"])
    spy.reset_mock()

    for offset in range(1, 2000):
        append(log, [b"next"])
        assert log.reader.read(offset, offset + 1, 1000, True) is not None

    assert [name for name, _, _ in file.mock_calls] == ["write"] * 1999
    assert spy.method_calls == []


@simulated
async def test_log_append_time_replaces_timestamps_and_a_duplicate_gets_the_first_time(disk):
    log = await open_log(disk, message_timestamp_type="LogAppendTime")
    now_ms = asyncio.get_running_loop().now_ms()
    first = append(log, [b"a", b"b"], timestamps=[5, 6], **sequenced(0))
    await asyncio.sleep(1)
    again = append(log, [b"a", b"b"], timestamps=[5, 6], **sequenced(0))

    assert first.append_time_ms == again.append_time_ms == now_ms
    assert [record.timestamp for record in read_records(await fetch(log, 0))] == [now_ms, now_ms]


@simulated
async def test_a_refused_sequence_stores_nothing(disk):
    log = await open_log(disk)
    append(log, [b"a"], **sequenced(0))
    with pytest.raises(Refusal) as refusal:
        append(log, [b"c"], **sequenced(2))

    assert refusal.value.code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert await values(log) == [b"a"]


@simulated
async def test_a_batch_larger_than_a_segment_is_refused(disk):
    log = await open_log(disk, segment_bytes=500)
    with pytest.raises(Refusal) as refusal:
        append(log, [bytes(500)])

    assert refusal.value.code == ErrorCode.RECORD_LIST_TOO_LARGE
    assert log.end_offset == 0


@simulated
async def test_a_segment_rolls_before_it_outgrows_its_size(disk):
    log = await open_log(disk, segment_bytes=3 * len(build_batch([b"x"])))
    for _ in range(7):
        append(log, [b"x"])

    assert base_offsets(disk) == [0, 3, 6]
    assert await values(log) == [b"x"] * 7


@simulated
async def test_a_segment_rolls_once_its_records_span_too_long(disk):
    log = await open_log(disk, segment_ms=1000)
    for delay_ms in (0, 1000, 1001, 5, 2002):
        append(log, [b"x"], timestamp_ms=TIMESTAMP_MS + delay_ms)

    assert base_offsets(disk) == [0, 2, 4]


@simulated
async def test_a_segment_of_records_without_timestamps_rolls_by_the_clock(disk):
    log = await open_log(disk, segment_ms=1000)
    for _ in range(3):
        append(log, [b"x"], timestamp_ms=-1)
        await asyncio.sleep(0.6)

    assert base_offsets(disk) == [0, 2]


@simulated
async def test_jitter_rolls_segments_early_by_varying_amounts(disk):
    log = await open_log(disk, segment_ms=100, segment_jitter_ms=50)
    for elapsed_ms in range(1000):
        append(log, [b"x"], timestamp_ms=elapsed_ms)

    starts = base_offsets(disk)
    spans = {later - earlier for earlier, later in pairwise(starts)}
    assert len(spans) > 1
    assert spans <= set(range(52, 102))


@simulated
async def test_a_segment_rolls_before_an_index_outgrows_its_size(disk):
    log = await open_log(disk, index_interval_bytes=0, segment_index_bytes=24)
    for number in range(7):
        append(log, [b"x"], timestamp_ms=number)

    assert base_offsets(disk) == [0, 3, 6]


@simulated
async def test_a_segment_rolls_before_its_offsets_outgrow_the_index_format(disk):
    log = await open_log(disk)
    for _ in range(3):
        append(log, [b"x"], last_offset_delta=(1 << 30) - 1)

    assert base_offsets(disk) == [0, 1 << 31]


@simulated
async def test_indexes_are_in_kafkas_format(disk):
    store = await open_store(disk)
    size = len(build_batch([b"a", b"b"]))
    log = orders(store, index_interval_bytes=size)
    for timestamp_ms in (10, 30, 20, 25, 25, 25, 40):
        append(log, [b"a", b"b"], timestamp_ms=timestamp_ms)
    await store.close()

    offsets = struct.iter_unpack(">ii", read_file(disk, FIRST_SEGMENT.with_suffix(".index")))
    times = struct.iter_unpack(">qi", read_file(disk, FIRST_SEGMENT.with_suffix(".timeindex")))
    assert list(offsets) == [(5, 2 * size), (9, 4 * size), (13, 6 * size)]
    assert list(times) == [(30, 3), (40, 13)]


@pytest.mark.parametrize("segment_bytes", [200, 1 << 20])
@simulated
async def test_a_full_disk_refuses_the_batch_and_takes_its_retry_later(disk, segment_bytes, caplog):
    log = await open_log(disk, segment_bytes=segment_bytes)
    append(log, [b"a"], **sequenced(0))
    disk.full = True
    for _ in range(2):
        with pytest.raises(Refusal) as refusal:
            append(log, [bytes(100)], leader_epoch=1, **sequenced(1))

    assert refusal.value.code == ErrorCode.KAFKA_STORAGE_ERROR
    assert len(caplog.records) == 1
    assert (log.end_offset, log.end_of_epoch(1)) == (1, (-1, -1))
    assert read_file(disk, FIRST_SEGMENT) == await fetch(log, 0)
    disk.full = False
    assert append(log, [b"b"], **sequenced(1)).base_offset == 1
    assert await values(await open_log(disk)) == [b"a", b"b"]


@simulated
async def test_an_epoch_ends_where_the_next_begins(disk):
    log = await open_log(disk)
    assert (log.end_of_epoch(0), log.epoch_at(0)) == ((-1, -1), -1)
    append(log, [b"a", b"b"], leader_epoch=2)
    log.begin_epoch(4)
    log.begin_epoch(5)
    append(log, [b"c"], leader_epoch=5)
    log.begin_epoch(7)

    ends = [log.end_of_epoch(epoch) for epoch in range(-1, 9)]
    assert ends == [(-1, -1), (0, 0), (1, 0), (2, 2), (2, 2), (2, 2), (5, 3), (5, 3), (7, 3), (-1, -1)]
    assert [log.epoch_at(offset) for offset in range(4)] == [2, 2, 5, 7]
