"""The list of groups."""

import asyncio
from typing import NamedTuple

from aiohttp import web

from headrace_core.generated.groups_pb2 import (
    GroupCall,
    GroupProgress,
    GroupReply,
    Plain,
)
from headrace_core.generated.operations_pb2 import GroupStatus, Trend
from headrace_core.security.acls import Operation, Resource
from headrace_core.tasks import in_turns
from operations.console.census import PER_TURN
from operations.console.pages.lags import LAG_COLUMNS, TRENDS, lag_of, total_lag, visible_offsets
from operations.console.tables import Column, tabulate
from operations.console.visit import Visit

_GROUPS = [
    Column("Group", "id"),
    Column("Status", "trend"),
    Column("State", "state"),
    Column("Topics", "topics"),
    *LAG_COLUMNS,
]


class GroupRow(NamedTuple):
    id: str
    trend: "Trend.ValueType"
    state: str
    topics: list[str]
    lag: int
    lag_s: float
    unowned: int


async def show(visit: Visit) -> web.Response:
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
    committed = {name: await visible_offsets(visit, progress.get(name, GroupProgress())) for name in described}
    ends = await visit.sources.offsets(list({key for own, _ in committed.values() for key in own}))
    rows = []
    async for group in in_turns(listed, PER_TURN // 10):
        if group.group_id in described:
            offsets, topics = committed[group.group_id]
            status = statuses.get(group.group_id, GroupStatus()) if None not in topics.values() else GroupStatus()
            lag = total_lag(lag_of(offset, ends.get(key, -1)) for key, offset in offsets.items())
            names, lag_s = sorted(each.name for each in topics.values() if each), status.lag_s if status.trend else -1
            rows.append(GroupRow(group.group_id, status.trend, group.state, names, lag, lag_s, status.unowned))
        elif viewer.sees_cluster:
            rows.append(GroupRow(group.group_id, Trend.TREND_UNSPECIFIED, group.state, [], -1, -1, 0))

    def words_of(row: GroupRow) -> str:
        return " ".join([row.id, TRENDS[row.trend][0], row.state, *row.topics])

    return visit.render("groups", groups=await tabulate(visit, rows, _GROUPS, words_of, "id"), trends=TRENDS)
