"""Fetch: one long-poll read over all the partitions of the consumer's session."""

import asyncio
from typing import Final

from gateway.broker_view import NO_BROKER
from gateway.budgets import fetch_allowance
from gateway.exchange import Api, Exchange
from gateway.fetch_sessions import BY_TOPIC_ID_FROM, FIRST_EPOCH, LAST_EPOCH, FetchSession, Position
from gateway.leader_hints import LeaderHints
from gateway.lookup import Lookup
from gateway.protocol.generated.fetch import (
    API_KEY,
    FLEXIBLE_FROM,
    VERSIONS,
    AbortedTransaction,
    FetchableTopicResponse,
    FetchRequest,
    FetchResponse,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionData,
)
from gateway.quotas.ledger import FETCH
from gateway.traces import link_fetch
from headrace_core.broker.interface import Read
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.metadata.image import Topic
from headrace_core.security.acls import Operation

READ_COMMITTED: Final = 1
_FROM_FOLLOWERS_FROM_VERSION: Final = 11
_LEADER_HINTS_FROM_VERSION: Final = 16
_REFUSED_BEFORE_READING: Final = (
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
)


class _Redirect(Read):
    """The leader only checks the offset, which a follower cannot call out of range."""

    def __init__(self, topic_id: bytes, partition: int, leader_epoch: int, offset: int, follower_id: int) -> None:
        super().__init__(topic_id, partition, leader_epoch, offset, 0)
        self.follower_id: Final = follower_id


async def fetch(request: FetchRequest, exchange: Exchange) -> FetchResponse:
    cluster = exchange.session.cluster
    now = asyncio.get_running_loop().time()
    is_throttled = not exchange.session.throttle.may_fetch()
    if is_throttled and request.session_epoch == FIRST_EPOCH:
        request.session_epoch = LAST_EPOCH  # A client takes no session from an empty answer.
    try:
        session = cluster.fetch_sessions.resolve(request, exchange.version, exchange.session.owner, now)
    except Refusal as refusal:
        return FetchResponse(error_code=refusal.code)
    if is_throttled:
        return FetchResponse(session_id=session.id)
    exchange.session.has_worked = True
    positions = list(session.positions.values())
    lookup = Lookup(exchange.session, Operation.READ, exchange.version >= BY_TOPIC_ID_FROM)
    reads = _plan(positions, lookup, exchange.version, request.rack_id)
    if lookup.in_doubt:
        await lookup.settle_doubt()
        reads = _plan(positions, lookup, exchange.version, request.rack_id)
    if not 0 <= request.isolation_level <= READ_COMMITTED:
        for read in reads:
            read.error_code = ErrorCode.INVALID_REQUEST

    if not exchange.session.may_consume():
        for read in reads:
            read.error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED

    served = [read for read in reads if read.error_code == 0]
    # While librdkafka checks an offset with a new leader, it dials a dead address until its next periodic refresh of
    # the metadata. An error on any other partition brings that forward, if it comes without a hint.
    prompts_refresh = len(served) > 0 and exchange.session.take_news_of_lost_addresses()
    if prompts_refresh:
        served.pop().error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
    if served:
        has_news = len(served) < len(reads) or (request.rack_id != "" and _has_redirects(served))
        await _read(request, served, lookup, 0 if has_news else request.max_wait_ms)
    response = _respond(request, session, positions, reads)
    _account_for(served, exchange)
    for read in reads:
        if read.error_code != 0 and exchange.version >= _LEADER_HINTS_FROM_VERSION and not prompts_refresh:
            _add_leader_hints(response, LeaderHints(exchange.session))
            break
    return response


async def _read(request: FetchRequest, reads: list[Read], lookup: Lookup, max_wait_ms: int) -> None:
    session, cluster = lookup.session, lookup.session.cluster
    access_changes = session.access_changes
    if request.isolation_level == READ_COMMITTED:
        for read in reads:
            read.is_isolated = True
    cluster.fetches_in_progress += 1
    allowed = fetch_allowance(cluster.response_budget, cluster.fetches_in_progress, session.last_fetch_bytes)
    max_bytes = session.throttle.max_fetch_bytes(min(request.max_bytes, cluster.fetch_max_bytes, allowed))
    try:
        await lookup.broker.read(reads, max_wait_ms, min(request.min_bytes, max_bytes), max_bytes)
    except Unavailable:
        for read in reads:
            read.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
    finally:
        cluster.fetches_in_progress -= 1
    if session.access_changes != access_changes:
        _withhold_what_is_now_denied(reads, lookup)


