import asyncio
import os
import resource

import psutil
import pytest

from data_plane.log import LogStore, WouldBlock
from data_plane.log.store import UPKEEP_INTERVAL_S
from headrace_core.environment import Environment
from headrace_core.errors import CannotStart, ErrorCode, Refusal
from tests.batches import read_records
from tests.data_plane.log.fixtures import (
    DIRECTORY,
    NO_LIMIT,
    PRODUCER_EXPIRATION_MS,
    ROOT,
    TOPIC_ID,
    append,
    config,
    content,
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


async def open_real_store(root):
    store = LogStore(root, Environment(), producer_expiration_ms=PRODUCER_EXPIRATION_MS)
    await store.recover()
    return store


@pytest.fixture
def few_files():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.usefixtures("few_files")
async def test_more_partitions_than_open_files_can_all_be_in_one_fetch(tmp_path):
    store = await open_real_store(tmp_path)
    for partition in range(1500):
        append(orders(store, partition), [b"%d" % partition])

    store = await open_real_store(tmp_path)
    chunks = []
    for partition in range(1500):
        log = orders(store, partition)
        try:
            chunks.append(log.reader.read(0, 1, 1000, True))
        except WouldBlock:
            chunks.append(await log.reader.read_cold(0, 1, 1000, True))

    assert [int(read_records(content(chunk))[0].value) for chunk in chunks] == list(range(1500))
    chunks.clear()
    append(orders(store), [b"more"])
    assert orders(store).reader.read(1, 2, 1000, True) is not None


async def test_the_longest_topic_name_works_with_any_partition(tmp_path):
    name = "t" * 249
    store = await open_real_store(tmp_path)
    for partition in (0, 2**31 - 1):
        append(store.log("acme", TOPIC_ID, name, partition, config()), [b"%d" % partition])
    await store.close()

    store = await open_real_store(tmp_path)

    assert store.topic_ids == {TOPIC_ID}
    assert (tmp_path / "acme" / TOPIC_ID.hex() / f"{name}-0").is_dir()
    assert await values(store.log("acme", TOPIC_ID, name, 2**31 - 1, config())) == [b"2147483647"]


async def test_foreign_files_are_left_alone(tmp_path):
    store = await open_real_store(tmp_path)
    append(orders(store), [b"a"])
    partition = tmp_path / DIRECTORY.relative_to(ROOT)
    notes = [directory / "notes.txt" for directory in (partition, *partition.parents[:3])]
    for path in notes:
        path.touch()

    assert await values(orders(await open_real_store(tmp_path))) == [b"a"]
    assert all(path.exists() for path in notes)


async def test_an_unusable_root_stops_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CannotStart, match="cannot be recovered"):
        await open_real_store(tmp_path / "file")


async def test_a_range_in_flight_outlives_its_topic(tmp_path):
    store = await open_real_store(tmp_path)
    append(orders(store), [b"a"])
    in_flight = orders(store).reader.read(0, 1, 1000, True)
    store.delete_topic(TOPIC_ID)
    await store.close()

    assert list((tmp_path / "default").iterdir()) == []
    assert read_records(in_flight.read())[0].value == b"a"


def test_an_idle_partition_holds_no_file(tmp_path):
    def open_files():
        return [file for file in psutil.Process(os.getpid()).open_files() if file.path.startswith(str(tmp_path))]

    async def scenario():
        async with running(await open_real_store(tmp_path)) as store:
            append(orders(store), [b"a"])
            assert len(open_files()) == 1
            await asyncio.sleep(2.5 * UPKEEP_INTERVAL_S)
            assert open_files() == []
            append(orders(store), [b"b"])
            assert await values(orders(store)) == [b"a", b"b"]

    loop.run(scenario())


@simulated
async def test_an_unread_index_leaves_memory_and_comes_back_with_a_cold_read(disk):
    async with running(await open_store(disk)) as store:
        log = orders(store, index_interval_bytes=0)
        for number in range(10):
            append(log, [b"%d" % number])
        await asyncio.sleep(2.5 * UPKEEP_INTERVAL_S)

        with pytest.raises(WouldBlock):
            log.reader.read(5, NO_LIMIT, 1, True)
        first, second = await asyncio.gather(*(log.reader.read_cold(5, NO_LIMIT, 1, True) for _ in range(2)))
        assert first == second == log.reader.read(5, NO_LIMIT, 1, True).read()
        assert read_records(first)[0].value == b"5"


@pytest.mark.parametrize(("segment_bytes", "within_seconds"), [(100, 1), (1 << 20, UPKEEP_INTERVAL_S + 1)])
@simulated
async def test_a_checkpoint_follows_a_roll_or_else_the_next_upkeep(disk, segment_bytes, within_seconds):
    async with running(await open_store(disk)) as store:
        for value in (b"a", b"b"):
            append(orders(store, segment_bytes=segment_bytes), [value])
        await until(lambda: disk.exists(DIRECTORY / "checkpoint"), within_seconds)

    assert (await open_log(disk)).end_offset == 2
    assert disk.bytes_read == disk.open(DIRECTORY / "checkpoint").size()


@simulated
async def test_a_checkpoint_that_meets_a_full_disk_is_taken_later(disk, caplog):
    async with running(await open_store(disk)) as store:
        append(orders(store), [b"a"])
        disk.full = True
        await until(lambda: "Cannot take a checkpoint" in caplog.text)
        disk.full = False
        await until(lambda: disk.exists(DIRECTORY / "checkpoint"))

    assert await values(await open_log(disk)) == [b"a"]


@simulated
async def test_an_expired_producer_may_resume_at_any_sequence_even_after_a_restart(disk):
    async with running(await open_store(disk)) as store:
        append(orders(store), [b"a"], **sequenced(0))
        await asyncio.sleep(PRODUCER_EXPIRATION_MS / 1000 + 2 * UPKEEP_INTERVAL_S)
        append(orders(store), [b"b"])
    await store.close()

    assert append(await open_log(disk), [b"c"], **sequenced(40)).base_offset == 2


@simulated
async def test_a_deleted_topic_is_gone_at_once_and_its_pending_sync_still_ends(disk):
    async with running(await open_store(disk)) as store:
        log = orders(store, flush_messages=1)
        append(log, [b"a"])
        sync = log.sync_due()
        store.delete_topic(TOPIC_ID)

        assert store.topic_ids == set()
        for use in (lambda: append(log, [b"b"]), lambda: log.reader.read(0, 1, 100, True), lambda: orders(store)):
            with pytest.raises(Refusal) as refusal:
                use()
            assert refusal.value.code == ErrorCode.NOT_LEADER_OR_FOLLOWER
        await sync
        await until(lambda: disk.names(ROOT / "default") == [])
