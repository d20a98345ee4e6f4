"""Writes transactions into a log, knows what a `read_committed` consumer must get, and reads as one does."""

import asyncio
from collections import Counter, defaultdict
from random import Random

from data_plane.reading import read_partitions
from data_plane.replica import Replica
from data_plane.replicas import Replicas
from headrace_core.broker.interface import Read
from headrace_core.records.markers import build_marker
from tests.batches import Record, end_offset_of, read_records, split_batches
from tests.data_plane.log.fixtures import TOPIC_ID, append, content, sequenced

_CONTROL_BIT = 1 << 5
MARKER_KEY = b"\0\0\0\1"


class Ledger:
    """Every value is unique, but for tombstones."""

    def __init__(self):
        self.committed = []
        """Offsets, keys and values."""
        self.open = defaultdict(list)
        self._sequences = Counter()

    def write(self, log, producer_id, key, is_tombstone=False):
        """Producer -1 uses no transactions."""
        record = log.end_offset, key, None if is_tombstone else b"%d" % log.end_offset
        header = {"timestamp_ms": asyncio.get_running_loop().now_ms()}
        if producer_id >= 0:
            header |= sequenced(self._sequences[producer_id], producer_id) | {"transactional": True}
        append(log, [Record(record[2], key)], **header)
        self._sequences[producer_id] += 1
        (self.open[producer_id] if producer_id >= 0 else self.committed).append(record)

    def end(self, log, producer_id, commits):
        log.append(build_marker(producer_id, 0, commits, 3, asyncio.get_running_loop().now_ms()), 0)
        records = self.open.pop(producer_id, [])
        self.committed += records if commits else []

    def act(self, log, random: Random):
        producer_id = random.randrange(-1, 3)
        if producer_id >= 0 and random.random() < 0.4:
            self.end(log, producer_id, random.random() < 0.5)
        else:
            self.write(log, producer_id, random.choice([b"a", b"b", b"c", MARKER_KEY]), random.random() < 0.2)

    def stable_offset(self, log):
        return min((records[0][0] for records in self.open.values()), default=log.end_offset)

    def visible(self, log, offset=0):
        return sorted(each for each in self.committed if offset <= each[0] < self.stable_offset(log))


def replica_of(log):
    return Replica((TOPIC_ID, 0), log, log.end_offset)


async def read_committed(replica, offset=0, max_bytes=1 << 20):
    """Like the Java client, it takes each fetch's list of aborted transactions by itself."""
    replicas, found = Replicas(), []
    replicas.by_key[replica.key] = replica
    replica.serve(0)
    while offset < replica.stable_offset:
        read = Read(*replica.key, 0, offset, max_bytes)
        read.is_isolated = True
        await read_partitions(replicas, [read], 0, 0, max_bytes)
        assert not read.error_code
        listed, aborting = list(zip(read.aborted[::2], read.aborted[1::2], strict=True)) if read.aborted else [], set()
        for batch in split_batches(content(read.records)):
            offset, producer_id = end_offset_of(batch), int.from_bytes(batch[43:51], signed=True)
            while listed and listed[0][1] < offset:
                aborting.add(listed.pop(0)[0])
            if batch[22] & _CONTROL_BIT:
                aborting -= set() if read_records(batch)[0].key == MARKER_KEY else {producer_id}
            elif producer_id not in aborting:
                found += [(each.offset, each.key, each.value) for each in read_records(batch)]
    return found
