"""Finds what a request names in the image, and says which error a broker would give if it is not there."""

from typing import Final

from gateway.broker_view import NO_BROKER
from gateway.protocol.message import ZERO_UUID
from gateway.routing import Router
from gateway.session import Session
from headrace_core.broker.interface import Broker
from headrace_core.errors import ErrorCode
from headrace_core.metadata.image import NO_LEADER, SEQUENCER, Partition, Topic
from headrace_core.security.acls import Operation, Resource

NO_EPOCH: Final = -1


class Lookup:
    """A name or an epoch that the image lacks may only be too new for it.

    So a handler looks up all that it needs, and if `in_doubt` is then set, calls `settle_doubt` and looks again.
    Unless the controller confirms that the thing is absent, the client is told to retry.

    It finds only topics of the client's tenant on which the client may perform `operation`. Without an operation, the
    caller has checked a permission that covers them all.
    """

    def __init__(self, session: Session, operation: Operation | None, by_id: bool = False) -> None:
        """`by_id` says that the request's version knows topics by id."""
        self.in_doubt = False
        self.is_denied = False
        """Whether the client may not have the topic that was looked up last, whether or not that exists."""
        self.session: Final = session
        self._operation: Final = operation
        self.known = session.cluster.known_topics()
        self.broker_id = session.broker_id
        self.confirmed = False
        self._is_routed = session.is_agent
        self._missing_topic_error: Final = ErrorCode.UNKNOWN_TOPIC_ID if by_id else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION

    async def settle_doubt(self) -> None:
        self.confirmed = await self.session.cluster.freshness.catch_up()
        self.refresh()

    def refresh(self) -> None:
        """Must follow every `await`: `Cluster.brokers` agrees only with the current image."""
        self.known = self.session.cluster.known_topics()
        self.broker_id = self.session.broker_id

    @property
    def broker(self) -> Broker:
        """It serves every partition for which `error` has given none."""
        if self._is_routed:
            return Router(self.session.cluster, None if self.session.is_agent else self.broker_id)
        return self.session.cluster.brokers[self.broker_id]

    def topic(self, name: str, topic_id: bytes = ZERO_UUID) -> Topic | None:
        """By id if the request gave no name."""
        if name or topic_id == ZERO_UUID:
            found = self.known.by_name(self.session.tenant, name)
            self.is_denied = not self._permits(name)
        else:
            found = self.known.by_id(topic_id)
            found = found if found is not None and found.tenant == self.session.tenant else None
            self.is_denied = found is not None and not self._permits(found.name)
        return None if self.is_denied else found

    @property
    def absence(self) -> ErrorCode:
        """Why the topic that was looked up last was not found."""
        return ErrorCode.TOPIC_AUTHORIZATION_FAILED if self.is_denied else self._missing_topic_error

    def all_topics(self) -> list[Topic]:
        tenant = self.session.tenant
        topics = self.known.image.sorted_topics()
        return [topic for topic in topics if topic.tenant == tenant and self._permits(topic.name)]

    def broker_named(self, name: str) -> int | None:
        nodes = [node for node in self.known.image.nodes.values() if node.is_broker or self.session.is_agent]
        return next((node.id for node in nodes if str(node.id) == name), None)

    def error(
        self, topic: Topic | None, index: int, client_epoch: int = NO_EPOCH, follower_will_do: bool = False
    ) -> ErrorCode | None:
        """Why this port's broker cannot serve a partition of the topic that was looked up last, if it cannot."""
        if topic is None:
            return self.absence if self.is_denied else self._if_confirmed(self.absence)
        if not 0 <= index < len(topic.partitions):
            return self._if_confirmed(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        partition = topic.partitions[index]
        if self.session.is_agent or partition.leader == SEQUENCER:  # Any gateway serves it, at any epoch.
            self._is_routed = True
            is_served = partition.leader != NO_LEADER and not self.session.cluster.is_draining
            return None if is_served else ErrorCode.NOT_LEADER_OR_FOLLOWER
        if client_epoch > partition.leader_epoch:
            self.in_doubt = True
        if client_epoch != NO_EPOCH and client_epoch != partition.leader_epoch and self.broker_id in partition.replicas:
            is_newer = client_epoch > partition.leader_epoch
            return ErrorCode.UNKNOWN_LEADER_EPOCH if is_newer else ErrorCode.FENCED_LEADER_EPOCH
        if partition.leader == self.broker_id >= 0 or (follower_will_do and self.broker_id in partition.isr):
            return None
        return ErrorCode.NOT_LEADER_OR_FOLLOWER

    def nearer_replica(self, partition: Partition, rack: str) -> int:
        """The follower to which this port's broker, as the leader, sends a consumer in `rack` (KIP-392)."""
        nodes = self.known.image.nodes
        if self.session.is_agent or partition.leader != self.broker_id or nodes[partition.leader].rack == rack:
            return NO_BROKER
        return next((broker for broker in partition.isr if nodes[broker].rack == rack), NO_BROKER)

    def _permits(self, name: str) -> bool:
        if not self.session.is_restricted or self._operation is None:
            return True
        return self.session.may(self._operation, Resource.TOPIC, name)

    def _if_confirmed(self, error: ErrorCode) -> ErrorCode:
        self.in_doubt = True
        return error if self.confirmed else ErrorCode.NOT_LEADER_OR_FOLLOWER
