"""Reports damaged replicas to the controller, until each may be discarded and copied anew."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from headrace_core.controller_client import ControllerClient
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.controller_pb2 import ReportDamageRequest
from headrace_core.metadata.image import NO_LEADER, Partition, PartitionKey
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import REPORT_DAMAGE
from headrace_core.tasks import wait_at_most

_REPEAT_AFTER_S = 1.0
_CALL_TIMEOUT_MS = 5000


class DamageReports:
    """A damaged replica follows no leader, so it cannot be about to join an ISR at any later epoch."""

    def __init__(self, broker_id: int, broker_epoch: int, view: MetadataView, controller: ControllerClient) -> None:
        self._broker_id = broker_id
        self._broker_epoch = broker_epoch
        self._view = view
        self._controller = controller
        self._found_at: dict[PartitionKey, int | None] = {}  # The leader epoch at which each stopped following.
        self._has_news = asyncio.Event()

    def add(self, key: PartitionKey) -> None:
        self._found_at.setdefault(key, None)
        self._has_news.set()

    def forget(self, key: PartitionKey) -> None:
        self._found_at.pop(key, None)

    def may_discard(self, key: PartitionKey, partition: Partition) -> bool:
        """Asked about a damaged replica just as it stops following, and at each change of its partition."""
        found_at = self._found_at.get(key)
        if found_at is None:
            self._found_at[key] = found_at = partition.leader_epoch
        is_spare = partition.leader != NO_LEADER and not partition.relies_on(self._broker_id)
        return is_spare and partition.leader_epoch > found_at

    async def run(self, reconsider: Callable[[PartitionKey], None]) -> None:
        """Runs until it is cancelled."""
        while True:
            await wait_at_most(self._has_news, _REPEAT_AFTER_S if self._found_at else None)
            for key in list(self._found_at):
                reconsider(key)
            request = ReportDamageRequest(broker_id=self._broker_id, broker_epoch=self._broker_epoch)
            for topic_id, index in self._found_at:
                if (partition := self._view.image.partition(topic_id, index)) and len(partition.replicas) > 1:
                    request.replicas.add(topic_id=topic_id, partition=index, leader_epoch=partition.leader_epoch)
            if request.replicas:
                with suppress(Unavailable, Refusal):
                    await self._controller.call(REPORT_DAMAGE, request, _CALL_TIMEOUT_MS)
