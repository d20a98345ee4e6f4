"""A compacted partition with one writer, who so knows what every replica must hold."""

import asyncio

from tests.batches import Record, build_batch, end_offset_of, read_records
from tests.data_plane.log.fixtures import surviving_records
from tests.history import Anomaly
from tests.simulation.clients import FETCH_BYTES, TIMEOUT_MS, Client
from tests.wire import error_of, request_of

COMPACTED = {
    "cleanup.policy": "compact,delete",
    "segment.ms": "300",
    "min.cleanable.dirty.ratio": "0.01",
    "delete.retention.ms": "100",
    "file.delete.delay.ms": "100",
}


class Table(Client):
    def __init__(self, cluster, topic="table"):
        super().__init__(cluster, f"writer of {topic}", topic, 0)
        self.written = []
        """Keys and values, by offset. The last batch may not be acknowledged yet."""
        self.acknowledged = 0
        self.promised_start = 0
        self._producer_id = None
        cluster.tables[topic] = self

    async def put(self, *pairs):
        while self._producer_id is None:
            response = await self.ask_any("init_producer_id", transactional_id=None)
            self._producer_id = response.producer_id if error_of(response) == "NONE" else None
        offset, now_ms = len(self.written), asyncio.get_running_loop().now_ms()
        self.written += pairs
        header = {"producer_id": self._producer_id, "producer_epoch": 0, "base_sequence": offset}
        batch = build_batch([Record(value, key) for key, value in pairs], timestamp_ms=now_ms, **header)
        data = [{"name": self._topic, "partition_data": [{"index": 0, "records": batch}]}]
        request = request_of("produce", acks=-1, timeout=TIMEOUT_MS, topic_data=data)
        outcome = await self._insist("produce", request, lambda each: each.responses[0].partition_responses[0])
        if outcome.base_offset != offset:
            raise Anomaly("false offset", f"{pairs} belong at {offset}, and are at {outcome.base_offset}")
        self.acknowledged = len(self.written)

    async def trim(self, offset):
        topics = [{"name": self._topic, "partitions": [{"partition_index": 0, "offset": offset}]}]
        request = request_of("delete_records", topics=topics, timeout=TIMEOUT_MS)
        outcome = await self._insist("delete_records", request, lambda each: each.topics[0].partitions[0])
        self.promised_start = max(self.promised_start, offset, outcome.low_watermark)

    def check_start(self):
        """Whoever may be elected for what it holds must have deleted what a client was told is gone."""
        partition = self._cluster.partition(self._topic)
        for broker in partition.isr + partition.eligible:
            replica = self._cluster.replica(broker, self._topic)
            if replica and replica.log.start_offset < self.promised_start:
                raise Anomaly("undeleted", f"{broker} starts before {self.promised_start}, in {partition}")

    async def judge(self):
        """Of every replica, as a consumer would see it if that one led."""
        for broker in self._cluster.partition(self._topic).replicas:
            log = self._cluster.replica(broker, self._topic).log
            records = await surviving_records(log)
            self.check_records(f"broker {broker}", records)
            self.check_outcome(f"broker {broker}", log.start_offset, records)

    def check_records(self, who, records):
        for each in records:
            if self.written[each.offset : each.offset + 1] != [(each.key, each.value)]:
                raise Anomaly("phantom", f"{who} has {each}")

    def check_outcome(self, who, start_offset, records):
        found, expected = {each.key: each.value for each in records}, dict(self.written[start_offset:])
        for key in sorted({*found, *expected}):
            if found.get(key) != expected.get(key):
                kind = "resurrected key" if expected.get(key) is None else "lost write"
                raise Anomaly(kind, f"{who} has {found.get(key)} for {key}, in place of {expected.get(key)}")

    async def _insist(self, api, request, outcome_of):
        while True:
            for response in await self.ask_broker(await self.find_leader(), api, [request]):
                if error_of(outcome := outcome_of(response)) == "NONE":
                    return outcome
            await self.back_off()


class TableReader(Client):
    """Reads from the start to the end, again and again."""

    def __init__(self, table):
        super().__init__(table._cluster, "reader", *table.partition)
        self._table = table
        self._offset = 0

    async def poll(self):
        """Returns the records, or None once it has reached the end."""
        leader_id = await self.find_leader()
        wanted = {"partition": 0, "fetch_offset": self._offset, "partition_max_bytes": FETCH_BYTES}
        topics = [{"topic": self._topic, "partitions": [wanted | {"current_leader_epoch": self.leader_epoch}]}]
        request = request_of("fetch", replica_id=-1, max_wait=0, topics=topics)
        for response in await self.ask_broker(leader_id, "fetch", [request]):
            fetched = response.responses[0].partitions[0]
            if error_of(fetched) == "CORRUPT_MESSAGE":
                raise Anomaly("failed read", f"the reader of {self._topic} met damage at {self._offset}")
            if error_of(fetched) == "OFFSET_OUT_OF_RANGE":
                self._offset = fetched.log_start_offset
                return []
            if error_of(fetched) == "NONE":
                records = [each for each in read_records(fetched.records) if each.offset >= self._offset]
                self._table.check_records("the leader", records)
                self._offset = end_offset_of(fetched.records) if fetched.records else 0
                return records if fetched.records else None
        await self.back_off()
        return []

    async def read_all(self):
        records = []
        while (polled := await self.poll()) is not None:
            records += polled
        return records
