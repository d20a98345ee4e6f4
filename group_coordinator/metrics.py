"""The metrics of the shards that one coordinator has loaded. Lag takes a call to each broker that leads."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress

from group_coordinator.groups import Groups
from headrace_core.coordinator.machine import Machine
from headrace_core.errors import Unavailable
from headrace_core.generated.data_plane_pb2 import Landmark, OffsetQuery
from headrace_core.metadata.image import PartitionKey
from headrace_core.services import Services
from headrace_core.telemetry import metrics

_MAX_LAG_SERIES = 1000
_MAX_LABEL_CHARACTERS = 255
_BROKER_TIMEOUT_S = 1.0


async def read_groups(machines: Iterable[Machine], services: Services) -> list[metrics.Reading]:
    groups = [group for machine in machines if isinstance(machine, Groups) for group in machine.groups()]
    ends = await _find_ends({key for group in groups for key in group.offsets.committed}, services)
    lags: Counter[tuple[str, str, str]] = Counter()
    for group in groups:
        for key, committed in group.offsets.committed.items():
            # A client may commit any number. A negative one means none, and could take the lag past OTLP's 64 bits.
            if committed.offset >= 0 and key in ends and (topic := services.view.image.topics.get(key[0])) is not None:
                lags[group.tenant, group.id[:_MAX_LABEL_CHARACTERS], topic.name] += max(0, ends[key] - committed.offset)
    return [
        metrics.GROUPS(len(groups)),
        *(
            metrics.GROUP_LAG(lag, tenant=tenant, group=group_id, topic=topic_name)
            for (tenant, group_id, topic_name), lag in lags.most_common(_MAX_LAG_SERIES)
        ),
    ]


async def _find_ends(keys: Iterable[PartitionKey], services: Services) -> dict[PartitionKey, int]:
    """A partition whose leader does not answer is left out."""
    image, by_leader = services.view.image, defaultdict(list)
    for topic_id, index in keys:
        if (partition := image.partition(topic_id, index)) is not None:
            query = OffsetQuery(topic_id=topic_id, partition=index, leader_epoch=partition.leader_epoch)
            query.landmark = Landmark.LANDMARK_LATEST
            by_leader[partition.leader, image.topics[topic_id].tenant if partition.is_diskless else ""].append(query)
    ends = {}

    async def ask(leader: int, queries: list[OffsetQuery]) -> None:
        if (broker := services.brokers.get(leader)) is None:
            return
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_BROKER_TIMEOUT_S):
                results = await broker.list_offsets(queries)
            for query, result in zip(queries, results, strict=True):
                if not result.error_code:
                    ends[query.topic_id, query.partition] = result.offset

    await asyncio.gather(*(ask(leader, queries) for (leader, _), queries in by_leader.items()))
    return ends
