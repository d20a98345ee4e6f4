"""Publishes the nodes that are needed, and with a hook brings the cluster to them."""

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
from operations.capacity.steps import can_count_brokers, gateways_to_run, registered, step_of_brokers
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
        self._own_drain: int | None = None
        self._last_call: tuple[Sequence[int], float, bool] = (), 0, False  # Its counts, its time, and its success.

    def assess(self) -> None:
        helm, settings, now_s = self._helm, self._helm.settings, self._helm.clock()
        brokers, gateways = helm.image.serving(Role.DATA_PLANE), helm.image.serving(Role.GATEWAY)
        if not brokers or not gateways or self._traffic.survey_count < _SURVEYS_BEFORE_A_FIGURE:
            return
        demand = demand_on_brokers(helm.image, brokers, self._traffic, helm.settings_of)
        found = Capacity(scarcest=demand.resource, headroom=max(0, 1 - demand.nodes / len(brokers)))
        found.brokers = sum(not each.draining for each in registered(helm.image, Role.DATA_PLANE))
        widest = max((len(each.target) for topic in helm.image.topics.values() for each in topic.partitions), default=1)
        needed = min(self._of_brokers.note(demand, found.brokers, now_s, settings), settings.capacity_max_brokers)
        found.brokers_needed = max(needed, widest, settings.capacity_min_brokers or settings.cluster_brokers)
        found.gateways = len(registered(helm.image, Role.GATEWAY))
        demand = demand_on_gateways(gateways, self._traffic, helm.settings_of)
        needed = min(self._of_gateways.note(demand, found.gateways, now_s, settings), settings.capacity_max_gateways)
        found.gateways_needed = max(needed, settings.capacity_min_gateways or min(2, settings.cluster_brokers))
        self.capacity = found

    async def step(self) -> None:
        helm, image = self._helm, self._helm.image
        if (capacity := self.capacity) is None or not helm.settings.capacity_hook:
            return
        if not can_count_brokers(image):
            helm.complain("The capacity hook is not run while the brokers' ids have a gap.")
            return
        reason = f"{capacity.brokers_needed} brokers and {capacity.gateways_needed} gateways were needed"
        brokers, gateways = registered(image, Role.DATA_PLANE), registered(image, Role.GATEWAY)
        if not any(each.draining and each.id == self._own_drain for each in brokers):
            self._own_drain = None
        step = step_of_brokers(image, capacity.brokers_needed, helm.settings.capacity_max_brokers, self._own_drain)
        if step.drain is not None:
            self._own_drain = brokers[-1].id
            await self._drain(brokers[-1], step.drain, reason)
        counts = step.brokers, gateways_to_run(image, capacity.gateways_needed)
        if counts != (len(brokers), len(gateways)) and await self._call_hook(*counts):
            # Only now, or the hook would never hear of a node that had ended by itself.
            for node in brokers[counts[0] :] + gateways[counts[1] :]:
                if node.fenced:
                    await self._drain(node, DrainStep.DRAIN_STEP_FORGET, reason)

    async def _drain(self, node: Node, step: DrainStep.ValueType, reason: str) -> None:
        written = round(self._traffic.nodes[node.id].write_rate)
        throttle = self._helm.settings.balancer_throttle_bytes_per_second + written
        drain = DrainRequest(node_id=node.id, step=step, throttle_bytes_per_s=throttle)
        await self._helm.steer(SteerRequest(cause=Cause.CAUSE_CAPACITY, reason=reason, drain=drain))

    async def _call_hook(self, brokers: int, gateways: int) -> bool:
        """Returns whether it has succeeded with these counts, now or lately."""
        counts, called_s, has_succeeded = self._last_call
        if counts == (brokers, gateways) and self._helm.clock() - called_s < _REPEAT_AFTER_S:
            return has_succeeded
        log.info("Asking the capacity hook for %d brokers and %d gateways.", brokers, gateways)
        arguments = "--brokers", str(brokers), "--gateways", str(gateways)
        if (failure := await _run([*shlex.split(self._helm.settings.capacity_hook), *arguments])) is not None:
            log.warning("The capacity hook has failed: %s.", failure)
        self._last_call = (brokers, gateways), self._helm.clock(), failure is None
        return failure is None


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
