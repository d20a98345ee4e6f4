"""Finds offsets in many partitions of one topic."""

import asyncio
from collections.abc import Sequence

from gateway.apis.fetch import READ_COMMITTED
from gateway.apis.list_offsets import list_offsets
from gateway.http.callers import ask
from gateway.http.problems import NO_PARTITION, Problem
from gateway.http.reads import EARLIEST, LATEST
from gateway.protocol.generated import list_offsets as wire
from gateway.protocol.generated.api_keys import ApiKey
from gateway.protocol.header import RequestHeader
from gateway.session import Session
from headrace_core.metadata.image import Topic

_VERSION = 7
_PARTITIONS_PER_TURN = 500


async def find_held(session: Session, topic: Topic, indexes: Sequence[int], since_ms: int | None) -> dict[int, range]:
    """The committed offsets of each partition that answers, perhaps from a time on. Raises a `Problem`."""
    if absent := [index for index in indexes if not 0 <= index < len(topic.partitions)]:
        raise Problem(NO_PARTITION, f"The topic has no partition {absent[0]}.")
    held = {}
    for first in range(0, len(indexes), _PARTITIONS_PER_TURN):
        share = indexes[first : first + _PARTITIONS_PER_TURN]
        # The ends come first: a record that arrives between the two calls is then not taken for an earlier one.
        ends = await _find(session, topic, share, LATEST)
        for index, start in (await _find(session, topic, share, EARLIEST if since_ms is None else since_ms)).items():
            if index in ends:
                held[index] = range(ends[index] if start < 0 else min(start, ends[index]), ends[index])
        await asyncio.sleep(0)
    return held


async def _find(session: Session, topic: Topic, indexes: Sequence[int], timestamp: int) -> dict[int, int]:
    wanted = [wire.ListOffsetsPartition(partition_index=index, timestamp=timestamp) for index in indexes]
    topics = [wire.ListOffsetsTopic(name=topic.name, partitions=wanted)]
    request = wire.ListOffsetsRequest(isolation_level=READ_COMMITTED, topics=topics)
    header = RequestHeader(ApiKey.LIST_OFFSETS, _VERSION, 0, session.client_id)
    (found,) = (await ask(session, header, list_offsets, request)).topics
    return {each.partition_index: each.offset for each in found.partitions if not each.error_code}
