"""OffsetFetch. Up to version 7 it is about one group, in messages of another shape."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from gateway import coordinators, groups
from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import offset_fetch as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import GroupCall
from headrace_core.security.acls import Operation

_TOP_LEVEL_ERROR_FROM_VERSION = 2
_BATCHED_FROM_VERSION = 8
_BY_TOPIC_ID_FROM_VERSION = 10
_NO_OFFSET = messages.CommittedOffset(offset=-1, leader_epoch=-1)
_UNSTABLE = messages.CommittedOffset(offset=-1, leader_epoch=-1)  # Told apart by identity.


async def offset_fetch(request: wire.OffsetFetchRequest, exchange: Exchange) -> wire.OffsetFetchResponse:
    if exchange.version >= _BATCHED_FROM_VERSION:
        distinct = {group.group_id: group for group in request.groups}.values()
        return wire.OffsetFetchResponse(groups=[await _fetch(group, request, exchange) for group in distinct])
    group = wire.OffsetFetchRequestGroup(group_id=request.group_id, topics=None)
    if request.topics is not None:
        group.topics = [
            wire.OffsetFetchRequestTopics(name=each.name, partition_indexes=each.partition_indexes)
            for each in request.topics
        ]
    fetched = await _fetch(group, request, exchange)
    if fetched.error_code and exchange.version < _TOP_LEVEL_ERROR_FROM_VERSION:
        fetched.topics = [_topic(each, {}, fetched.error_code) for each in group.topics or []]
    return wire.OffsetFetchResponse(error_code=fetched.error_code, topics=list(map(_in_old_shape, fetched.topics)))


async def _fetch(
    group: wire.OffsetFetchRequestGroup, request: wire.OffsetFetchRequest, exchange: Exchange
) -> wire.OffsetFetchResponseGroup:
    if group.topics is not None:
        group.topics = _without_repeats(group.topics)
    call = GroupCall(
        group_id=group.group_id,
        member=messages.Identity(member_id=group.member_id or ""),
        generation=group.member_epoch,
        fetch_offsets=messages.FetchOffsets(must_be_stable=request.require_stable),
    )
    try:
        lookup = await coordinators.look_up(
            exchange, Operation.DESCRIBE, ((each.name, each.topic_id, 0) for each in group.topics or [])
        )
        for each in group.topics or []:
            if (topic := lookup.topic(each.name, each.topic_id)) is not None:
                call.fetch_offsets.wanted.topics.add(topic_id=topic.id, partitions=each.partition_indexes)
        found: dict[bytes, dict[int, messages.CommittedOffset]] = defaultdict(dict)
        reply = await groups.ask(exchange, call, needs=Operation.DESCRIBE)
        for offset in reply.offsets:
            found[offset.topic_id][offset.partition] = offset
        for share in reply.unstable:
            for index in share.partitions:
                if group.topics is not None or index in found.get(share.topic_id, ()):
                    found[share.topic_id][index] = _UNSTABLE
        if group.topics is None:
            lookup = await coordinators.look_up(exchange, Operation.DESCRIBE, (("", topic_id, 0) for topic_id in found))
    except Refusal as refusal:
        return _refused(group, refusal.code)
    response = wire.OffsetFetchResponseGroup(group_id=group.group_id)
    for each in _all_of(found, lookup) if group.topics is None else group.topics:
        topic = lookup.topic(each.name, each.topic_id)
        is_unknown_id = topic is None and exchange.version >= _BY_TOPIC_ID_FROM_VERSION
        code = lookup.absence if lookup.is_denied else ErrorCode.UNKNOWN_TOPIC_ID if is_unknown_id else ErrorCode.NONE
        response.topics.append(_topic(each, {} if topic is None else found[topic.id], code))
    return response


def _refused(group: wire.OffsetFetchRequestGroup, code: ErrorCode) -> wire.OffsetFetchResponseGroup:
    """librdkafka never reads a newly assigned partition unless this makes it ask again.

    It does so after COORDINATOR_LOAD_IN_PROGRESS, and after STALE_MEMBER_EPOCH for the partitions that are listed.
    """
    if code == ErrorCode.COORDINATOR_NOT_AVAILABLE:
        code = ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
    listed = [_topic(each, {}, code) for each in group.topics or []] if code == ErrorCode.STALE_MEMBER_EPOCH else []
    return wire.OffsetFetchResponseGroup(group_id=group.group_id, error_code=code, topics=listed)


def _without_repeats(topics: list[wire.OffsetFetchRequestTopics]) -> list[wire.OffsetFetchRequestTopics]:
    """An offset's metadata can be a thousand times as large as the request for it."""
    merged: dict[tuple[str, bytes], dict[int, None]] = defaultdict(dict)
    for each in topics:
        merged[each.name, each.topic_id].update(dict.fromkeys(each.partition_indexes))
    return [
        wire.OffsetFetchRequestTopics(name=name, topic_id=topic_id, partition_indexes=list(indexes))
        for (name, topic_id), indexes in merged.items()
    ]


def _all_of(found: Mapping[bytes, Iterable[int]], lookup: Lookup) -> list[wire.OffsetFetchRequestTopics]:
    return [
        wire.OffsetFetchRequestTopics(name=topic.name, topic_id=topic.id, partition_indexes=sorted(indexes))
        for topic_id, indexes in found.items()
        if (topic := lookup.topic("", topic_id)) is not None
    ]


def _topic(
    asked: wire.OffsetFetchRequestTopics, offsets: Mapping[int, messages.CommittedOffset], error_code: int
) -> wire.OffsetFetchResponseTopics:
    partitions = [
        wire.OffsetFetchResponsePartitions(
            partition_index=index,
            committed_offset=(offset := offsets.get(index, _NO_OFFSET)).offset,
            committed_leader_epoch=offset.leader_epoch,
            metadata=offset.metadata,
            error_code=ErrorCode.UNSTABLE_OFFSET_COMMIT if offset is _UNSTABLE else error_code,
        )
        for index in asked.partition_indexes
    ]
    return wire.OffsetFetchResponseTopics(name=asked.name, topic_id=asked.topic_id, partitions=partitions)


def _in_old_shape(topic: wire.OffsetFetchResponseTopics) -> wire.OffsetFetchResponseTopic:
    partitions = [
        wire.OffsetFetchResponsePartition(
            partition_index=each.partition_index,
            committed_offset=each.committed_offset,
            committed_leader_epoch=each.committed_leader_epoch,
            metadata=each.metadata,
            error_code=each.error_code,
        )
        for each in topic.partitions
    ]
    return wire.OffsetFetchResponseTopic(name=topic.name, partitions=partitions)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.OffsetFetchRequest.read, offset_fetch)
