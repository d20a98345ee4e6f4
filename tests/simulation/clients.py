"""Kafka clients, as small as they can be. They speak to the gateways through kio, and record all in the history."""

import asyncio
import itertools
import struct

from tests.batches import build_batch, end_offset_of, read_records, split_batches
from tests.history import Anomaly
from tests.simulation.sockets import connect
from tests.wire import LATEST, READ_COMMITTED, READ_UNCOMMITTED, decode, encode, error_of, request_of

TIMEOUT_MS = 1500
_BACKOFF_S = 0.1
FETCH_BYTES = 4096  # A simulated socket has no descriptor for `sendfile`.
_TRANSACTIONAL_BIT, _CONTROL_BIT = 1 << 4, 1 << 5
_ABORT_KEY = bytes(4)


class Client:
    """Of one partition. Like Java's, it never goes back to an older leader epoch."""

    def __init__(self, cluster, name, topic, index):
        self.name, self.partition = name, (topic, index)
        self.leader_id, self.leader_epoch = None, -1
        self._cluster = cluster
        self._topic, self._index = topic, index
        self._addresses = {}
        self._sockets = {}

    async def exchange(self, address, api, requests, timeout_s=2 * TIMEOUT_MS / 1000):
        """Pipelines the requests, and returns the responses that came."""
        responses = []
        try:
            async with asyncio.timeout(timeout_s):
                if address not in self._sockets:
                    self._sockets[address] = connect(self._cluster.gateway_at(address[0]), address[1])
                socket = self._sockets[address]
                socket.send(b"".join(map(encode, requests)))
                for request in requests:
                    frame = await socket.read(int.from_bytes(await socket.read(4)))
                    responses.append(decode(api, request.__version__, frame))
        except (ConnectionError, TimeoutError):
            if address in self._sockets:
                self._sockets.pop(address).close()
        return responses

    async def ask_any(self, api, **fields):
        while True:
            for response in await self.exchange(self._cluster.any_gateway(), api, [request_of(api, **fields)]):
                return response
            await asyncio.sleep(_BACKOFF_S)

    async def ask_broker(self, broker_id, api, requests):
        address = self._addresses.get(broker_id)
        return [] if address is None else await self.exchange(address, api, requests)

    async def find_leader(self):
        while self.leader_id is None:
            response = await self.ask_any("metadata", topics=[{"name": self._topic}], allow_auto_topic_creation=False)
            self._addresses = {each.node_id: (each.host, each.port) for each in response.brokers}
            for each in response.topics[0].partitions:
                if each.partition_index == self._index and each.leader_epoch >= self.leader_epoch:
                    self.leader_epoch = each.leader_epoch
                    self.leader_id = each.leader_id if each.leader_id >= 0 else None
            if self.leader_id is None:
                await asyncio.sleep(_BACKOFF_S)
        return self.leader_id

    async def back_off(self):
        self.leader_id = None
        await asyncio.sleep(_BACKOFF_S)


class Producer(Client):
    """With acks=1 no outcome is certain, but its records leave tails that have to be truncated."""

    def __init__(self, *place, idempotent=True, acks=-1):
        super().__init__(*place)
        self._idempotent, self._acks = idempotent, acks
        self._producer_id = None
        self._numbers = itertools.count()
        self._sequence = 0

    async def send(self, *batch_sizes):
        """An idempotent producer tries until all is acknowledged, and any other once. Returns the last error."""
        while self._idempotent and self._producer_id is None:
            response = await self.ask_any("init_producer_id", transactional_id=None)
            self._producer_id = response.producer_id if error_of(response) == "NONE" else None
        pending = [self.new_batch(size) for size in batch_sizes]
        while True:
            errors = await self.attempt(pending)
            pending = pending[len(list(itertools.takewhile(lambda error: error == "NONE", errors))) :]
            if pending:
                await self.back_off()
            if not pending or not self._idempotent:
                return errors[-1] if errors else "DISCONNECTED"

    def new_batch(self, size):
        values = [f"{self.name}-{next(self._numbers)}".encode() for _ in range(size)]
        header = {"producer_id": self._producer_id, "producer_epoch": 0, "base_sequence": self._sequence}
        self._sequence += size
        sends = [self._cluster.history.begin_send(self.name, self.partition, value) for value in values]
        now_ms = asyncio.get_running_loop().now_ms()  # Segments roll by the records' timestamps.
        batch = build_batch(values, timestamp_ms=now_ms, **(header if self._idempotent else {}))
        parts = [{"index": self._index, "records": batch}]
        data = [{"name": self._topic, "partition_data": parts}]
        return sends, request_of("produce", acks=self._acks, timeout=TIMEOUT_MS, topic_data=data)

    async def attempt(self, pending):
        responses = await self.ask_broker(await self.find_leader(), "produce", [request for _, request in pending])
        outcomes = [response.responses[0].partition_responses[0] for response in responses]
        for (sends, _), outcome in zip(pending, outcomes, strict=False):
            for number, send in enumerate(sends):
                if error_of(outcome) == "NONE" and self._acks == -1:
                    send.succeed(outcome.base_offset + number)
                elif error_of(outcome) not in ("NONE", "REQUEST_TIMED_OUT") and not self._idempotent:
                    send.fail()
        return [error_of(outcome) for outcome in outcomes]


