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
from operations.console.pages.lags import (
    LAG_COLUMNS,
    MAX_MEASURED,
    TRENDS,
    lag_of,
    survey_groups,
    total_lag,
    visible_offsets,
)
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
    call = GroupCall(tenant=viewer.tenant, list=Plain()).SerializeToString()
    report, listings, progress = await asyncio.gather(
        visit.sources.report(), visit.sources.ask_shards(shards, call, GroupReply.FromString), survey_groups(visit)
    )
    statuses = {e.group_id: e for e in report.groups if e.tenant == viewer.tenant and e.group_id in progress}
    listed = [each for reply in listings for each in reply.groups]
    described = {each.group_id for each in listed if viewer.may(Operation.DESCRIBE, Resource.GROUP, each.group_id)}
    committed = {
        name: await visible_offsets(visit, progress.get(name, GroupProgress()))
        async for name in in_turns(described, PER_TURN // 10)
    }
    # The monitor's figures are of all a group's topics, so they are only for a viewer who sees all of those.
    judged = {name: statuses[name] for name, (_, own) in committed.items() if name in statuses and all(own.values())}
    is_large = sum(len(offsets) for offsets, _ in committed.values()) > MAX_MEASURED
    measured = {name: offsets for name, (offsets, _) in committed.items() if not (is_large and name in judged)}
    ends, rows = await visit.sources.offsets(list({key for own in measured.values() for key in own})), []
    async for group in in_turns(listed, PER_TURN // 10):
        if (name := group.group_id) in described:
            status = judged.get(name, GroupStatus(lag_s=-1))
            lags = (lag_of(offset, ends.get(key, -1)) for key, offset in measured.get(name, {}).items())
            lag = total_lag(lags) if name in measured else status.lag_records
            topics = sorted(each.name for each in committed[name][1].values() if each)
            rows.append(GroupRow(name, status.trend, group.state, topics, lag, status.lag_s, status.unowned))
        elif viewer.sees_cluster:
            rows.append(GroupRow(group.group_id, Trend.TREND_UNSPECIFIED, group.state, [], -1, -1, 0))

    def words_of(row: GroupRow) -> str:
        return " ".join([row.id, TRENDS[row.trend][0], row.state, *row.topics])

    return visit.render("groups", groups=await tabulate(visit, rows, _GROUPS, words_of, "id"), trends=TRENDS)
