"""For each rule of compacting transactions: a script that leans on it, and a patch that takes it away."""

import asyncio

from data_plane.cleaner.sieve import Sieve
from headrace_core.records.walk import Records
from tests.data_plane.log.fixtures import surviving_records
from tests.simulation.registry import Registry, require
from tests.simulation.tables import COMPACTED
from tests.simulation.transaction_stage import perform_transactional
from tests.simulation.transactional_tables import TransactionalTable
from tests.transactions import ABORT, COMMIT, OLD_FLOW

INVARIANTS = Registry(perform_transactional)
without = INVARIANTS.without
_ABORT_KEY, _COMMIT_KEY = b"\0\0\0\0", b"\0\0\0\1"


class _Books:
    """A table on three brokers, its writer, and another that keeps the cleaner busy."""

    async def begin(self, stage, configs=None):
        await stage.set_up()
        await stage.cluster.create("balances", [(1, 3, 2)], COMPACTED | {"cleanup.policy": "compact"} | (configs or {}))
        self.stage, self.table = stage, TransactionalTable(stage.cluster)
        self.producer, self._other = await stage.transactor(OLD_FLOW), await stage.transactor(OLD_FLOW, "other")
        return self

    async def put(self, key, outcome=None, producer=None):
        """With no `outcome` the transaction stays open."""
        producer = producer or self.producer
        producer.begin()
        assert await producer.put(self.table, key) == "NONE"
        if outcome is not None:
            assert await producer.end(outcome) == "NONE"

    async def churn(self, rounds):
        """Each round lets a segment roll and the cleaner pass."""
        for _ in range(rounds):
            await asyncio.sleep(0.7)
            await self.put(b"other", COMMIT, self._other)

    async def keys(self):
        return [each.key for each in await surviving_records(self.stage.leader_replica(self.table.place).log)]


@without("data_plane.replica.Replica.stable_offset", property(lambda self: self.high_watermark), "lost write")
async def cleaning_stops_at_the_last_stable_offset(stage):
    books = await _Books().begin(stage)
    await books.put(b"key", COMMIT)
    await books.put(b"key")
    await books.churn(3)
    await stage.finish(books.producer, ABORT)


def _learn_markers_too(self, batch, learn=Sieve.learn):
    if batch.is_control and batch.end_offset > self.mapped_offset and (records := Records(batch)).advance():
        self._note(records)
    return learn(self, batch)


@without("data_plane.cleaner.sieve.Sieve.learn", _learn_markers_too, "lost write")
async def a_marker_displaces_no_record_that_has_its_key(stage):
    books = await _Books().begin(stage)
    await books.put(_COMMIT_KEY, COMMIT)
    await books.churn(3)


@without("data_plane.cleaner.outcomes.Outcomes.is_spent", lambda self, marker: True, "lost write")
async def a_marker_stays_as_long_as_a_record_of_its_transaction(stage):
    books = await _Books().begin(stage)
    await books.put(b"kept", COMMIT)
    await books.put(b"void", ABORT)
    await books.churn(4)
    stage.cluster[2].wipe_logs()  # It learns the outcomes anew, from the cleaned log.


@without(
    "data_plane.cleaner.sieve.Sieve._has_outlived_its_horizon",
    lambda self, batch: batch.has_delete_horizon,
    "early removal",
)
async def a_spent_marker_stays_until_its_horizon(stage):
    books = await _Books().begin(stage, {"delete.retention.ms": "3000"})
    await books.put(b"void", ABORT)
    await books.put(b"kept", COMMIT)
    await books.churn(5)
    require(_ABORT_KEY in await books.keys(), "early removal", "a marker has gone before its horizon")
    await asyncio.sleep(3.5)
    assert {b"void", _ABORT_KEY}.isdisjoint(await books.keys())


@without("data_plane.leader.isr.InSyncReplicas.settled", lambda self, clean_offset: clean_offset, "aborted read")
async def a_replica_that_was_away_during_cleaning_flips_no_outcome(stage):
    books = await _Books().begin(stage)
    await books.put(b"void")
    await asyncio.sleep(0.1)
    await stage.kill(2)
    await books.producer.end(ABORT)
    await books.put(b"kept", COMMIT)
    await books.churn(6)
