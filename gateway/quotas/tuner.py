"""While tenants are active, works out in rounds how much each may use through this gateway."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from gateway.cluster import Cluster
from gateway.quotas import capacity, shares
from gateway.quotas.ledger import MUTATION, Meter
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.controller_pb2 import SwapUsageRequest, Usage
from headrace_core.generated.node_pb2 import MeasureLoadRequest
from headrace_core.roles import Role
from headrace_core.rpc.methods import MEASURE_LOAD, SWAP_USAGE
from headrace_core.security.quotas import Key
from headrace_core.settings import Settings
from headrace_core.telemetry import metrics

_ROUND_S = 0.5
_IDLE_AFTER_ROUNDS = 10
_CALL_TIMEOUT_MS = 400


class Tuner:
    """Every gateway divides the same figures in the same way. Without a quorum, it goes by the others' last word."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._ledger = cluster.ledger
        self._id = cluster.settings.node_id
        self._idle_rounds = Counter[Meter]()
        self._of_others: Sequence[Usage] = []
        self._request_time: dict[int, capacity.RequestTime] = {}
        self._capacities: dict[tuple[str, int], float] = {}
        self.full_node_ids: set[int] = set()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        ledger = self._ledger
        while True:
            await ledger.has_active.wait()
            read_at_s = ledger.clock()
            while ledger.active:
                await asyncio.sleep(_ROUND_S)
                began_s, read_at_s = read_at_s, ledger.clock()
                await self._tune(self._read_meters(read_at_s - began_s))
            ledger.has_active.clear()

    def read_metrics(self) -> list[metrics.Reading]:
        return [metrics.BROKER_LIMIT(each, quota=key, node=node) for (key, node), each in self._capacities.items()]

    def _read_meters(self, elapsed_s: float) -> dict[Meter, Usage]:
        """Those that are under a limit which others share. It starts them all anew."""
        now_s, usages, image = self._ledger.clock(), {}, self._cluster.view.image
        has_node_limits = any(
            capacity.limits_bytes(each) or capacity.limits_time(each) for each in map(self._settings_of, image.nodes)
        )
        for meter in self._ledger.active:
            is_hungry = meter.was_throttled or (meter.share.limit < math.inf and meter.share.delay_s(now_s) > 0)
            self._idle_rounds[meter] = 0 if meter.used or is_hungry else self._idle_rounds[meter] + 1
            quota = self._quota_of(meter.tenant, meter.key)
            if self._idle_rounds[meter] >= _IDLE_AFTER_ROUNDS:
                meter.is_active = False
                del self._idle_rounds[meter]
            elif meter.key == MUTATION or (quota == math.inf and not has_node_limits):
                meter.share.change_limit(quota, now_s)
            else:
                usages[meter] = self._usage_of(meter, elapsed_s, is_hungry)
            meter.used, meter.copied, meter.was_throttled = 0.0, 0.0, False
        self._ledger.active = [meter for meter in self._ledger.active if meter.is_active]
        return usages

    def _usage_of(self, meter: Meter, elapsed_s: float, is_hungry: bool) -> Usage:
        usage = Usage(gateway_id=self._id, broker_id=meter.broker_id, tenant=meter.tenant, key=meter.key)
        usage.rate, usage.copy_rate, usage.is_hungry = meter.used / elapsed_s, meter.copied / elapsed_s, is_hungry
        return usage

    async def _tune(self, own: Mapping[Meter, Usage]) -> None:
        usages = list(own.values())
        node_ids = {node_id for usage in usages for node_id in shares.nodes_of(usage)}
        usages += await self._swap(usages) if own else []
        await self._find_capacities(node_ids, usages)
        now_s = self._ledger.clock()
        for meter, limit in zip(own, shares.divide(usages, self._quota_of, self._capacities), strict=False):
            meter.share.change_limit(limit, now_s)
        self.full_node_ids = shares.full_nodes(usages, self._capacities)

    async def _swap(self, own: Sequence[Usage]) -> Sequence[Usage]:
        nodes = self._cluster.view.image.nodes.values()
        others = {node.id for node in nodes if Role.GATEWAY in node.roles and not node.fenced} - {self._id}
        if others:
            with suppress(Unavailable, Refusal):
                request = SwapUsageRequest(gateway_id=self._id, usages=own)
                response = await self._cluster.controller.call_once(SWAP_USAGE, request, _CALL_TIMEOUT_MS)
                heard = {each.gateway_id for each in response.usages}
                kept = [each for each in self._of_others if response.is_partial and each.gateway_id not in heard]
                self._of_others = [*response.usages, *kept]
        return [each for each in self._of_others if each.gateway_id in others]

    async def _find_capacities(self, node_ids: set[int], usages: Sequence[Usage]) -> None:
        at_nodes: dict[int, list[Usage]] = defaultdict(list)
        for usage in usages:
            for node_id in shares.nodes_of(usage):
                at_nodes[node_id].append(usage)
        timed = [each for each in sorted(node_ids) if capacity.limits_time(self._settings_of(each))]
        self._request_time = {each: self._request_time.get(each) or capacity.RequestTime() for each in timed}
        await asyncio.gather(*(self._measure(each, at_nodes[each]) for each in timed))
        found: dict[tuple[str, int], float] = {(Key.REQUEST, each): self._request_time[each].limit for each in timed}
        broker_count = len(self._cluster.view.image.live_brokers())
        for node_id in node_ids & {each.broker_id for each in usages}:
            for key, limit in capacity.for_bytes(self._settings_of(node_id), at_nodes[node_id], broker_count).items():
                found[key, node_id] = limit
        self._capacities = {place: limit for place, limit in found.items() if limit < math.inf}

    async def _measure(self, node_id: int, usages: Sequence[Usage]) -> None:
        if (node := self._cluster.view.image.nodes.get(node_id)) is None:
            return
        request_time, transport = self._request_time[node_id], self._cluster.controller.transport
        try:
            load = await transport.call(node.address, MEASURE_LOAD, MeasureLoadRequest(), _CALL_TIMEOUT_MS)
        except Unavailable:
            request_time.back_off()
        else:
            request_time.note(load, self._settings_of(node_id), usages)

    def _quota_of(self, tenant: str, key: str) -> float:
        known = self._cluster.view.image.tenants.get(tenant)  # Another gateway's image may be ahead.
        return math.inf if known is None else known.limit(Key(key))

    def _settings_of(self, node_id: int) -> Settings:
        return self._cluster.configs.of_broker(self._cluster.view.image, node_id)
