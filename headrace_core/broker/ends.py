"""Where many partitions end, with one call to each leader."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from headrace_core.broker.interface import Broker
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.data_plane_pb2 import Landmark, OffsetQuery
from headrace_core.metadata.image import MetadataImage, PartitionKey

_BROKER_TIMEOUT_S = 1.0


async def find_ends(
    keys: Iterable[PartitionKey],
    image: MetadataImage,
    brokers: Mapping[int, Broker],
    landmark: "Landmark.ValueType" = Landmark.LANDMARK_LATEST,
) -> dict[PartitionKey, int]:
    """A partition whose leader does not answer is left out."""
    by_leader = defaultdict(list)
    for topic_id, index in keys:
        if (partition := image.partition(topic_id, index)) is not None:
            query = OffsetQuery(topic_id=topic_id, partition=index, leader_epoch=partition.leader_epoch)
            query.landmark = landmark
            by_leader[partition.leader, image.topics[topic_id].tenant if partition.is_diskless else ""].append(query)
    ends = {}

    async def ask(leader: int, queries: list[OffsetQuery]) -> None:
        if (broker := brokers.get(leader)) is None:
            return
        with suppress(Unavailable, Refusal, TimeoutError):
            async with asyncio.timeout(_BROKER_TIMEOUT_S):
                results = await broker.list_offsets(queries)
            for query, result in zip(queries, results, strict=True):
                if not result.error_code:
                    ends[query.topic_id, query.partition] = result.offset

    await asyncio.gather(*(ask(leader, queries) for (leader, _), queries in by_leader.items()))
    return ends
