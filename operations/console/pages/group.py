"""One group's offsets, members and rebalances."""

import asyncio
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from aiohttp import web

from headrace_core.consumer_payloads import CONSUMER, assigned_partitions
from headrace_core.enum_names import in_words
from headrace_core.generated.groups_pb2 import (
    FetchOffsets,
    GroupCall,
    GroupDescription,
    GroupProgress,
    Identity,
    MemberDescription,
    Plain,
    Rebalance,
    Trigger,
)
from headrace_core.generated.operations_pb2 import GroupStatus, PartitionStatus, Trend
from headrace_core.security.acls import Operation, Resource
from headrace_core.tasks import in_turns
from operations.console.census import PER_TURN
from operations.console.pages.lags import LAG_COLUMNS, MAX_MEASURED, TRENDS, lag_of, total_lag, visible_offsets
from operations.console.problems import Problem
from operations.console.tables import Column, tabulate
from operations.console.visit import Visit

_OFFSETS = [
    Column("Topic", "topic"),
    Column("Partition", "number", is_number=True),
    Column("Status", "trend"),
    Column("Committed", "committed", is_number=True),
    Column("End", "end", is_number=True),
    *LAG_COLUMNS,
]
_MEMBERS = [
    Column("Member", "identity.member_id"),
    Column("Client id", "identity.client_id"),
    Column("Host", "identity.client_host"),
    Column("Partitions", "topics"),
]
_REBALANCES = [
    Column("Started (UTC)", "rebalance.number"),
    Column("Took", "rebalance.duration_ms"),
    Column("Trigger", "trigger"),
    Column("Members", "rebalance.member_count", is_number=True),
    Column("Moved", "rebalance.move_count", is_number=True),
]


class OffsetRow(NamedTuple):
    topic: str
    number: int
    trend: "Trend.ValueType"
    committed: int
    end: int
    lag: int
    lag_s: float
    is_unowned: bool


class MemberRow(NamedTuple):
    identity: Identity
    topics: list[tuple[str, list[int]]]

    def words(self) -> str:
        own = self.identity
        return " ".join([own.member_id, own.client_id, own.client_host, *(name for name, _ in self.topics)])


class RebalanceRow(NamedTuple):
    rebalance: Rebalance
    trigger: str

    def words(self) -> str:
        return f"{self.trigger} {self.rebalance.member} {self.rebalance.reason}"


async def show(visit: Visit) -> web.Response:
    viewer, group_id, sources = visit.viewer, visit.raw_text("id"), visit.sources
    viewer.require(Operation.DESCRIBE, Resource.GROUP, group_id)
    if not visit.console.services.groups.all_shards():
        raise Problem(404, "There is no such group.")
    (group,) = (await sources.ask_group(GroupCall(tenant=viewer.tenant, group_id=group_id, describe=Plain()))).groups
    report, history = await asyncio.gather(
        sources.report(detailed_group_id=group_id),
        sources.ask_group(GroupCall(tenant=viewer.tenant, group_id=group_id, history=Plain())),
    )
    found = (each for each in report.groups if (each.tenant, each.group_id) == (viewer.tenant, group_id))
    status = next(found, GroupStatus())
    is_large = len(status.partitions) > MAX_MEASURED
    rows = sorted(await (_surveyed_rows(visit, status) if is_large else _measured_rows(visit, group_id, status)))
    rebalances = [RebalanceRow(each, in_words(Trigger, each.trigger)) for each in history.rebalances]
    members = (_member_row(visit, group, each) for each in group.members)
    return visit.render(
        "group",
        group=group,
        trends=TRENDS,
        trend=max((each.trend for each in rows), default=Trend.TREND_UNSPECIFIED),
        lag=total_lag(each.lag for each in rows),
        lag_s=max((each.lag_s for each in rows), default=-1),
        topic_names=sorted({each.topic for each in rows})[:1000],
        offsets=await tabulate(visit, rows, _OFFSETS, lambda row: f"{row.topic}/{row.number} {TRENDS[row.trend][0]}"),
        members=await tabulate(visit, members, _MEMBERS, MemberRow.words, name="m", page_size=20),
        rebalances=await tabulate(visit, rebalances, _REBALANCES, RebalanceRow.words, "-rebalance.number", "r", 20),
        longest_ms=max([1, *(each.duration_ms for each in history.rebalances)]),
    )


async def _surveyed_rows(visit: Visit, status: GroupStatus) -> list[OffsetRow]:
    @cache
    def name_of(topic_id: bytes) -> str:
        topic = visit.image.topics.get(topic_id)
        return topic.name if topic is not None and visit.viewer.sees(topic) else ""

    rows = []
    async for each in in_turns(status.partitions, PER_TURN):
        if name := name_of(each.topic_id):
            offsets = each.committed_offset, each.end_offset
            rows.append(
                OffsetRow(name, each.partition, each.trend, *offsets, lag_of(*offsets), each.lag_s, each.is_unowned)
            )
    return rows


async def _measured_rows(visit: Visit, group_id: str, status: GroupStatus) -> list[OffsetRow]:
    """The monitor also knows the partitions that a member has been given, and has not committed for."""
    call = GroupCall(tenant=visit.viewer.tenant, group_id=group_id, generation=-1, fetch_offsets=FetchOffsets())
    progress = GroupProgress(offsets=(await visit.sources.ask_group(call)).offsets)
    judged = {(each.topic_id, each.partition): each async for each in in_turns(status.partitions, PER_TURN)}
    offsets, topics = await visible_offsets(visit, progress, judged)
    ends, rows, unjudged = await visit.sources.offsets(list(offsets)), [], PartitionStatus(lag_s=-1)
    async for key, offset in in_turns(offsets.items(), PER_TURN):
        own, end, topic = judged.get(key, unjudged), ends.get(key, -1), topics[key[0]]
        assert topic is not None
        rows.append(
            OffsetRow(topic.name, key[1], own.trend, offset, end, lag_of(offset, end), own.lag_s, own.is_unowned)
        )
    return rows


def _member_row(visit: Visit, group: GroupDescription, member: MemberDescription) -> MemberRow:
    image, viewer, indexes = visit.image, visit.viewer, defaultdict[str, list[int]](list)
    for name, index in assigned_partitions(member.assignment) or [] if group.protocol_type == CONSUMER else []:
        indexes[name].append(index)
    for share in member.consumer.assigned.topics:
        if share.topic_id in image.topics:
            indexes[image.topics[share.topic_id].name] += share.partitions
    found = (image.topics_by_name.get((viewer.tenant, name)) for name in sorted(indexes))
    return MemberRow(
        member.identity, [(each.name, sorted(indexes[each.name])) for each in found if each and viewer.sees(each)]
    )
