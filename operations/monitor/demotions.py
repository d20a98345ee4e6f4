"""Checks how long each broker keeps work waiting, and has the controller relieve the outliers."""

import asyncio
import logging

from headrace_core.generated.controller_pb2 import Demotion, SteerRequest
from headrace_core.generated.metadata_pb2 import Cause
from headrace_core.generated.node_pb2 import MeasureLoadRequest
from headrace_core.metadata.image import Node
from headrace_core.rpc.methods import MEASURE_LOAD
from operations.helm import NODE_TIMEOUT_MS, Helm
from operations.monitor.outliers import Check, Outliers, Verdict

log = logging.getLogger(__name__)


class Demotions:
    def __init__(self, helm: Helm) -> None:
        self.outliers = Outliers()
        self._helm = helm
        self._relieved_at = -1  # An offset of the metadata.

    async def check(self) -> None:
        brokers = {node.id: node for node in self._helm.image.live_brokers() if node.is_active}
        checks = dict(zip(brokers, await asyncio.gather(*map(self._check, brokers.values())), strict=True))
        own = self._helm.own
        own_stall_s = (checks.get(own.id) or await self._check(own)).stall_s
        delays_s = {broker_id: each.delay_s(own_stall_s) for broker_id, each in checks.items()}
        settings, demoted = self._helm.settings, {node.id for node in brokers.values() if node.demoted}
        verdicts = list(self.outliers.judge(delays_s, demoted, settings.monitor_outlier_min_delay_ms / 1000))
        if not settings.monitor_demotion_enable:
            verdicts = [Verdict(each, False, "'monitor.demotion.enable' is false") for each in demoted]
        for verdict in verdicts:
            if await self._tell(brokers[verdict.broker_id], verdict):
                log.info("%s: %s.", "Demoted" if verdict.is_outlier else "Restored", verdict.reason)
                if verdict.is_outlier:
                    self.outliers.note_demoted(verdict.broker_id)
        await self._relieve_again()

    async def _check(self, node: Node) -> Check:
        began_s = self._helm.clock()
        load = await self._helm.ask(node, MEASURE_LOAD, MeasureLoadRequest(is_quick=True))
        return Check(self._helm.clock() - began_s, NODE_TIMEOUT_MS / 1000 if load is None else load.stall_s)

    async def _relieve_again(self) -> None:
        """A new partition or another's failure can give a demoted broker leaderships."""
        image = self._helm.image
        if image.offset != self._relieved_at:
            demoted = [node for node in image.nodes.values() if node.demoted and node.is_active]
            told = [
                await self._tell(each, Verdict(each.id, True, f"broker {each.id} is still slow")) for each in demoted
            ]
            self._relieved_at = image.offset if all(told) else -1

    async def _tell(self, broker: Node, verdict: Verdict) -> bool:
        demotion = Demotion(broker_id=broker.id, broker_epoch=broker.epoch, demoted=verdict.is_outlier)
        return await self._helm.steer(SteerRequest(cause=Cause.CAUSE_OUTLIER, reason=verdict.reason, demotion=demotion))
