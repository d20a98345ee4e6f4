"""A transactional producer of either flow, and a reader of the offsets that it commits."""

import asyncio
import itertools
from collections import Counter

from tests.batches import Record, build_batch
from tests.history import Anomaly
from tests.simulation.clients import TIMEOUT_MS, Client
from tests.transactions import OLD_FLOW
from tests.wire import error_of, request_of

INPUT = "orders"
"""The topic for whose first partition offsets are committed."""
_IN_DOUBT = {"DISCONNECTED", "COORDINATOR_NOT_AVAILABLE", "REQUEST_TIMED_OUT"}
_PASSING = _IN_DOUBT | {
    *("CONCURRENT_TRANSACTIONS", "COORDINATOR_LOAD_IN_PROGRESS", "NOT_COORDINATOR", "NOT_LEADER_OR_FOLLOWER"),
    *("NOT_ENOUGH_REPLICAS", "NOT_ENOUGH_REPLICAS_AFTER_APPEND", "KAFKA_STORAGE_ERROR", "UNKNOWN_TOPIC_OR_PARTITION"),
}
_FINAL = {
    *("NONE", "PRODUCER_FENCED", "INVALID_PRODUCER_EPOCH", "INVALID_PRODUCER_ID_MAPPING", "INVALID_TXN_STATE"),
    *("TRANSACTION_ABORTABLE", "ILLEGAL_GENERATION", "UNKNOWN_MEMBER_ID"),
}


