"""A cleaner and its logs on a simulated disk, with the child's work done in place."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial
from random import Random

from data_plane.cleaner.service import Cleaner
from data_plane.replica import Replica
from data_plane.replicas import Replicas
from headrace_core.environment import Environment
from headrace_core.settings import Settings
from tests.batches import Record
from tests.data_plane.log.fixtures import TOPIC_ID, append, open_store, orders, running, surviving_records
from tests.simulation.loop import InlineChild

ROUND_S = 1


def now_ms():
    return asyncio.get_running_loop().now_ms()


class Workbench:
    def __init__(self, disk, store, settings):
        self.disk, self.store, self.replicas = disk, store, Replicas()
        self.settings = Settings().model_copy(update={"log_cleaner_backoff_ms": ROUND_S * 1000} | settings)
        environment = Environment(now_ms, Random(0), disk, partial(InlineChild, disk))
        self.cleaner = Cleaner(self.replicas, store, environment, lambda: self.settings)

    def table(self, partition=0, **settings):
        log = orders(self.store, partition, **{"cleanup_policy": "compact", "min_cleanable_dirty_ratio": 0} | settings)
        replica = self.replicas.by_key[TOPIC_ID, partition] = Replica((TOPIC_ID, partition), log, log.end_offset)
        return Table(replica)

    @asynccontextmanager
    async def cleaning(self):
        async with running(self.store), running(self.cleaner):
            yield

    async def clean(self, rounds=3):
        async with self.cleaning():
            await asyncio.sleep(rounds * ROUND_S)


class Table:
    """It is the only replica, unless a test says otherwise."""

    def __init__(self, replica):
        self.replica, self.log = replica, replica.log
        replica.settled_offset = 1 << 60

    def put(self, *pairs, roll=False, commit=True, **options):
        """One batch of `key=value`, or of `key` alone for a tombstone."""
        records = [Record(pair.partition("=")[2].encode() or None, pair.partition("=")[0].encode()) for pair in pairs]
        self.write(records, roll, commit, **options)

    def write(self, records, roll=False, commit=True, **options):
        append(self.log, records, **{"timestamp_ms": now_ms()} | options)
        if commit:
            self.replica.commit(self.log.end_offset)
        if roll:
            self.log.roll()

    async def pairs(self):
        return [
            each.key.decode() + ("" if each.value is None else f"={each.value.decode()}")
            for each in await surviving_records(self.log)
        ]


async def open_workbench(disk, **settings):
    return Workbench(disk, await open_store(disk), settings)