def _plan(positions: list[Position], lookup: Lookup, version: int, rack: str) -> list[Read]:
    reads: list[Read] = []
    previous: Position | None = None
    topic: Topic | None = None
    for position in positions:
        if previous is None or not _of_one_topic(position, previous):
            topic = lookup.topic(position.topic, position.topic_id)
        previous = position
        index = position.partition
        error = lookup.error(topic, index, position.leader_epoch, version >= _FROM_FOLLOWERS_FROM_VERSION)
        if error is not None:
            reads.append(Read(b"", index, -1, position.offset, 0))
            reads[-1].error_code = error
        elif topic is not None:
            partition = topic.partitions[index]
            follower_id = lookup.nearer_replica(partition, rack) if rack else NO_BROKER
            if follower_id == NO_BROKER:
                reads.append(Read(topic.id, index, partition.leader_epoch, position.offset, position.max_bytes))
            else:
                reads.append(_Redirect(topic.id, index, partition.leader_epoch, position.offset, follower_id))
    return reads


def _withhold_what_is_now_denied(reads: list[Read], lookup: Lookup) -> None:
    for read in reads:
        if lookup.topic("", read.topic_id) is None:
            read.error_code, read.records = lookup.absence, b""


def _account_for(reads: list[Read], exchange: Exchange) -> None:
    traceparents: list[str] = []
    total = 0
    for read in reads:
        if (size := len(read.records)) > 0:
            exchange.session.cluster.tallies.of_topic(read.topic_id).fetched_bytes += size
            total += size
            if read.traceparents is not None:
                traceparents += read.traceparents
    exchange.session.last_fetch_bytes = total
    if total > 0:
        exchange.session.throttle.count(FETCH, total)
    if traceparents:
        link_fetch(exchange, traceparents)


def _has_redirects(reads: list[Read]) -> bool:
    return any(isinstance(read, _Redirect) for read in reads)


def _respond(
    request: FetchRequest, session: FetchSession, positions: list[Position], reads: list[Read]
) -> FetchResponse:
    """A position that is new has been told nothing, so a full response lists every partition."""
    response = FetchResponse(session_id=session.id)
    previous: Position | None = None
    for position, read in zip(positions, reads):  # noqa: B905 - mypyc compiles only the plain form to a loop.
        follower_id: int = NO_BROKER
        if read.error_code == 0 and read.high_watermark < 0 and position.has_been_told:
            continue  # Its source was slower than the others.
        if read.error_code != 0:
            read.high_watermark = read.stable_offset = read.log_start_offset = -1
        elif isinstance(read, _Redirect):
            follower_id, read.records = read.follower_id, b""
        has_records = len(read.records) > 0
        if has_records:
            session.send_to_back(position)
        is_unserved = read.error_code != 0 or follower_id != NO_BROKER
        if not position.tell(read.high_watermark, read.log_start_offset, is_unserved) and not has_records:
            continue
        if previous is None or not _of_one_topic(position, previous):
            response.responses.append(FetchableTopicResponse(topic=position.topic, topic_id=position.topic_id))
        previous = position
        response.responses[-1].partitions.append(
            PartitionData(
                partition_index=position.partition,
                error_code=read.error_code,
                high_watermark=read.high_watermark,
                last_stable_offset=read.stable_offset,
                log_start_offset=read.log_start_offset,
                aborted_transactions=_aborted_in(read),
                preferred_read_replica=follower_id,
                records=read.records,
            )
        )
    return response


def _aborted_in(read: Read) -> list[AbortedTransaction] | None:
    if read.error_code != 0:
        return [] if read.error_code in _REFUSED_BEFORE_READING else None
    if not read.is_isolated:
        return None
    pairs = read.aborted or []
    return [AbortedTransaction(producer_id=pairs[at], first_offset=pairs[at + 1]) for at in range(0, len(pairs), 2)]


def _add_leader_hints(response: FetchResponse, hints: LeaderHints) -> None:
    for topic in response.responses:
        for result in topic.partitions:
            if (now := hints.find(topic.topic, topic.topic_id, result.partition_index, result.error_code)) is not None:
                result.current_leader = LeaderIdAndEpoch(leader_id=now.leader, leader_epoch=now.leader_epoch)
    response.node_endpoints = [
        NodeEndpoint(node_id=each.broker.id, host=each.host, port=each.port, rack=each.broker.rack or None)
        for each in hints.endpoints.values()
    ]


def _of_one_topic(first: Position, second: Position) -> bool:
    return first.topic_id == second.topic_id and first.topic == second.topic


API: Api = Api(API_KEY, VERSIONS, FLEXIBLE_FROM, FetchRequest.read, fetch)
