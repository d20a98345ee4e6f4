"""A compacted partition that transactions write to."""

from dataclasses import dataclass

from tests.batches import end_offset_of
from tests.data_plane.log.fixtures import fetch
from tests.history import Anomaly, Transaction
from tests.simulation.clients import CommittedConsumer, aborted_of, committed_records


@dataclass
class Change:
    transaction: Transaction
    key: bytes
    value: bytes | None
    offset: int | None = None
    """It is known before the transaction may commit."""


class TransactionalTable:
    def __init__(self, cluster, topic="balances"):
        self.place = topic, 0
        self.changes = []
        self._cluster = cluster
        cluster.transactional_tables[topic] = self

    def begin_change(self, transaction, key, value):
        self.changes.append(Change(transaction, key, value))
        return self.changes[-1]

    async def judge(self, committed):
        """Of every replica, as a `read_committed` consumer would see it if that one led."""
        changes = {each.offset: (each.key, each.value) for each in self.changes if each.transaction in committed}
        expected = dict(changes[offset] for offset in sorted(changes))
        for broker in self._cluster.partition(*self.place).replicas:
            records = await self._cluster.expect(self._visible_on(broker), f"{self.place} to be stable on {broker}")
            for each in records:
                if changes.get(each.offset) != (each.key, each.value):
                    raise Anomaly("aborted read", f"broker {broker} has {each}, which was never committed")
            found = {each.key: each.value for each in records}
            for key in sorted(expected):
                if found.get(key) != expected[key]:
                    kind = "resurrected key" if expected[key] is None else "lost write"
                    raise Anomaly(kind, f"broker {broker} has {found.get(key)} for {key}, in place of {expected[key]}")

    async def _visible_on(self, broker):
        replica = self._cluster.replica(broker, *self.place)
        await self._cluster.until(lambda: replica.stable_offset == replica.log.end_offset, "the last stable offset")
        records, offset = [], 0
        while offset < replica.stable_offset:
            batches = await fetch(replica.log, offset)
            flat = replica.log.state.transactions.aborted.overlapping(offset, end_offset_of(batches))
            aborted = zip(flat[::2], flat[1::2], strict=True)
            records += [each for each in committed_records(batches, aborted) if each.offset >= offset]
            offset = end_offset_of(batches)
        return records


class TransactionalTableReader(CommittedConsumer):
    """Reads from the start to the end, again and again."""

    def __init__(self, cluster, table, rack=""):
        super().__init__(cluster, "reader", *table.place, rack=rack)
        self._table = table

    def take(self, fetched):
        by_value = {each.value: each for each in self._table.changes}
        for each in committed_records(fetched.records, aborted_of(fetched)):
            if each.value is not None:
                self._cluster.history.note_sighting(f"the reader of {self._topic}", by_value[each.value].transaction)
        self.position = end_offset_of(fetched.records) if fetched.records else 0