class Transactor(Client):
    """One instance. Each step repeats its request until the answer is final, and returns that error."""

    def __init__(self, cluster, transactional_id, flow, timeout_ms=600_000, instance=0):
        super().__init__(cluster, f"{transactional_id}.{instance}", None, None)
        self.transactional_id, self.flow, self.timeout_ms = transactional_id, flow, timeout_ms
        self.group = f"group of {transactional_id}"
        self.id, self.epoch = -1, -1
        self.transaction = None
        self.is_replaced = False
        self.has_stray_request = False
        """One of this epoch may still arrive, and the old flow would take it for part of the next transaction."""
        self.passing_errors = []
        self._numbers = itertools.count()
        self._sequences = Counter()
        self._added = set()
        self._writers = {}

    @property
    def identity(self):
        return {"transactional_id": self.transactional_id, "producer_id": self.id, "producer_epoch": self.epoch}

    def init_request(self):
        return request_of("init_producer_id", transaction_timeout=self.timeout_ms, **self.identity)

    async def init(self):
        request = self.init_request()
        error, answer, _ = await self._insist(lambda: self.call("init_producer_id", request))
        if error == "NONE":
            self._adopt(answer)
        return error

    def begin(self):
        self.transaction, self._added = self._cluster.history.begin_transaction(), set()
        return self.transaction

    async def add(self, *places):
        """Only the old flow has to."""
        for topic in dict.fromkeys(topic for topic, _ in places) if self.flow is OLD_FLOW else []:
            if indexes := [index for name, index in places if name == topic and (name, index) not in self._added]:
                if (error := await self._add(topic, indexes)) != "NONE":
                    return error
                self._added.update((topic, index) for index in indexes)
        return "NONE"

    async def write(self, place, count=1):
        """Calls for different partitions may run at once, if those have been added."""
        values = [self.new_value() for _ in range(count)]
        sends = [self._cluster.history.begin_send(self.name, place, value, self.transaction) for value in values]
        error, base_offset = await self.produce(place, values)
        for number, send in enumerate(sends if error == "NONE" else []):
            send.succeed(base_offset + number)
        return error

    async def put(self, table, key, deletes=False):
        change = table.begin_change(self.transaction, key, None if deletes else self.new_value())
        error, offset = await self.produce(table.place, [Record(change.value, key)])
        change.offset = offset if error == "NONE" else None
        return error

    async def produce(self, place, records):
        """Returns the error and the first offset."""
        if (error := await self.add(place)) != "NONE":
            return error, -1
        writer = self._writers.setdefault(place, Client(self._cluster, self.name, *place))
        header = {"producer_id": self.id, "producer_epoch": self.epoch, "base_sequence": self._sequences[place]}
        batch = build_batch(records, timestamp_ms=asyncio.get_running_loop().now_ms(), transactional=True, **header)
        self._sequences[place] += len(records)
        data = [{"name": place[0], "partition_data": [{"index": place[1], "records": batch}]}]
        fields = {"transactional_id": self.transactional_id, "acks": -1, "timeout": TIMEOUT_MS, "topic_data": data}
        request = request_of("produce", self.flow.produce, **fields)

        async def attempt():
            responses = await writer.ask_broker(await writer.find_leader(), "produce", [request])
            outcome = responses[0].responses[0].partition_responses[0] if responses else None
            if outcome is None or error_of(outcome) != "NONE":
                writer.leader_id = None
            return ("DISCONNECTED", None) if outcome is None else (error_of(outcome), outcome)

        error, outcome, _ = await self._insist(attempt)
        return error, outcome.base_offset

    async def commit_offset(self, member_id="", generation=-1):
        self.transaction.group = self.group
        if self.flow is OLD_FLOW:
            adding = request_of("add_offsets_to_txn", group_id=self.group, **self.identity)
            if (error := (await self._insist(lambda: self.call("add_offsets_to_txn", adding)))[0]) != "NONE":
                return error
        topics = [{"name": INPUT, "partitions": [{"partition_index": 0, "committed_offset": self.transaction.number}]}]
        fields = self.identity | {"group_id": self.group, "member_id": member_id, "generation_id": generation}
        request = request_of("txn_offset_commit", self.flow.txn_offset_commit, topics=topics, **fields)
        error, _, had_doubt = await self._insist(
            lambda: self.call("txn_offset_commit", request, lambda each: error_of(each.topics[0].partitions[0]))
        )
        self.has_stray_request |= had_doubt
        return error

    def end_request(self, commits):
        return request_of("end_txn", self.flow.end_txn, committed=commits, **self.identity)

    async def end(self, commits):
        transaction, request, was_replaced = self.transaction, self.end_request(commits), self.is_replaced
        if commits:
            transaction.begin_commit()
        error, answer, had_doubt = await self._insist(lambda: self.call("end_txn", request))
        self.has_stray_request |= had_doubt
        if error == "NONE" and commits:
            if was_replaced:
                raise Anomaly("zombie commit", f"{self.name} was replaced, and then committed {transaction}")
            transaction.succeed()
        elif not had_doubt:
            transaction.fail()
        if error == "NONE" and self.flow is not OLD_FLOW:
            self._adopt(answer)
        return error

    def new_value(self):
        return f"{self.name}-{next(self._numbers)}".encode()

    async def call(self, api, request, error=error_of):
        """Once. Returns the error and the response."""
        for response in await self.exchange(self._cluster.any_gateway(), api, [request]):
            return error(response), response
        return "DISCONNECTED", None

    async def _add(self, topic, indexes):
        def worst(response):
            results = response.results_by_topic_v3_and_below[0].results_by_partition
            errors = [each.partition_error_code.name.upper() for each in results]
            return next((each for each in errors if each not in ("NONE", "OPERATION_NOT_ATTEMPTED")), errors[0])

        fields = self.identity | {"topics": [{"name": topic, "partitions": indexes}]}
        request = request_of("add_partitions_to_txn", **{f"v3_and_below_{key}": each for key, each in fields.items()})
        return (await self._insist(lambda: self.call("add_partitions_to_txn", request, worst)))[0]

    async def _insist(self, attempt):
        """Returns the error, the answer, and whether an earlier attempt had an unknown outcome."""
        had_doubt = False
        while True:
            error, answer = await attempt()
            if error in _FINAL:
                return error, answer, had_doubt
            if error not in _PASSING:
                raise Anomaly("unexpected error", f"{self.name} at epoch {self.epoch} got {answer}")
            had_doubt |= error in _IN_DOUBT
            self.passing_errors.append(error)
            await self.back_off()

    def _adopt(self, answer):
        self.id, self.epoch, self.has_stray_request = answer.producer_id, answer.producer_epoch, False
        self._sequences.clear()


class StableFetcher(Client):
    def __init__(self, cluster, group):
        super().__init__(cluster, group, INPUT, 0)

    async def ask(self):
        """Returns the offset, or the error."""
        finish = self._cluster.history.begin_stable_fetch(self.name)
        wanted = [{"group_id": self.name, "topics": [{"name": INPUT, "partition_indexes": [0]}]}]
        (fetched,) = (await self.ask_any("offset_fetch", groups=wanted, require_stable=True)).groups
        found = fetched.topics[0].partitions[0] if error_of(fetched) == "NONE" else fetched
        if error_of(found) != "NONE":
            return error_of(found)
        finish(found.committed_offset)
        return found.committed_offset

    async def insist(self):
        while isinstance(offset := await self.ask(), str):
            await self.back_off()
        return offset
