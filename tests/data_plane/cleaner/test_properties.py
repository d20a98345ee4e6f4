"""Compaction keeps order, offsets and each key's last value, through a crash before any change to the disk."""

import asyncio
from dataclasses import dataclass
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from data_plane.cleaner.offset_map import ABSENT, FULL, SLOT_BYTES, OffsetMap
from tests.batches import CODECS, Record
from tests.data_plane.cleaner.workbench import now_ms, open_workbench
from tests.data_plane.log.fixtures import append, sequenced, surviving_records
from tests.data_plane.log.test_crashes import before_each_change
from tests.simulation import loop
from tests.simulation.disk import SimulatedDisk


@dataclass(frozen=True)
class Write:
    records: list
    codec: str
    producer_id: int
    starts_epoch: bool
    rolls: bool


RECORDS = st.builds(
    Record,
    value=st.none() | st.binary(max_size=30),
    key=st.sampled_from([b"", b"a", b"b", b"c", b"d", b"e" * 200]),
    headers=st.sampled_from([(), (("name", b"value"), ("null", None))]),
    timestamp_ms=st.sampled_from([-1, 0, 5, 1_700_000_000_000]),
)
WRITES = st.builds(
    Write,
    st.lists(RECORDS, min_size=1, max_size=4),
    st.sampled_from(list(CODECS)),
    st.sampled_from([-1, 0, 1]),
    st.booleans(),
    st.booleans(),
)
TOPICS = st.fixed_dictionaries(
    {
        "segment_bytes": st.sampled_from([1200, 1 << 20]),
        "index_interval_bytes": st.sampled_from([0, 4096]),
        "delete_retention_ms": st.sampled_from([0, 1 << 62]),
        "file_delete_delay_ms": st.just(0),
    }
)


def describe(record):
    return record.offset, record.key, record.value, tuple(record.headers), record.timestamp


class Model:
    def __init__(self):
        self.records, self.epochs, self.last_batches, self.sequences = [], [], {}, {0: 0, 1: 0}

    def write(self, table, write):
        epoch, offset = (self.epochs or [0])[-1] + write.starts_epoch, len(self.records)
        header = sequenced(self.sequences[write.producer_id], write.producer_id) if write.producer_id >= 0 else {}
        table.write(write.records, write.rolls, leader_epoch=epoch, codec=write.codec, **header)
        if header:
            self.sequences[write.producer_id] += len(write.records)
            self.last_batches[write.producer_id] = write.records, header, offset
        for each in write.records:
            self.records.append((len(self.records), each.key, each.value, each.headers, each.timestamp_ms))
            self.epochs.append(epoch)

    def latest(self):
        return sorted({record[1]: record for record in self.records}.values())

    async def check(self, log):
        found = list(map(describe, await surviving_records(log)))
        offsets = [record[0] for record in found]
        assert found == [self.records[offset] for offset in sorted(set(offsets))]
        last_found = {record[1]: record for record in found}
        for record in self.latest():
            assert last_found.get(record[1]) in ([record] if record[2] is not None else [record, None])
        assert [log.epoch_at(offset) for offset in range(log.end_offset)] == self.epochs
        for records, header, offset in self.last_batches.values():
            assert append(log, records, self.epochs[-1], **header).base_offset == offset
        first = next((record[0] for record in found if record[4] >= 5), None)
        assert getattr(await log.reader.find_timestamp(5, log.end_offset), "offset", None) == first
        return found


async def clean_fully(workbench, table, model):
    if table.log.state.segments[-1].size:
        table.log.roll()
    await table.log.checkpoint()
    await workbench.clean(rounds=4)
    keeps_tombstones = table.log.config.delete_retention_ms > 0
    assert await model.check(table.log) == [each for each in model.latest() if each[2] is not None or keeps_tombstones]


@settings(max_examples=15, deadline=None)
@given(
    st.lists(st.lists(WRITES, min_size=1, max_size=6), min_size=1, max_size=3),
    TOPICS,
    st.sampled_from([3 * SLOT_BYTES, 1 << 20]),
    st.integers(),
)
def test_every_crash_leaves_each_keys_last_value_and_cleaning_then_finishes(lives, topic, map_bytes, seed):
    random = Random(seed)

    async def reopen(disk):
        workbench = await open_workbench(disk, log_cleaner_dedupe_buffer_size=map_bytes)
        return workbench, workbench.table(**topic)

    async def run():
        disk, model = SimulatedDisk(), Model()
        for writes in lives:
            workbench, table = await reopen(disk)
            for write in writes:
                model.write(table, write)
            await table.log.sync()
            crashes = []

            def crash(disk=disk, crashes=crashes):
                crashes.append(disk.after_kill() if random.random() < 0.5 else disk.after_power_cut(random))

            with before_each_change(crash):
                await clean_fully(workbench, table, model)
            disk = random.choice(crashes).after_kill()
            for crashed in crashes:
                if random.random() < 0.2:  # Then all has to follow from the segments.
                    crashed.remove(table.log.state.directory / "checkpoint")
                await model.check((await reopen(crashed))[1].log)
        await clean_fully(*await reopen(disk), model)

    loop.run(run(), thread_delay=lambda: random.random() / 1000)


@settings(max_examples=25, deadline=None)
@given(st.lists(WRITES, min_size=3, max_size=12), TOPICS, st.booleans(), st.integers())
def test_a_reader_is_served_all_through_cleaning(writes, topic, is_cached, seed):
    random = Random(seed)

    async def run():
        workbench, model = await open_workbench(SimulatedDisk()), Model()
        table = workbench.table(**topic | {"delete_retention_ms": 1 << 62})
        for write in writes:
            model.write(table, write)
        workbench.disk.cached, until_ms = is_cached, now_ms() + 300
        await table.log.checkpoint()
        async with workbench.cleaning():
            while now_ms() < until_ms and table.log.clean_offset == 0:
                found = list(map(describe, await surviving_records(table.log)))
                assert set(model.latest()) <= set(found) <= set(model.records)
                await asyncio.sleep(random.random() / 1000)
        assert table.log.damaged_from is None

    loop.run(run(), thread_delay=lambda: random.random() ** 4 / 100)


@given(st.lists(st.binary(max_size=2), max_size=100), st.integers(2, 50))
def test_the_offset_map_is_a_dict_until_it_is_full(keys, slots):
    offsets, expected = OffsetMap(slots * SLOT_BYTES, 0.9, 1000), {}
    for offset, key in enumerate(keys):
        fits = key in expected or len(expected) < int(slots * 0.9)
        assert offsets.put(key, offset) == (expected.get(key, ABSENT) if fits else FULL)
        if fits:
            expected[key] = offset

    assert [offsets.get(key) for key in keys] == [expected.get(key, ABSENT) for key in keys]