class Consumer(Client):
    isolation_level = READ_UNCOMMITTED

    def __init__(self, *place, rack=""):
        super().__init__(*place)
        self.records = self._cluster.history.reads[self.name, self.partition]
        self._cluster.consumers.append(self)
        self.position = 0
        self._rack = rack
        self._follower_id = None

    async def poll(self):
        """Returns the high watermark, or None after an error."""
        leader_id = await self.find_leader()
        wanted = {"partition": self._index, "fetch_offset": self.position, "partition_max_bytes": FETCH_BYTES}
        topics = [{"topic": self._topic, "partitions": [wanted | {"current_leader_epoch": self.leader_epoch}]}]
        fields = {"topics": topics, "rack_id": self._rack, "isolation_level": self.isolation_level}
        request = request_of("fetch", replica_id=-1, max_wait=500, min_bytes=1, **fields)
        responses = await self.ask_broker(self._follower_id or leader_id, "fetch", [request])
        fetched = responses[0].responses[0].partitions[0] if responses else None
        if fetched is not None and error_of(fetched) in ("OFFSET_OUT_OF_RANGE", "CORRUPT_MESSAGE"):
            raise Anomaly("failed read", f"{self.name} got {error_of(fetched)} at {self.position}")
        if fetched is None or error_of(fetched) != "NONE":
            self._follower_id = None
            await self.back_off()
            return None
        if fetched.preferred_read_replica >= 0:
            self._follower_id = fetched.preferred_read_replica
        self.take(fetched)
        return fetched.high_watermark

    def take(self, fetched):
        self.records += [(record.offset, record.value) for record in read_records(fetched.records)]
        self.position = len(self.records)

    async def read_up_to(self, offset):
        while self.position < offset:
            await self.poll()


class CommittedConsumer(Consumer):
    isolation_level = READ_COMMITTED

    def take(self, fetched):
        records = [(each.offset, each.value) for each in committed_records(fetched.records, aborted_of(fetched))]
        self._cluster.history.note_committed_read(self.name, self.partition, records)
        if fetched.records:
            self.position = end_offset_of(fetched.records)


def aborted_of(fetched):
    return [(each.producer_id, each.first_offset) for each in fetched.aborted_transactions or []]


def committed_records(data, aborted):
    """Of one fetch, as Java's consumer sifts it. `aborted` has pairs of a producer id and a first offset."""
    records, aborting, upcoming = [], set(), sorted(aborted, key=lambda each: -each[1])
    for batch in split_batches(data or b""):
        attributes, producer_id = struct.unpack_from(">21xh20xq", batch)
        while producer_id >= 0 and upcoming and upcoming[-1][1] < end_offset_of(batch):
            aborting.add(upcoming.pop()[0])
        if attributes & _CONTROL_BIT:
            if any(each.key == _ABORT_KEY for each in read_records(batch)):
                aborting.discard(producer_id)
        elif not (attributes & _TRANSACTIONAL_BIT and producer_id in aborting):
            records += read_records(batch)
    return records


class OffsetWatcher(Client):
    def __init__(self, *place, isolation_level=READ_UNCOMMITTED):
        super().__init__(*place)
        self._isolation_level = isolation_level

    async def ask(self):
        """Returns the latest offset, or None after an error."""
        leader_id = await self.find_leader()
        wanted = {"partition_index": self._index, "timestamp": LATEST, "current_leader_epoch": self.leader_epoch}
        topics = [{"name": self._topic, "partitions": [wanted]}]
        request = request_of("list_offsets", replica_id=-1, topics=topics, isolation_level=self._isolation_level)
        for response in await self.ask_broker(leader_id, "list_offsets", [request]):
            if error_of(found := response.topics[0].partitions[0]) == "NONE":
                self._cluster.history.latest_offsets[*self.partition, self._isolation_level].append(found.offset)
                return found.offset
        await self.back_off()
        return None

    async def insist(self):
        while (offset := await self.ask()) is None:
            pass
        return offset
