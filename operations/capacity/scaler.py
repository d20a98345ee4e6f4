"""Publishes the nodes that are needed, and with a hook brings the cluster to them.

The hook adds nodes with the next ids, and removes those with the highest. A broker is drained before it is told to.
"""

import asyncio
import logging
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress

from headrace_core.generated.controller_pb2 import DrainRequest, DrainStep, SteerRequest
from headrace_core.generated.metadata_pb2 import Cause
from headrace_core.generated.operations_pb2 import Capacity
from headrace_core.metadata.image import Node
from headrace_core.roles import Role
from operations.capacity.needs import Need, demand_on_brokers, demand_on_gateways
from operations.helm import Helm
from operations.monitor.traffic import Traffic

_HOOK_TIMEOUT_S = 300
_REPEAT_AFTER_S = 60
_SURVEYS_BEFORE_A_FIGURE = 2

log = logging.getLogger(__name__)


class Scaler:
    def __init__(self, helm: Helm, traffic: Traffic) -> None:
        self.capacity: Capacity | None = None
        self._helm = helm
        self._traffic = traffic
        self._of_brokers, self._of_gateways = Need(), Need()
        self._own_drains: set[int] = set()
        self._last_call: tuple[Sequence[int], float] = (), 0

    def assess(self) -> None:
        helm, settings, now_s = self._helm, self._helm.settings, self._helm.clock()
        brokers, gateways = helm.serving(Role.DATA_PLANE), helm.serving(Role.GATEWAY)
        if not brokers or not gateways or self._traffic.survey_count < _SURVEYS_BEFORE_A_FIGURE:
            return
        demand = demand_on_brokers(helm.image, brokers, self._traffic, helm.settings_of)
        found = Capacity(scarcest=demand.resource, headroom=max(0, 1 - demand.nodes / len(brokers)))
        found.brokers = sum(not each.draining for each in self._registered(Role.DATA_PLANE))
        widest = max((len(each.target) for topic in helm.image.topics.values() for each in topic.partitions), default=1)
        needed = min(self._of_brokers.note(demand, found.brokers, now_s, settings), settings.capacity_max_brokers)
        found.brokers_needed = max(needed, widest, settings.capacity_min_brokers or settings.cluster_brokers)
        found.gateways = len(self._registered(Role.GATEWAY))
        demand = demand_on_gateways(gateways, self._traffic, helm.settings_of)
        needed = min(self._of_gateways.note(demand, found.gateways, now_s, settings), settings.capacity_max_gateways)
        found.gateways_needed = max(needed, settings.capacity_min_gateways or min(2, settings.cluster_brokers))
        self.capacity = found

    async def step(self) -> None:
        if (capacity := self.capacity) is None or not self._helm.settings.capacity_hook:
            return
        reason = f"{capacity.brokers_needed} brokers and {capacity.gateways_needed} gateways were needed"
        brokers = await self._brokers_to_run(capacity.brokers_needed, reason)
        gateways = await self._gateways_to_run(capacity.gateways_needed, reason)
        if (brokers, gateways) != (len(self._registered(Role.DATA_PLANE)), len(self._registered(Role.GATEWAY))):
            await self._call_hook(brokers, gateways)

    async def _brokers_to_run(self, needed: int, reason: str) -> int:
        """Takes the next step towards that many. A broker that is down or that somebody else drains stays."""
        brokers = self._registered(Role.DATA_PLANE)
        last, lacking = brokers[-1], needed - sum(not each.draining for each in brokers)
        if lacking > 0 and last.draining and last.id in self._own_drains and last.is_active:
            await self._drain(last, DrainStep.DRAIN_STEP_UNDO, reason)
        elif lacking > 0:
            return len(brokers) + lacking
        elif not last.draining and lacking < 0 and self._can_go(last) and all(each.is_active for each in brokers):
            self._own_drains.add(last.id)
            await self._drain(last, DrainStep.DRAIN_STEP_START, reason)
        elif last.draining and self._can_go(last) and not self._has_replicas(last):
            if not last.fenced:
                return len(brokers) - 1
            await self._drain(last, DrainStep.DRAIN_STEP_FORGET, reason)
        return len(self._registered(Role.DATA_PLANE))

    async def _gateways_to_run(self, needed: int, reason: str) -> int:
        """Where they share their processes with brokers, they come and go with those."""
        gateways = self._registered(Role.GATEWAY)
        if not gateways or gateways[-1].is_broker or not self._can_go(gateways[-1]):
            return len(gateways)
        if len(gateways) > needed and gateways[-1].fenced:
            await self._drain(gateways[-1], DrainStep.DRAIN_STEP_FORGET, reason)
        return needed

    def _registered(self, role: Role) -> list[Node]:
        return [node for _, node in sorted(self._helm.image.nodes.items()) if role in node.roles]

    def _can_go(self, node: Node) -> bool:
        return Role.CONTROLLER not in node.roles

    def _has_replicas(self, broker: Node) -> bool:
        return any(
            broker.id in each.replicas for topic in self._helm.image.topics.values() for each in topic.partitions
        )

    async def _drain(self, node: Node, step: DrainStep.ValueType, reason: str) -> None:
        written = round(self._traffic.nodes[node.id].write_rate)
        throttle = self._helm.settings.balancer_throttle_bytes_per_second + written
        drain = DrainRequest(node_id=node.id, step=step, throttle_bytes_per_s=throttle)
        await self._helm.steer(SteerRequest(cause=Cause.CAUSE_CAPACITY, reason=reason, drain=drain))

    async def _call_hook(self, brokers: int, gateways: int) -> None:
        counts, called_s = self._last_call
        if counts == (brokers, gateways) and self._helm.clock() - called_s < _REPEAT_AFTER_S:
            return
        log.info("Asking the capacity hook for %d brokers and %d gateways.", brokers, gateways)
        command = [
            *shlex.split(self._helm.settings.capacity_hook),
            "--brokers",
            str(brokers),
            "--gateways",
            str(gateways),
        ]
        if (failure := await _run(command)) is not None:
            log.warning("The capacity hook has failed: %s.", failure)
        self._last_call = (brokers, gateways), self._helm.clock()


async def _run(command: Sequence[str]) -> str | None:
    """Returns what went wrong."""
    try:
        hook = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.DEVNULL, stdout=sys.stderr)
    except OSError as error:
        return f"{command[0]}: {error.strerror}"
    try:
        async with asyncio.timeout(_HOOK_TIMEOUT_S):
            return f"it exited with status {status}" if (status := await hook.wait()) else None
    except TimeoutError:
        return f"it did not end within {_HOOK_TIMEOUT_S} s"
    finally:
        with suppress(ProcessLookupError):
            hook.kill()
        await hook.wait()
