"""Fetch: one long-poll read at this port's broker, over all the partitions of the consumer's session."""

import asyncio
from typing import Final

from gateway.exchange import Api, Exchange
from gateway.fetch_sessions import FetchSession, Position
from gateway.lookup import Lookup
from gateway.protocol.generated.fetch import (
    API_KEY,
    FLEXIBLE_FROM,
    VERSIONS,
    FetchableTopicResponse,
    FetchRequest,
    FetchResponse,
    PartitionData,
)
from headrace_core.broker.interface import Read
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.metadata.image import Topic

_READ_COMMITTED: Final = 1


async def fetch(request: FetchRequest, exchange: Exchange) -> FetchResponse:
    cluster = exchange.session.cluster
    now = asyncio.get_running_loop().time()
    try:
        session = cluster.fetch_sessions.resolve(request, exchange.version, exchange.session.tenant, now)
    except Refusal as refusal:
        return FetchResponse(error_code=refusal.code)
    positions = list(session.positions.values())
    lookup = Lookup(exchange.session)
    reads = _plan(positions, lookup)
    if lookup.in_doubt:
        await lookup.settle_doubt()
        reads = _plan(positions, lookup)

    served = [read for read in reads if read.error_code == 0]
    if served:
        max_wait_ms = request.max_wait_ms if len(served) == len(reads) else 0  # An error is reported at once.
        max_bytes = min(request.max_bytes, cluster.fetch_max_bytes)
        try:
            await cluster.brokers[lookup.broker_id].read(
                served, max_wait_ms, min(request.min_bytes, max_bytes), max_bytes
            )
        except Unavailable:
            for read in served:
                read.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
    return _respond(request, session, positions, reads)


def _plan(positions: list[Position], lookup: Lookup) -> list[Read]:
    reads: list[Read] = []
    previous: Position | None = None
    topic: Topic | None = None
    for position in positions:
        if previous is None or not _of_one_topic(position, previous):
            topic = lookup.topic(position.topic, position.topic_id)
        previous = position
        index = position.partition
        error = lookup.error(topic, index, position.leader_epoch)
        if error is not None:
            reads.append(Read(b"", index, -1, position.offset, 0))
            reads[-1].error_code = error
        elif topic is not None:
            leader_epoch = topic.partitions[index].leader_epoch
            reads.append(Read(topic.id, index, leader_epoch, position.offset, position.max_bytes))
    return reads


def _respond(
    request: FetchRequest, session: FetchSession, positions: list[Position], reads: list[Read]
) -> FetchResponse:
    """A position that is new has been told nothing, so a full response lists every partition."""
    response = FetchResponse(session_id=session.id)
    previous: Position | None = None
    for position, read in zip(positions, reads):  # noqa: B905 - mypyc compiles only the plain form to a loop.
        has_records = len(read.records) > 0
        if has_records:
            session.send_to_back(position)
        if not position.tell(read.high_watermark, read.log_start_offset, read.error_code != 0) and not has_records:
            continue
        if previous is None or not _of_one_topic(position, previous):
            response.responses.append(FetchableTopicResponse(topic=position.topic, topic_id=position.topic_id))
        previous = position
        response.responses[-1].partitions.append(
            PartitionData(
                partition_index=position.partition,
                error_code=read.error_code,
                high_watermark=read.high_watermark,
                last_stable_offset=read.high_watermark,
                log_start_offset=read.log_start_offset,
                aborted_transactions=[] if request.isolation_level == _READ_COMMITTED else None,
                records=read.records,
            )
        )
    return response


def _of_one_topic(first: Position, second: Position) -> bool:
    return first.topic_id == second.topic_id and first.topic == second.topic


API: Api = Api(API_KEY, VERSIONS, FLEXIBLE_FROM, FetchRequest.read, fetch)
