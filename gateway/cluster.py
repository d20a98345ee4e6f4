"""The rest of the cluster as one gateway reaches it. All of its connections share this."""

from typing import Final

from gateway.broker_view import Endpoint, brokers_by_slot, endpoints
from gateway.fetch_sessions import FetchSessions
from gateway.freshness import Freshness
from gateway.producer_ids import ProducerIds
from headrace_core.broker.brokers import Brokers
from headrace_core.configs import Configs
from headrace_core.controller_client import ControllerClient
from headrace_core.coordinator.client import ShardClient
from headrace_core.environment import Environment
from headrace_core.metadata.image import Delta, MetadataImage
from headrace_core.metadata.view import MetadataView
from headrace_core.settings import Settings


class Cluster:
    def __init__(
        self,
        settings: Settings,
        environment: Environment,
        view: MetadataView,
        controller: ControllerClient,
        brokers: Brokers,
        groups: ShardClient,
    ) -> None:
        self.settings: Final = settings
        self.max_expanded_bytes: Final = settings.message_max_expanded_bytes
        self.fetch_max_bytes: Final = settings.fetch_max_bytes
        self.environment: Final = environment
        self.view: Final = view
        self.controller: Final = controller
        self.brokers: Final = brokers.by_id
        self.groups: Final = groups
        self.configs: Final = Configs(settings)
        self.freshness: Final = Freshness(controller, view)
        self.producer_ids: Final = ProducerIds(controller, settings.node_id)
        self.fetch_sessions: Final = FetchSessions(
            settings.max_incremental_fetch_session_cache_slots, environment.random
        )
        self.brokers_by_slot: dict[int, int] = {}
        self._endpoints: Final[dict[str, dict[int, Endpoint]]] = {}
        view.subscribe(self._follow)

    def endpoint(self, listener_name: str, broker_id: int) -> Endpoint | None:
        """Where a live broker is advertised."""
        if listener_name not in self._endpoints:
            listed = endpoints(self.view.image, listener_name)
            self._endpoints[listener_name] = {each.broker.id: each for each in listed}
        return self._endpoints[listener_name].get(broker_id)

    def _follow(self, image: MetadataImage, delta: Delta) -> None:
        if delta.nodes:
            self._endpoints.clear()
            self.brokers_by_slot = brokers_by_slot(image, self.settings.node_id)
