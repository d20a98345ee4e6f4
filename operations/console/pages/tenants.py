"""Each tenant's use against its quotas. A tenant cannot see its own limits, so this is for operators."""

import math
from collections import Counter
from typing import NamedTuple

from aiohttp import web

from headrace_core.generated.operations_pb2 import TenantUse
from headrace_core.roles import Role
from headrace_core.security.acls import Operation, Resource
from headrace_core.security.quotas import Key
from operations.console.tables import Column, tabulate
from operations.console.visit import Visit

_COLUMNS = [
    Column("Tenant", "name"),
    Column("Produced", "produced.used"),
    Column("Consumed", "consumed.used"),
    Column("Request time", "time.used"),
    Column("Partitions", "partitions.used"),
    Column("Groups", "groups.used"),
    Column("Connections", "connections.used"),
    Column("State", "throttled"),
]


class Use(NamedTuple):
    used: float
    limit: float

    @property
    def is_limited(self) -> bool:
        return self.limit < math.inf

    @property
    def share(self) -> float:
        return max(self.used, 0) / self.limit


class TenantRow(NamedTuple):
    name: str
    broker_ids: list[int]
    produced: Use
    consumed: Use
    time: Use
    """In cores."""
    partitions: Use
    groups: Use
    connections: Use
    throttled: float


async def show(visit: Visit) -> web.Response:
    visit.viewer.require_operator()
    visit.viewer.require(Operation.DESCRIBE_CONFIGS, Resource.CLUSTER)
    report, census = await visit.sources.report(), await visit.console.census()
    image, uses, partitions = census.image, {each.tenant: each for each in report.tenants}, Counter[str]()
    for topic in census.topics:
        partitions[topic.tenant] += len(topic.partitions)
    groups, live = Counter(each.tenant for each in report.groups), {node.id for node in image.live_brokers()}
    gateway_count = max(1, len(image.serving(Role.GATEWAY)))

    def measured(amount: float) -> float:
        return -1 if visit.sources.lacks_monitor else amount

    def row_of(name: str) -> TenantRow:
        """Request time is limited at each broker and connections at each gateway, so those limits are summed."""
        tenant, use = image.tenants[name], uses.get(name, TenantUse())
        rates = {key: measured(use.rates.get(key, 0)) for key in (Key.PRODUCE, Key.FETCH, Key.REQUEST)}
        return TenantRow(
            name,
            sorted(tenant.broker_ids),
            Use(rates[Key.PRODUCE], tenant.limit(Key.PRODUCE)),
            Use(rates[Key.FETCH], tenant.limit(Key.FETCH)),
            Use(rates[Key.REQUEST] / 100, tenant.limit(Key.REQUEST) / 100 * max(1, len(live))),
            Use(partitions[name], tenant.limit(Key.PARTITIONS)),
            Use(measured(groups[name]), tenant.limit(Key.GROUPS)),
            Use(measured(use.connections), tenant.limit(Key.CONNECTIONS) * gateway_count),
            measured(use.throttled),
        )

    rows = (row_of(name) for name, tenant in image.tenants.items() if not tenant.is_deleted)
    return visit.render("tenants", tenants=await tabulate(visit, rows, _COLUMNS, lambda row: row.name, "name"))
