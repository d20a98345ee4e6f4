"""Produce: validates each batch and hands it to its leader, in the order of arrival."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Final

from gateway.diskless.writer import MAX_BATCHES, Request
from gateway.exchange import Api, Exchange
from gateway.leader_hints import LeaderHints
from gateway.lookup import Lookup
from gateway.protocol.generated.produce import (
    API_KEY,
    FLEXIBLE_FROM,
    VERSIONS,
    BatchIndexAndErrorMessage,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceResponse,
)
from gateway.quotas.ledger import PRODUCE
from gateway.refused_partitions import GAP_PAUSES_S
from gateway.tallies import Traffic
from gateway.traces import ProducedBatch
from headrace_core.broker.interface import Append, refused_with_its_request
from headrace_core.buffers import Slice
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import TransactionTag
from headrace_core.metadata.image import SEQUENCER, PartitionKey, Topic
from headrace_core.records.batch import ZSTD, Batch
from headrace_core.records.validation import (
    RecordsRefused,
    check_framing,
    check_records,
    find_faults,
    is_cheap_to_check,
    needs_recompression,
    recompress,
)
from headrace_core.security.acls import Operation, Resource
from headrace_core.telemetry import spans
from headrace_core.timing import in_thread
from headrace_core.topic_config import TopicConfig

_WRITE: Final = Operation.WRITE  # Looking a member up in its enum is slow.
_ZSTD_FROM_VERSION: Final = 7
_ABORTABLE_FROM_VERSION: Final = 11
_TRANSACTION_VERSION_2_FROM_VERSION: Final = 12
_BY_TOPIC_ID_FROM_VERSION: Final = 13
_MAX_RECORDS_BLAMED: Final = 1000
_MAX_BYTES_CHECKED_ON_THE_LOOP: Final = 4 * 1024 * 1024
_MAX_EXPANDED_ON_THE_LOOP: Final = 2 * 1024 * 1024
_MAX_TAG_CHARACTERS: Final = 4 * 1024 * 1024


def produce(request: ProduceRequest, exchange: Exchange) -> Coroutine[Any, Any, None] | None:
    throttle = exchange.session.throttle
    throttle.count(PRODUCE, exchange.size)
    throttle.hold_if_over(PRODUCE)
    exchange.session.has_worked = True
    production = _Production(request, exchange)
    lookup = Lookup(exchange.session, _WRITE, exchange.version >= _BY_TOPIC_ID_FROM_VERSION)
    production.route(lookup)
    if lookup.in_doubt or production.lacks_room() or not production.check_if_cheap():
        return _produce_after_waiting(production, lookup)
    production.append()
    return None


async def _produce_after_waiting(production: "_Production", lookup: Lookup) -> None:
    if lookup.in_doubt:
        await lookup.settle_doubt()
        production.route(lookup)
    await in_thread(production.check)
    if production.lacks_room():
        await lookup.session.cluster.diskless.writer.until_room()
    production.append()


class _Production:
    """One request on its way: `route`, then `check`, then `append`. It answers when its last write has an outcome."""

    def __init__(self, request: ProduceRequest, exchange: Exchange) -> None:
        self._is_cheap = True
        self._request: Final = request
        self._exchange: Final = exchange
        self._cluster: Final = exchange.session.cluster
        self._response = ProduceResponse()
        self._writes: list[_Write] = []
        self._led_elsewhere: list[PartitionKey] = []
        self._diskless: list[_Write] = []
        self._has_refused_diskless = False
        self._unsettled = 0
        self._first_error: ErrorCode | None = None

    def route(self, lookup: Lookup) -> None:
        """Finds each batch's partition and checks its framing. It may be repeated."""
        self._response.responses, self._writes, self._led_elsewhere, self._first_error = [], [], [], None
        self._diskless, self._has_refused_diskless = [], False
        self._is_cheap = self._exchange.size <= _MAX_BYTES_CHECKED_ON_THE_LOOP
        session, name = self._exchange.session, self._request.transactional_id or ""
        is_denied = name != "" and not session.may(_WRITE, Resource.TRANSACTIONAL_ID, name)
        for data in self._request.topic_data:
            topic = lookup.topic(data.name, data.topic_id)
            results = TopicProduceResponse(name=data.name, topic_id=data.topic_id)
            if data.partition_data:
                self._response.responses.append(results)
            for part in data.partition_data:
                result = PartitionProduceResponse(index=part.index, base_offset=-1)
                results.partition_responses.append(result)
                error = lookup.error(topic, part.index)
                if is_denied:
                    self.refuse(result, Refusal(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED))
                elif not -1 <= self._request.acks <= 1:
                    self.refuse(result, Refusal(ErrorCode.INVALID_REQUIRED_ACKS))
                elif error is not None:
                    self.refuse(result, Refusal(error))
                    if topic is not None and 0 <= part.index < len(topic.partitions):
                        self._led_elsewhere.append((topic.id, part.index))
                elif topic is not None:
                    self._plan(lookup, topic, part.records, result)
                if result.error_code != 0 and topic is not None and topic.is_diskless:
                    self._has_refused_diskless = True

    def lacks_room(self) -> bool:
        return len(self._diskless) > 0 and not self._cluster.diskless.writer.has_room

    def check_if_cheap(self) -> bool:
        """Returns whether it checked every batch. A small one may still expand far, and then it gives up."""
        if not self._is_cheap:
            return False
        now_ms = self._cluster.now_ms()
        for write in self._writes:
            write.check(now_ms, min(self._cluster.max_expanded_bytes, _MAX_EXPANDED_ON_THE_LOOP // len(self._writes)))
            if write.refusal is not None:
                return False
        return True

    def check(self) -> None:
        """Checks each batch's content. It touches nothing shared, so it may run in a thread."""
        now_ms, room = self._cluster.now_ms(), _MAX_RECORDS_BLAMED
        for write in self._writes:
            write.check(now_ms, self._cluster.max_expanded_bytes)
            if room > 0 and isinstance(write.refusal, RecordsRefused):
                room -= write.blame_records(now_ms, room)

    def append(self) -> None:
        for partition in self._led_elsewhere:
            self.note_failure(partition, Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER))
        writes, self._writes = self._writes, []
        self._unsettled = len(writes) + 1
        for write in writes:
            if write.producers_trace:
                write.continue_trace(self._exchange)
            if write.refusal is None:
                write.refusal = self._objection_to(write)
            if write.server_id != SEQUENCER:
                self._send_to_leader(write)
        if self._diskless:
            self._send_to_store()
        self.settle_one()

    def refuse(self, result: PartitionProduceResponse, refusal: Refusal) -> None:
        is_too_new = (
            refusal.code == ErrorCode.TRANSACTION_ABORTABLE and self._exchange.version < _ABORTABLE_FROM_VERSION
        )
        result.error_code = ErrorCode.INVALID_TXN_STATE if is_too_new else refusal.code
        result.error_message = refusal.message or None
        self._first_error = self._first_error or refusal.code

    def note_failure(self, partition: PartitionKey, refusal: Refusal) -> Refusal:
        return self._exchange.session.refused_partitions.note_failure(partition, refusal, self._exchange.number)

    def hold_for_gap(self, write: "_Write") -> bool:
        """Returns whether it will be tried again. The writer of diskless batches has done that already."""
        if not self._exchange.session.is_agent or write.server_id == SEQUENCER or write.gaps_met == len(GAP_PAUSES_S):
            return False
        asyncio.get_running_loop().call_later(GAP_PAUSES_S[write.gaps_met], self._send_again, write)
        write.gaps_met += 1
        return True

    def settle_one(self) -> None:
        self._unsettled -= 1
        if self._unsettled > 0:
            return
        if self._request.acks != 0:
            if self._first_error is not None:
                _add_leader_hints(self._response, LeaderHints(self._exchange.session))
            self._exchange.answer(self._response)
        elif self._first_error is None:
            self._exchange.stay_silent()
        else:  # Closing is the only way to make such a producer refresh its metadata.
            self._exchange.hang_up(f"a Produce request with acks=0 failed with {self._first_error.name}")

    def _objection_to(self, write: Append) -> Refusal | None:
        return self._exchange.session.refused_partitions.find((write.topic_id, write.partition), self._exchange.number)

    def _send_again(self, write: "_Write") -> None:
        write.refusal = self._objection_to(write)
        self._send_to_leader(write)

    def _send_to_leader(self, write: "_Write") -> None:
        session, broker = self._exchange.session, self._cluster.brokers.get(write.server_id)
        if write.refusal is None and session.is_agent:
            write.refusal = session.refused_partitions.note_leader((write.topic_id, write.partition), write.server_id)
        if write.refusal is not None:
            write.fail(write.refusal)
        elif broker is None:
            write.fail(Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER))
        else:
            session.throttle.count_copies(len(write.batch.data) * write.follower_count)
            broker.append(write)

    def _send_to_store(self) -> None:
        """All of them, or none."""
        session, now_ms = self._exchange.session, self._cluster.now_ms()
        writes, self._diskless = self._diskless, []
        partitions = {(each.topic_id, each.partition) for each in writes}
        if len(partitions) < len(writes) or len(writes) > MAX_BATCHES:
            message = f"A request has at most one batch for each of at most {MAX_BATCHES} diskless partitions."
            for write in writes:
                write.refusal = Refusal(ErrorCode.INVALID_REQUEST, message)
        if self._has_refused_diskless or any(each.refusal is not None for each in writes):
            for write in writes:
                write.fail(write.refusal or refused_with_its_request())
            return
        for write in writes:
            write.stamp(now_ms)
        self._cluster.diskless.writer.submit(Request(session.tenant, writes, session, self._objection_to))

    def _plan(self, lookup: Lookup, topic: Topic, records: Slice | None, result: PartitionProduceResponse) -> None:
        leader = topic.partitions[result.index].leader
        config = lookup.known.config_of(topic, leader)
        try:
            batch = check_framing(Slice.copy_of(b"") if records is None else records, config.max_message_bytes)
            if batch.codec == ZSTD and self._exchange.version < _ZSTD_FROM_VERSION:
                raise Refusal(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs version 7 of Produce.")
            tag = self._transaction_tag() if batch.is_transactional else None
            if self._exchange.session.throttle.limits_producers and batch.producer_id >= 0:
                self._exchange.session.throttle.admit_producer(tag.transactional_id if tag else batch.producer_id)
        except Refusal as refusal:
            self.refuse(result, refusal)
            return
        self._is_cheap = self._is_cheap and is_cheap_to_check(batch) and not needs_recompression(batch, config)
        write = _Write(self, self._request, topic, batch, config, result, self._cluster.tallies.of_topic(topic.id))
        write.transaction = tag
        self._writes.append(write)
        if leader == SEQUENCER:
            self._diskless.append(write)

    def _transaction_tag(self) -> TransactionTag:
        name = self._request.transactional_id
        if not name:
            raise Refusal(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, "The request has no transactional id.")
        if len(name) * len(self._writes) > _MAX_TAG_CHARACTERS:  # Each batch takes a copy to its leader.
            raise Refusal(ErrorCode.INVALID_REQUEST, "The transactional id is too long for so many batches.")
        is_version_2 = self._exchange.version >= _TRANSACTION_VERSION_2_FROM_VERSION
        return TransactionTag(transactional_id=name, is_version_2=is_version_2)


def _add_leader_hints(response: ProduceResponse, hints: LeaderHints) -> None:
    for topic in response.responses:
        for result in topic.partition_responses:
            if (now := hints.find(topic.name, topic.topic_id, result.index, result.error_code)) is not None:
                result.current_leader = LeaderIdAndEpoch(leader_id=now.leader, leader_epoch=now.leader_epoch)
    response.node_endpoints = [
        NodeEndpoint(node_id=each.broker.id, host=each.host, port=each.port, rack=each.broker.rack or None)
        for each in hints.endpoints.values()
    ]


class _Write(Append):
    def __init__(
        self,
        production: _Production,
        request: ProduceRequest,
        topic: Topic,
        batch: Batch,
        config: TopicConfig,
        result: PartitionProduceResponse,
        traffic: Traffic,
    ) -> None:
        partition = topic.partitions[result.index]
        super().__init__(topic.id, result.index, partition.leader_epoch, batch, request.acks, request.timeout_ms)
        self.server_id: Final = partition.leader
        self.follower_count: Final = len(partition.replicas) - 1
        self._config: Final = config
        self.refusal: Refusal | None = None
        self._production: Final = production
        self._result: Final = result
        self._traffic: Final = traffic
        self._topic_name: Final = topic.name
        self.gaps_met = 0
        self.producers_trace = ""
        self._traced: ProducedBatch | None = None

    def check(self, now_ms: int, max_expanded_bytes: int) -> None:
        try:
            check_records(self.batch, self._config, now_ms, max_expanded_bytes)
            self.producers_trace = self.batch.traceparent
            if needs_recompression(self.batch, self._config):
                self.batch = recompress(self.batch, self._config, max_expanded_bytes)
            self.refusal = None
        except Refusal as refusal:
            self.refusal = refusal

    def stamp(self, now_ms: int) -> None:
        """What a leader would do."""
        if self._config.message_timestamp_type == "LogAppendTime":
            self.batch.set_max_timestamp(now_ms, log_append_time=True)

    def blame_records(self, now_ms: int, at_most: int) -> int:
        """Returns how many it named (KIP-467)."""
        self._result.record_errors = [
            BatchIndexAndErrorMessage(batch_index=index, batch_index_error_message=fault)
            for index, fault in find_faults(self.batch, self._config, now_ms, at_most).items()
        ]
        return len(self._result.record_errors)

    def continue_trace(self, exchange: Exchange) -> None:
        if spans.admits(spans.Subject.PRODUCE) and spans.is_valid(self.producers_trace):
            self._traced = ProducedBatch(exchange, self._topic_name, self.partition, self.batch, self.producers_trace)
            self.traceparent = self._traced.traceparent

    def succeed(self, base_offset: int, append_time_ms: int, log_start_offset: int) -> None:
        if self._traced is not None:
            self._traced.succeed(base_offset)
        self._traffic.produced_bytes += len(self.batch.data)
        self._traffic.produced_records += self.batch.record_count
        self._result.base_offset = base_offset
        self._result.log_append_time_ms = append_time_ms
        self._result.log_start_offset = log_start_offset
        self._production.settle_one()

    def fail(self, refusal: Refusal) -> None:
        if refusal.code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER and self._production.hold_for_gap(self):
            return
        if self._traced is not None:
            self._traced.fail(refusal.code)
        self._production.refuse(self._result, self._production.note_failure((self.topic_id, self.partition), refusal))
        self._production.settle_one()


# librdkafka before 2.11.1 sends everything uncompressed unless version 0 is listed.
API: Api = Api(API_KEY, VERSIONS, FLEXIBLE_FROM, ProduceRequest.read, produce, pipelined=True, advertised_from=0)
