"""One client connection: who it is, what it may do, and which broker it believes that it is talking to."""

from typing import Final

from gateway.broker_view import NO_BROKER
from gateway.cluster import Cluster
from gateway.quotas.throttle import Throttle
from gateway.refused_partitions import RefusedPartitions
from gateway.rendezvous import digest
from gateway.security.identity import Identity
from gateway.security.login import Login
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.tenants import DEFAULT_TENANT
from headrace_core.net.inbox import SMALL_FRAME_BYTES
from headrace_core.security.acls import CLUSTER_NAME, Operation, Permissions, Resource

TOO_MANY_CONNECTIONS: Final = "its tenant has all the connections that it may have"
_MAX_FRAME_BYTES_OF_A_STRANGER: Final = SMALL_FRAME_BYTES  # So that it can reserve none of the request budget.
_OWN_READERS: Final = ("headrace-router", "headrace-monitor")
_DENIALS: Final = {
    Resource.TOPIC: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    Resource.GROUP: ErrorCode.GROUP_AUTHORIZATION_FAILED,
    Resource.CLUSTER: ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    Resource.TRANSACTIONAL_ID: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class Session:
    """Until `assume`, it is of no tenant. Only its `login` may then be served."""

    def __init__(
        self, cluster: Cluster, listener_name: str, slot: int, source_address: str, is_agent: bool = False
    ) -> None:
        self.cluster: Final = cluster
        self.listener_name: Final = listener_name
        self.is_agent: Final = is_agent or listener_name in cluster.agent_listeners
        self.source_address: Final = source_address
        self.host: Final = host_of(source_address)
        self.login: Login | None = None
        self.identity: Identity | None = None
        self.tenant = ""
        self.principal = ""
        self.owner = ""
        """Both of those, for what belongs to one user."""
        self.client_id = ""
        """Of the latest request."""
        self.has_worked = False
        """Whether it has produced or fetched since somebody cleared this."""
        self.is_restricted = True
        """Whether ACLs apply to it."""
        self.access_changes = 0
        self.max_frame_bytes: int = min(cluster.settings.socket_request_max_bytes, _MAX_FRAME_BYTES_OF_A_STRANGER)
        self.has_left = False
        self.last_fetch_bytes = 0
        self.refused_partitions: Final = RefusedPartitions()
        self.throttle: Final = Throttle(cluster.ledger)
        self._slot: Final = slot
        self._addresses_lost: int = cluster.addresses_lost
        self._permissions: Permissions | None = None

    @property
    def broker_id(self) -> int:
        """In the agent view, the gateway's own id."""
        if self.is_agent:
            return self.cluster.node_id
        return self.cluster.brokers_by_slot.get(self._slot, NO_BROKER)

    def take_news_of_lost_addresses(self) -> bool:
        """True once, after a gateway has gone at which its client may believe a live broker to be."""
        known, self._addresses_lost = self._addresses_lost, self.cluster.addresses_lost
        return known != self._addresses_lost and not self.is_agent

    def client_digest(self) -> int:
        """The same for all of a client's connections, to any gateway. A balancer may come from several addresses."""
        name, cluster = self.listener_name, self.cluster
        knows_host = name not in cluster.balanced_listeners or name in cluster.proxied_listeners
        return digest(name, self.owner, self.host if knows_host else "", self.client_id)

    def assume(self, identity: Identity) -> bool:
        """Returns whether its tenant may have another connection."""
        if not self.throttle.open(identity.tenant, identity.user, self.broker_id):
            return False
        self.identity, self.tenant, self.principal = identity, identity.tenant, f"User:{identity.user}"
        self.owner = f"{self.tenant}/{self.principal}"
        is_super_user = self.tenant == DEFAULT_TENANT and self.principal in self.cluster.super_users
        self.is_restricted = self.cluster.checks_acls and not is_super_user
        self.max_frame_bytes = self.cluster.settings.socket_request_max_bytes
        return True

    def reconsider(self) -> bool:
        """Its tenant has changed. Returns whether it may stay."""
        self._permissions = None
        self.access_changes += 1
        self.throttle.reconsider()
        return self.identity is None or self.identity.holds_in(self.cluster.view.image)

    def may(self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME) -> bool:
        return not self.is_restricted or self._current_permissions().allow(operation, resource, name)

    def may_consume(self) -> bool:
        """Those who have not authenticated are taken at their word, which still keeps out an application's mistake."""
        readers = self.cluster.fronting_readers
        if readers is None:
            return True
        if self.identity is not None and self.identity.user == "ANONYMOUS":
            return self.client_id.startswith(_OWN_READERS)
        return (self.tenant, self.principal.removeprefix("User:")) in readers

    def may_on_some(self, operation: Operation, resource: Resource) -> bool:
        return not self.is_restricted or self._current_permissions().allow_some(operation, resource)

    def may_operate(self, operation: Operation) -> bool:
        """For what concerns all tenants."""
        return self.tenant == DEFAULT_TENANT and self.may(operation, Resource.CLUSTER)

    def require(self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME) -> None:
        """Raises a `Refusal`. To a tenant, the cluster is its own part."""
        if not self.may(operation, resource, name):
            raise self.denial(operation, resource)

    def require_operator(self, operation: Operation) -> None:
        if self.tenant != DEFAULT_TENANT:
            raise Refusal(ErrorCode.CLUSTER_AUTHORIZATION_FAILED, "Only the cluster's operators may do that.")
        self.require(operation, Resource.CLUSTER)

    def denial(self, operation: Operation, resource: Resource) -> Refusal:
        kind = resource.replace("_", " ")
        return Refusal(_DENIALS[resource], f"{self.principal[:200]} has no permission '{operation}' on this {kind}.")

    def _current_permissions(self) -> Permissions:
        permissions = self._permissions
        if permissions is None:
            acls = self.cluster.view.image.tenants[self.tenant].acls
            is_open = self.cluster.settings.allow_everyone_if_no_acl_found
            permissions = self._permissions = Permissions(acls, self.principal, self.host, is_open)
        return permissions


def host_of(source_address: str) -> str:
    return source_address.rpartition(":")[0].strip("[]")
