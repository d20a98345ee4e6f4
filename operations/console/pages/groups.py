"""The groups, and one group's offsets, members and rebalances. Lag is measured now; its trend is the monitor's."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from aiohttp import web

from headrace_core.generated.groups_pb2 import (
    FetchOffsets,
    GroupCall,
    GroupProgress,
    GroupReply,
    Plain,
    Rebalance,
    Trigger,
)
from headrace_core.generated.operations_pb2 import GroupStatus, PartitionStatus, Trend
from headrace_core.metadata.image import PartitionKey, Topic
from headrace_core.security.acls import Operation, Resource
from headrace_core.tasks import in_turns
from operations.console.census import PER_TURN
from operations.console.problems import Problem
from operations.console.tables import Column, tabulate
from operations.console.visit import Visit

_TRENDS = {
    Trend.TREND_UNSPECIFIED: ("not judged", "idle"),
    Trend.TREND_OK: ("ok", "good"),
    Trend.TREND_FALLING_BEHIND: ("falling behind", "warn"),
    Trend.TREND_STALLED: ("stalled", "bad"),
    Trend.TREND_STOPPED: ("stopped", "bad"),
}
_LAG = [Column("Lag", "lag", is_number=True), Column("Lag in time", "lag_s", is_number=True)]
_GROUPS = [
    Column("Group", "id"),
    Column("Status", "trend"),
    Column("State", "state"),
    Column("Topics", "topics"),
    *_LAG,
]
_OFFSETS = [
    Column("Topic", "topic"),
    Column("Partition", "number", is_number=True),
    Column("Status", "trend"),
    Column("Committed", "committed", is_number=True),
    Column("End", "end", is_number=True),
    *_LAG,
]
_MEMBERS = [Column("Member", "member_id"), Column("Client id", "client_id"), Column("Host", "client_host")]
_REBALANCES = [
    Column("Started (UTC)", "rebalance.number"),
    Column("Took", "rebalance.duration_ms"),
    Column("Trigger", "trigger"),
    Column("Members", "rebalance.member_count", is_number=True),
    Column("Moved", "rebalance.move_count", is_number=True),
]


class GroupRow(NamedTuple):
    id: str
    trend: "Trend.ValueType"
    state: str
    topics: list[str]
    lag: int
    lag_s: float
    unowned: int


class OffsetRow(NamedTuple):
    topic: str
    number: int
    trend: "Trend.ValueType"
    committed: int
    end: int
    lag: int
    lag_s: float
    is_unowned: bool


class RebalanceRow(NamedTuple):
    rebalance: Rebalance
    trigger: str


async def show_all(visit: Visit) -> web.Response:
    viewer, shards = visit.viewer, visit.console.services.groups
    calls = GroupCall(tenant=viewer.tenant, list=Plain()), GroupCall(survey=Plain())
    report, listings, surveys = await asyncio.gather(
        visit.sources.report(),
        visit.sources.ask_shards(shards, calls[0].SerializeToString(), GroupReply.FromString),
        visit.sources.ask_shards(shards, calls[1].SerializeToString(), GroupReply.FromString),
    )
    statuses = {each.group_id: each for each in report.groups if each.tenant == viewer.tenant}
    progress = {each.group_id: each for reply in surveys for each in reply.progress if each.tenant == viewer.tenant}
    listed = [each for reply in listings for each in reply.groups]
    described = {each.group_id for each in listed if viewer.may(Operation.DESCRIBE, Resource.GROUP, each.group_id)}
    committed = {name: await _committed(visit, progress.get(name, GroupProgress())) for name in described}
    ends = await visit.sources.offsets(list({key for own, _ in committed.values() for key in own}))
    rows = []
    async for group in in_turns(listed, PER_TURN // 10):
        if group.group_id in described:
            offsets, topics = committed[group.group_id]
            status = statuses.get(group.group_id, GroupStatus()) if None not in topics.values() else GroupStatus()
            lag = _total(_lag(offset, ends.get(key, -1)) for key, offset in offsets.items())
            names, lag_s = sorted(each.name for each in topics.values() if each), status.lag_s if status.trend else -1
            rows.append(GroupRow(group.group_id, status.trend, group.state, names, lag, lag_s, status.unowned))
        elif viewer.sees_cluster:
            rows.append(GroupRow(group.group_id, Trend.TREND_UNSPECIFIED, group.state, [], -1, -1, 0))

    def words_of(row: GroupRow) -> str:
        return " ".join([row.id, _TRENDS[row.trend][0], row.state, *row.topics])

    return visit.render("groups", groups=await tabulate(visit, rows, _GROUPS, words_of, "id"), trends=_TRENDS)


async def show(visit: Visit) -> web.Response:
    viewer, group_id, sources = visit.viewer, visit.raw_text("id"), visit.sources
    viewer.require(Operation.DESCRIBE, Resource.GROUP, group_id)
    if not visit.console.services.groups.all_shards():
        raise Problem(404, "There is no such group.")
    (group,) = (await sources.ask_group(GroupCall(tenant=viewer.tenant, group_id=group_id, describe=Plain()))).groups
    report, fetched, history = await asyncio.gather(
        sources.report(detailed_group_id=group_id),
        sources.ask_group(
            GroupCall(tenant=viewer.tenant, group_id=group_id, generation=-1, fetch_offsets=FetchOffsets())
        ),
        sources.ask_group(GroupCall(tenant=viewer.tenant, group_id=group_id, history=Plain())),
    )
    status = next((each for each in report.groups if (each.tenant, each.group_id) == (viewer.tenant, group_id)), None)
    rows = await _offset_rows(visit, GroupProgress(offsets=fetched.offsets), status or GroupStatus())
    rebalances = [
        RebalanceRow(each, Trigger.Name(each.trigger).removeprefix("TRIGGER_").replace("_", " ").lower())
        for each in history.rebalances
    ]
    members = [each.identity for each in group.members]
    return visit.render(
        "group",
        group=group,
        trends=_TRENDS,
        trend=max((each.trend for each in rows), default=Trend.TREND_UNSPECIFIED),
        lag=_total(each.lag for each in rows),
        lag_s=max((each.lag_s for each in rows), default=-1),
        topic_names=sorted({each.topic for each in rows})[:1000],
        offsets=await tabulate(visit, rows, _OFFSETS, lambda row: f"{row.topic}/{row.number} {_TRENDS[row.trend][0]}"),
        members=await tabulate(
            visit,
            members,
            _MEMBERS,
            lambda each: f"{each.member_id} {each.client_id} {each.client_host}",
            name="m",
            page_size=20,
        ),
        rebalances=await tabulate(
            visit,
            rebalances,
            _REBALANCES,
            lambda row: f"{row.trigger} {row.rebalance.member}",
            "-rebalance.number",
            "r",
            20,
        ),
        longest_ms=max([1, *(each.duration_ms for each in history.rebalances)]),
    )


async def _offset_rows(visit: Visit, progress: GroupProgress, status: GroupStatus) -> list[OffsetRow]:
    """The monitor also knows the partitions that a member has been given, and has not committed for."""
    judged = {(each.topic_id, each.partition): each async for each in in_turns(status.partitions, PER_TURN)}
    offsets, topics = await _committed(visit, progress, judged)
    ends, rows, unjudged = await visit.sources.offsets(list(offsets)), [], PartitionStatus(lag_s=-1)
    async for key, offset in in_turns(offsets.items(), PER_TURN):
        own, end, topic = judged.get(key, unjudged), ends.get(key, -1), topics[key[0]]
        assert topic is not None
        rows.append(OffsetRow(topic.name, key[1], own.trend, offset, end, _lag(offset, end), own.lag_s, own.is_unowned))
    return sorted(rows)


async def _committed(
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


def _lag(committed: int, end: int) -> int:
    return -1 if min(committed, end) < 0 else max(0, end - committed)


def _total(lags: Iterable[int]) -> int:
    known = [each for each in lags if each >= 0]
    return sum(known) if known else -1
