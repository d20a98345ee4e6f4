"""One instance's time in charge: its rounds, and what it has found."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator

from headrace_core.enum_names import label_of
from headrace_core.generated.controller_pb2 import PartitionId
from headrace_core.generated.operations_pb2 import BrokerVitals, GroupStatus, ReportRequest, ReportResponse, Trend
from headrace_core.roles import Role
from headrace_core.tasks import race, whenever
from headrace_core.telemetry import metrics
from operations.balancer.service import Balancer
from operations.capacity.scaler import Scaler
from operations.helm import Helm
from operations.monitor.canary import Canary
from operations.monitor.demotions import Demotions
from operations.monitor.surveys import GroupWatch, survey_nodes
from operations.monitor.traffic import Traffic

_INTERVALS_PER_SURVEY = 5
_MAX_GROUP_SERIES = 1000


class Watch:
    """Each kind of round has a task of its own, so that a node that does not answer holds up no other kind."""

    def __init__(self, helm: Helm) -> None:
        self._helm = helm
        self._interval_s = helm.settings.monitor_interval_ms / 1000
        self._canary, self._demotions, self._groups = Canary(helm), Demotions(helm), GroupWatch(helm)
        self._traffic = Traffic()
        self._scaler = Scaler(helm, self._traffic)
        self._may_scale, self._may_balance = asyncio.Event(), asyncio.Event()
        self.balancer = Balancer(helm, self._traffic)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        await race(
            self._every(1, self._canary.probe),
            self._every(1, self._demotions.check),
            self._every(_INTERVALS_PER_SURVEY, self._survey),
            self._every(_INTERVALS_PER_SURVEY, self._groups.survey),
            whenever(self._may_scale, self._scaler.step),
            whenever(self._may_balance, self._balance),
        )

    def report(self, request: ReportRequest) -> ReportResponse:
        settings = self._helm.settings
        return ReportResponse(
            node_id=settings.node_id,
            region=settings.cluster_region,
            canary=self._canary.report(),
            brokers=(self._vitals_of(each.id, request.charts_brokers) for each in self._helm.image.live_brokers()),
            topics=self._traffic.of_topics(set(request.charted_topic_ids)),
            groups=(_as_wanted(each, request) for each in self._groups.trends.statuses),
            unconsumed=self._unconsumed(),
            tenants=self._traffic.tenants,
            capacity=self._scaler.capacity,
            balancer=self.balancer.report(),
        )

    def read_metrics(self) -> Iterator[metrics.Reading]:
        yield from self._canary.read_metrics()
        for broker in self._helm.image.live_brokers():
            yield metrics.BROKER_DELAY(self._demotions.outliers.delay_s(broker.id), broker=broker.id)
            yield metrics.BROKER_DEMOTED(int(broker.demoted), broker=broker.id)
        for each in sorted(self._groups.trends.statuses, key=lambda each: -each.trend)[:_MAX_GROUP_SERIES]:
            labels = {"tenant": each.tenant, "group": each.group_id[: metrics.MAX_LABEL_CHARACTERS]}
            yield metrics.GROUP_STATUS(1, status=label_of(Trend, each.trend), **labels)
            yield metrics.GROUP_LAG_TIME(each.lag_s, **labels)
        yield metrics.UNCONSUMED(len(self._unconsumed()))
        yield metrics.BALANCER_MOVES(self.balancer.moves_made)
        if (capacity := self._scaler.capacity) is not None:
            yield metrics.NODES_NEEDED(capacity.brokers_needed, role=Role.DATA_PLANE)
            yield metrics.NODES_NEEDED(capacity.gateways_needed, role=Role.GATEWAY)
            yield metrics.HEADROOM(capacity.headroom)

    async def _every(self, intervals: int, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            await work()
            await asyncio.sleep(intervals * self._interval_s)

    async def _survey(self) -> None:
        self._traffic.note(await survey_nodes(self._helm))
        self._scaler.assess()
        self._may_scale.set()
        self._may_balance.set()

    async def _balance(self) -> None:
        if await self.balancer.step():
            await asyncio.sleep(self._interval_s)
            self._may_balance.set()

    def _vitals_of(self, broker_id: int, is_charted: bool) -> BrokerVitals:
        use = self._traffic.nodes[broker_id]
        return BrokerVitals(
            broker_id=broker_id,
            delay_s=self._demotions.outliers.delay_s(broker_id),
            busy_share=use.busy_share,
            log_bytes=use.log_bytes,
            free_bytes=use.free_bytes,
            flows=self._traffic.flows_of_broker(broker_id, is_charted),
        )

    def _unconsumed(self) -> list[PartitionId]:
        keys = self._traffic.unconsumed(self._helm.clock() - self._helm.settings.monitor_window_ms / 1000)
        return [PartitionId(topic_id=topic_id, partition=index) for topic_id, index in keys]


def _as_wanted(status: GroupStatus, request: ReportRequest) -> GroupStatus:
    if request.HasField("detailed_group_id") and request.detailed_group_id == status.group_id:
        return status
    brief = GroupStatus()
    brief.CopyFrom(status)
    brief.ClearField("partitions")
    return brief
