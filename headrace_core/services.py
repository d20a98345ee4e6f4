"""The other services as one process reaches them. Its roles share these, and so share every stream."""

import asyncio
from collections.abc import Mapping

from headrace_core.broker.brokers import Brokers
from headrace_core.broker.interface import Broker
from headrace_core.controller_client import ControllerClient
from headrace_core.coordinator.client import ShardClient
from headrace_core.coordinator.kinds import GROUPS, SEQUENCERS, TRANSACTIONS
from headrace_core.diskless.client import Sequencers
from headrace_core.metadata.image import SEQUENCER
from headrace_core.metadata.view import MetadataView
from headrace_core.producer_ids import ProducerIds


class Services:
    """Nothing connects until it is used. Close it before `tasks` shuts down, as that takes no new task."""

    def __init__(
        self,
        node_id: int,
        view: MetadataView,
        controller: ControllerClient,
        local_brokers: Mapping[int, Broker],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.view = view
        self.controller = controller
        self._sequencer_shards = ShardClient(SEQUENCERS, view, controller.transport, tasks)
        self.sequencers = Sequencers(self._sequencer_shards, view, tasks)
        self._brokers = Brokers(view, controller.transport, {**local_brokers, SEQUENCER: self.sequencers}, tasks)
        self.brokers = self._brokers.by_id
        self.groups = ShardClient(GROUPS, view, controller.transport, tasks)
        self.transactions = ShardClient(TRANSACTIONS, view, controller.transport, tasks)
        self.producer_ids = ProducerIds(controller, node_id)

    def close(self) -> None:
        self._brokers.close()
        self._sequencer_shards.close()
        self.groups.close()
        self.transactions.close()
