"""Stores the records of one POST. All that could refuse a record is checked before the first is stored."""

import asyncio
from collections import deque
from dataclasses import dataclass, field

import msgspec

from gateway.apis.produce import produce
from gateway.http.bodies import Body
from gateway.http.callers import ask
from gateway.http.problems import MALFORMED, NO_PARTITION, TOO_LARGE, Problem
from gateway.protocol.generated.api_keys import ApiKey
from gateway.protocol.generated.produce import PartitionProduceData, ProduceRequest, ProduceResponse, TopicProduceData
from gateway.protocol.header import RequestHeader
from gateway.session import Session
from headrace_core.broker.interface import PASSING_REFUSALS
from headrace_core.errors import ErrorCode
from headrace_core.metadata.image import NO_LEADER, Topic
from headrace_core.records.batch import HEADER_BYTES, Batch
from headrace_core.records.partitioning import partition_of
from headrace_core.records.walk import encode_record
from headrace_core.topic_config import TopicConfig

_PRODUCE_VERSION = 12
_TIMEOUT_MS = 10_000
_PAUSES_S = (0.05, 0.1, 0.25, 0.5, 1, 1, 1, 1)  # Longer than a change of leader takes.
_MAX_RECORD_OVERHEAD_BYTES = 21
_LASTING, _PASSING = 1, 2


class Outcome(msgspec.Struct, gc=False):
    partition: int | None = None
    offset: int | None = None
    error_code: int | None = None
    error: str | None = None


@dataclass
class _Draft:
    indexes: list[int] = field(default_factory=list)
    """Of its records in the body."""
    records: list[bytes] = field(default_factory=list)
    size: int = HEADER_BYTES

    def batch(self, now_ms: int) -> Batch:
        return Batch.plain(self.records, now_ms)


def check_for_new_topic(session: Session, body: Body) -> None:
    """So that a body that will be refused creates none. Raises a `Problem`."""
    cluster = session.cluster
    _draft(body, cluster.configs.of_topic(cluster.view.image, ()), cluster.settings.num_partitions, 0)


def check(session: Session, topic: Topic, body: Body) -> None:
    """Raises the `Problem` that `write` would."""
    cluster = session.cluster
    _draft(body, cluster.configs.of_topic(cluster.view.image, topic.overrides), len(topic.partitions), 0)


async def write(session: Session, topic: Topic, body: Body, acks: int) -> list[Outcome]:
    """For each record. Raises a `Problem`, and then nothing is stored."""
    cluster, outcomes = session.cluster, [Outcome()] * len(body.records)
    led = [index for index, each in enumerate(topic.partitions) if each.leader != NO_LEADER]
    keyless = cluster.environment.random.choice(led or range(len(topic.partitions)))  # They then make one batch.
    config = cluster.configs.of_topic(cluster.view.image, topic.overrides, topic.partitions[keyless].leader)
    lines, pauses_s = _draft(body, config, len(topic.partitions), keyless), deque(_PAUSES_S)
    while lines:
        results = (await _send_first_batches(session, topic, lines, acks)).responses[0].partition_responses
        for result in results:
            line = lines[result.index]
            if not result.error_code:
                for offset, index in enumerate(line.popleft().indexes, start=result.base_offset):
                    outcomes[index] = Outcome(result.index, offset)
            elif result.error_code not in PASSING_REFUSALS or not pauses_s or cluster.is_draining:
                failure = _failure(ErrorCode(result.error_code), result.error_message)
                while line:
                    for index in line.popleft().indexes:
                        outcomes[index] = failure
        lines = {index: line for index, line in lines.items() if line}
        if lines and pauses_s and any(each.error_code in PASSING_REFUSALS for each in results):
            await asyncio.sleep(pauses_s.popleft())
    return outcomes


def _draft(body: Body, config: TopicConfig, partition_count: int, keyless: int) -> dict[int, deque[_Draft]]:
    """The batches for each partition."""
    lines: dict[int, deque[_Draft]] = {}
    limit = min(config.max_message_bytes, config.segment_bytes)
    for index, record in enumerate(body.records):
        key, value, partition = record.key, record.value, record.partition
        if partition is None:
            partition = keyless if key is None else partition_of(key, partition_count)
        elif not 0 <= partition < partition_count:
            raise Problem(NO_PARTITION, f"{body.name_of(index)}: the topic has no partition {partition}.")
        if key is None and config.compacts:
            raise Problem(MALFORMED, f"{body.name_of(index)}: it has no key, which a compacted topic needs.")
        size = len(key or b"") + len(value or b"") + _MAX_RECORD_OVERHEAD_BYTES
        if HEADER_BYTES + size > limit:
            message = f"{body.name_of(index)}: it takes {HEADER_BYTES + size} bytes, and the topic allows {limit}."
            raise Problem(TOO_LARGE, message)
        if partition not in lines or lines[partition][-1].size + size > limit:
            lines.setdefault(partition, deque()).append(_Draft())
        draft = lines[partition][-1]
        draft.records.append(encode_record(len(draft.indexes), key, value))
        draft.indexes.append(index)
        draft.size += size
    return lines


async def _send_first_batches(
    session: Session, topic: Topic, lines: dict[int, deque[_Draft]], acks: int
) -> ProduceResponse:
    now_ms = session.cluster.now_ms()
    parts = [PartitionProduceData(index=index, records=line[0].batch(now_ms).data) for index, line in lines.items()]
    data = [TopicProduceData(name=topic.name, partition_data=parts)]
    request = ProduceRequest(transactional_id=None, acks=acks, timeout_ms=_TIMEOUT_MS, topic_data=data)
    header = RequestHeader(ApiKey.PRODUCE, _PRODUCE_VERSION, 0, session.client_id)
    response: ProduceResponse = await ask(session, header, produce, request, sum(len(p.records or b"") for p in parts))
    return response


def _failure(code: ErrorCode, message: str | None) -> Outcome:
    kind = _PASSING if code in PASSING_REFUSALS or code == ErrorCode.REQUEST_TIMED_OUT else _LASTING
    return Outcome(error_code=kind, error=f"{code.name}: {message}" if message else code.name)
