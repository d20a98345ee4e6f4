"""The rest of the cluster as one gateway reaches it. All of its connections share this."""

from typing import Final

from gateway.agent_view import Leases
from gateway.broker_view import Endpoint, brokers_by_slot, coordinator_fronts, endpoints
from gateway.budgets import Budget
from gateway.diskless.service import Diskless
from gateway.fetch_sessions import FetchSessions
from gateway.freshness import Freshness
from gateway.known_topics import KnownTopics
from gateway.quotas.ledger import Ledger
from gateway.security.identity import Identity
from gateway.security.passwords import Passwords
from gateway.sends import Sends
from gateway.tallies import Tallies
from gateway.turns import Turns
from headrace_core.configs import Configs
from headrace_core.diskless.store import ObjectStore
from headrace_core.dotted import split_list
from headrace_core.environment import Environment
from headrace_core.metadata.image import Delta, MetadataImage
from headrace_core.services import Services
from headrace_core.settings import Settings


class Cluster:
    def __init__(self, settings: Settings, environment: Environment, services: Services, store: ObjectStore) -> None:
        view, controller = services.view, services.controller
        self.settings: Final = settings
        self.node_id: Final = settings.node_id
        self.max_expanded_bytes: Final = settings.message_max_expanded_bytes
        self.fetch_max_bytes: Final = settings.fetch_max_bytes
        self.environment: Final = environment
        self.now_ms: Final = environment.now_ms
        self.view: Final = view
        self.controller: Final = controller
        self.brokers: Final = services.brokers
        self.groups: Final = services.groups
        self.transactions: Final = services.transactions
        self.configs: Final = Configs(settings)
        self.freshness: Final = Freshness(controller, view)
        self.passwords: Final = Passwords(view, self.freshness)
        self.checks_acls: Final = settings.checks_acls
        self.super_users: Final = {each.strip() for each in settings.super_users.split(";")}
        readers = map(Identity.named, split_list(settings.fronting_readers)) if settings.fronting_enable else None
        self.fronting_readers: Final = None if readers is None else {(each.tenant, each.user) for each in readers}
        self.producer_ids: Final = services.producer_ids
        self.fetch_sessions: Final = FetchSessions(
            settings.max_incremental_fetch_session_cache_slots, environment.random
        )
        self.turns: Final = Turns(environment.weigh_s)
        self.sends: Final = Sends()
        self.request_budget: Final = Budget("queued.max.request.bytes", settings.queued_max_request_bytes)
        self.response_budget: Final = Budget("queued.max.response.bytes", settings.queued_max_response_bytes)
        self.fetches_in_progress = 0
        self.tallies: Final = Tallies()
        self.ledger: Final = Ledger(settings, view)
        self.diskless: Final = Diskless(settings, environment, services, store)
        self.leases: Final = Leases(settings, services)
        self.agent_listeners: Final = {each.name for each in settings.bound_listeners if each.is_agent}
        self.zonal_listeners: Final = settings.listeners_in("agent_zonal_listeners")
        self.balanced_listeners: Final = settings.listeners_in("agent_balanced_listeners")
        self.proxied_listeners: Final = settings.listeners_in("proxy_protocol_listeners")
        self.is_draining = False
        self.addresses_lost = 0
        """How often a gateway has gone at which a broker that lives on may have been advertised."""
        self._live_gateways: set[int] = set()
        self.brokers_by_slot: dict[int, int] = {}
        self._endpoints: Final[dict[str, dict[int, Endpoint]]] = {}
        self._fronts: Final[dict[str, list[Endpoint]]] = {}
        self._known_topics = KnownTopics(view.image, self.configs)
        view.subscribe(self._follow)

    def known_topics(self) -> KnownTopics:
        """Of the current image."""
        image = self.view.image
        if image is not self._known_topics.image:
            self._known_topics = KnownTopics(image, self.configs)
        return self._known_topics

    def endpoint(self, listener_name: str, broker_id: int) -> Endpoint | None:
        """Where a live broker is advertised."""
        if listener_name not in self._endpoints:
            listed = endpoints(self.view.image, listener_name)
            self._endpoints[listener_name] = {each.broker.id: each for each in listed}
        return self._endpoints[listener_name].get(broker_id)

    def fronts(self, listener_name: str) -> list[Endpoint]:
        if listener_name not in self._fronts:
            self._fronts[listener_name] = coordinator_fronts(self.view.image, listener_name)
        return self._fronts[listener_name]

    def _follow(self, image: MetadataImage, delta: Delta) -> None:
        if delta.deleted_topics:
            self.tallies.forget_deleted_topics(image)
        if delta.nodes:
            self._endpoints.clear()
            self._fronts.clear()
            self.brokers_by_slot = brokers_by_slot(image, self.settings.node_id)
            live_gateways = {each.id for each in image.nodes.values() if each.listeners and not each.fenced}
            if self._live_gateways - live_gateways and any(not each.listeners for each in image.live_brokers()):
                self.addresses_lost += 1
            self._live_gateways = live_gateways
