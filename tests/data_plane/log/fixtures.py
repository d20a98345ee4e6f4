"""A log store on a simulated disk and virtual time, and shorthands for using its logs."""

import asyncio
import functools
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from random import Random

from data_plane.log import LogStore, WouldBlock
from headrace_core.buffers import Slice, join_chunks
from headrace_core.disk import read_file
from headrace_core.environment import Environment
from headrace_core.records.batch import Batch
from headrace_core.topic_config import TopicConfig
from tests.batches import build_batch, end_offset_of, read_records
from tests.simulation import loop

ROOT = Path("/logs")
TOPIC_ID = bytes(range(16))
DIRECTORY = ROOT / "default" / TOPIC_ID.hex() / "orders-0"
FIRST_SEGMENT = DIRECTORY / f"{0:020d}.log"
PRODUCER_EXPIRATION_MS = 86_400_000
NO_LIMIT = (1 << 63) - 1


def simulated(test):
    """Runs an async test on virtual time."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        loop.run(test(*arguments, **fixtures))

    return run


def config(**settings):
    """Skips the bounds on settings, so that segments can be small."""
    return TopicConfig().model_copy(update=settings)


async def open_store(disk, **options):
    environment = Environment(now_ms=asyncio.get_running_loop().now_ms, random=Random(0), disk=disk)
    store = LogStore(ROOT, environment, producer_expiration_ms=PRODUCER_EXPIRATION_MS, **options)
    await store.recover()
    return store


def orders(store, partition=0, **settings):
    return store.log("default", TOPIC_ID, "orders", partition, config(**settings))


async def open_log(disk, **settings):
    return orders(await open_store(disk), **settings)


@asynccontextmanager
async def running(store):
    task = asyncio.create_task(store.run())
    try:
        yield store
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def until(condition, timeout_seconds=600):
    async with asyncio.timeout(timeout_seconds):
        while not condition():  # noqa: ASYNC110 - time is virtual.
            await asyncio.sleep(0.05)


def append(log, records, leader_epoch=0, **options):
    return log.append(Batch(Slice.copy_of(build_batch(records, **options))), leader_epoch)


def sequenced(sequence, producer_id=7, epoch=0):
    return {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}


def content(chunk):
    return b"" if chunk is None else join_chunks([chunk])


async def fetch(log, offset, limit_offset=NO_LIMIT, max_bytes=1 << 20, at_least_one=True):
    try:
        return content(log.reader.read(offset, limit_offset, max_bytes, at_least_one))
    except WouldBlock:
        return content(await log.reader.read_cold(offset, limit_offset, max_bytes, at_least_one))


async def values(log):
    records = []
    while log.start_offset + len(records) < log.end_offset:
        records += read_records(await fetch(log, log.start_offset + len(records)))
    assert [record.offset for record in records] == list(range(log.start_offset, log.end_offset))
    return [record.value for record in records]


async def surviving_records(log):
    """As a consumer reads them, through any gaps."""
    records, offset = [], log.start_offset
    while offset < log.end_offset:
        batches = await fetch(log, offset)
        records += [record for record in read_records(batches) if record.offset >= offset]
        offset = end_offset_of(batches)
    return records


def base_offsets(disk):
    return [int(name[:-4]) for name in disk.names(DIRECTORY) if name.endswith(".log")]


def flip_bit(disk, path, position):
    position %= disk.open(path).size()
    disk.open(path).write(position, [bytes([read_file(disk, path)[position] ^ 1])])
