"""What the list of groups and a group's own page share. Trends are the monitor's."""

from collections.abc import Iterable

from headrace_core.generated.groups_pb2 import GroupCall, GroupProgress, GroupReply, Plain
from headrace_core.generated.operations_pb2 import GroupStatus, Trend
from headrace_core.metadata.image import PartitionKey, Topic
from headrace_core.tasks import in_turns
from operations.console.census import PER_TURN
from operations.console.tables import Column
from operations.console.visit import Visit

MAX_MEASURED = 2000
"""Lag is measured for each page. For more partitions than this, the monitor's last survey serves if there is one."""
TRENDS = {
    Trend.TREND_UNSPECIFIED: ("not judged", "idle"),
    Trend.TREND_OK: ("ok", "good"),
    Trend.TREND_FALLING_BEHIND: ("falling behind", "warn"),
    Trend.TREND_STALLED: ("stalled", "bad"),
    Trend.TREND_STOPPED: ("stopped", "bad"),
}
"""In words, and as a tone."""
LAG_COLUMNS = [Column("Lag", "lag", is_number=True), Column("Lag in time", "lag_s", is_number=True)]


async def visible_offsets(
    visit: Visit, progress: GroupProgress, also: Iterable[PartitionKey] = ()
) -> tuple[dict[PartitionKey, int], dict[bytes, Topic | None]]:
    """The offsets in topics that the viewer sees, and all of the group's topics, of which an unseen one is None."""
    offsets, topics = dict.fromkeys(also, -1), dict[bytes, Topic | None]()
    async for each in in_turns(progress.offsets, PER_TURN):
        offsets[each.topic_id, each.partition] = each.offset
    async for topic_id in in_turns(
        {*(key[0] for key in offsets), *(each.topic_id for each in progress.owned)}, PER_TURN
    ):
        topic = visit.image.topics.get(topic_id)
        topics[topic_id] = topic if topic is not None and visit.viewer.sees(topic) else None
    return {key: offset for key, offset in offsets.items() if topics[key[0]]}, topics


async def survey_groups(visit: Visit) -> dict[str, GroupProgress]:
    """Those of the viewer's tenant, by id."""
    shards, call = visit.console.services.groups, GroupCall(survey=Plain()).SerializeToString()
    replies = await visit.sources.ask_shards(shards, call, GroupReply.FromString)
    return {each.group_id: each for reply in replies for each in reply.progress if each.tenant == visit.viewer.tenant}


async def seen_whole(visit: Visit, statuses: Iterable[GroupStatus]) -> list[GroupStatus]:
    """The monitor's figures are of all a group's topics, so they are only for a viewer who sees all of those."""
    progress = await survey_groups(visit)
    return [
        each
        async for each in in_turns(statuses, PER_TURN // 10)
        if each.group_id in progress and all((await visible_offsets(visit, progress[each.group_id]))[1].values())
    ]


def lag_of(committed: int, end: int) -> int:
    return -1 if min(committed, end) < 0 else max(0, end - committed)


def total_lag(lags: Iterable[int]) -> int:
    known = [each for each in lags if each >= 0]
    return sum(known) if known else -1
