"""The cluster's metadata at one offset of the metadata log. Nothing here ever changes, so an image is safe to keep."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rpds import HashTrieMap

from headrace_core.listeners import Listener
from headrace_core.metadata.tenants import DEFAULT_TENANT, Tenant, only_default
from headrace_core.metadata.versions import FIRST, OPERATIONS_FROM
from headrace_core.roles import Role

INTERNAL_TENANT = "_internal"
"""It has the coordinators' state topics, which no client can see."""
NO_LEADER = -1
SEQUENCER = -2
"""The leader of a diskless partition."""
ALL_BROKERS = -1
RESTORED = "The quorum was restored from a backup, so start this process again."

PartitionKey = tuple[bytes, int]
"""A topic id and a partition's index."""
Overrides = tuple[tuple[str, str], ...]
"""The settings that were given for a topic or a broker, sorted."""


@dataclass(frozen=True, slots=True)
class Node:
    """A registered process. With the role `data-plane` it is a Kafka broker, and its id is the broker id."""

    id: int
    epoch: int
    incarnation: bytes
    roles: tuple[str, ...]
    address: str
    rack: str
    listeners: tuple[Listener, ...]
    slot: int
    fenced: bool
    stopping: bool = False
    disk_failed: bool = False
    draining: bool = False
    versions: range = range(FIRST, FIRST + 1)
    """The cluster versions that it supports."""
    demoted: bool = False
    live_from: int = 0
    """The `position` at which it was last unfenced, or 0 while it is fenced."""

    @property
    def is_broker(self) -> bool:
        return Role.DATA_PLANE in self.roles

    @property
    def is_serving(self) -> bool:
        return not (self.fenced or self.stopping)

    @property
    def is_active(self) -> bool:
        """Whether it may be elected, or be in an ISR."""
        return self.is_broker and not (self.fenced or self.stopping or self.disk_failed)


@dataclass(frozen=True, slots=True)
class Partition:
    """`PartitionState` in `proto/headrace/v1/metadata.proto` explains the fields."""

    replicas: tuple[int, ...]
    isr: tuple[int, ...]
    leader: int
    leader_epoch: int = 0
    partition_epoch: int = 0
    min_isr: int = 1
    eligible: tuple[int, ...] = ()
    last_known: tuple[int, ...] = ()
    adding: tuple[int, ...] = ()
    removing: tuple[int, ...] = ()
    throttle_bytes_per_s: int = 0

    @property
    def is_diskless(self) -> bool:
        return self.leader == SEQUENCER

    @property
    def is_moving(self) -> bool:
        return bool(self.adding or self.removing)

    @property
    def target(self) -> tuple[int, ...]:
        """The replicas once any reassignment has ended."""
        return tuple(broker for broker in self.replicas if broker not in self.removing)

    @property
    def replication_factor(self) -> int:
        """It changes only when a reassignment ends."""
        return len(self.replicas) - len(self.adding)

    def relies_on(self, broker_id: int) -> bool:
        """Whether that replica may be elected for what it holds."""
        return broker_id in self.isr or broker_id in self.eligible or broker_id in self.last_known


DISKLESS_PARTITION = Partition(replicas=(), isr=(), leader=SEQUENCER, min_isr=0)
"""It never changes."""


@dataclass(frozen=True, slots=True)
class Topic:
    tenant: str
    id: bytes
    name: str
    overrides: Overrides
    partitions: tuple[Partition, ...]
    first_unseen_producer_id: int = 0
    """Producers with a lower id may have written to a deleted topic of this name."""

    @property
    def is_diskless(self) -> bool:
        return self.partitions[0].is_diskless


@dataclass(frozen=True, slots=True)
class ShardOwner:
    node_id: int
    node_epoch: int
    epoch: int


@dataclass(frozen=True, slots=True)
class PendingRestore:
    backup_offset: int
    backup_time_ms: int


@dataclass(frozen=True, slots=True)
class MetadataImage:
    """Its tries share structure with earlier images and iterate in no fixed order."""

    offset: int = -1
    entry_hash: bytes = b""
    cluster_id: str = ""
    nodes: Mapping[int, Node] = field(default_factory=dict)
    topics: "HashTrieMap[bytes, Topic]" = field(default_factory=HashTrieMap)
    topics_by_name: "HashTrieMap[tuple[str, str], Topic]" = field(default_factory=HashTrieMap)
    """Keyed by tenant and name."""
    next_producer_id: int = 0
    deleted_names: tuple[tuple[str, str], ...] = ()
    """The tenants and names of the topics that were deleted last, the oldest first."""
    broker_overrides: Mapping[int, Overrides] = field(default_factory=dict)
    """By broker id, or `ALL_BROKERS`."""
    shard_owners: Mapping[PartitionKey, ShardOwner] = field(default_factory=dict)
    cluster_version: int = FIRST
    pending_restore: PendingRestore | None = None
    epoch_base: int = 0
    """0 until the first restore has finished."""
    restore_findings: tuple[str, ...] = ()
    tenants: "HashTrieMap[str, Tenant]" = field(default_factory=only_default)

    @property
    def position(self) -> int:
        """Like the offset, but it rises even across a restore, which uses again the offsets that its backup lacked."""
        return self.epoch_base + self.offset

    def has_voided(self, node_epoch: int) -> bool:
        """Whether a node that has been given this epoch is from before a restore, and must start again."""
        return self.pending_restore is not None or node_epoch < self.epoch_base

    def cluster_id_of(self, tenant: str) -> str:
        return self.tenants[tenant].cluster_id or self.cluster_id

    def live_brokers(self) -> list[Node]:
        """In the order of their ids."""
        return [node for _, node in sorted(self.nodes.items()) if node.is_broker and not node.fenced]

    def serving(self, role: Role) -> list[Node]:
        """In the order of their ids."""
        return [node for _, node in sorted(self.nodes.items()) if role in node.roles and node.is_serving]

    def active_brokers(self) -> frozenset[int]:
        return frozenset(node.id for node in self.nodes.values() if node.is_active)

    def undemoted_brokers(self) -> frozenset[int]:
        """The active ones that may be given leaderships which another has."""
        return frozenset(node.id for node in self.nodes.values() if node.is_active and not node.demoted)

    def acting_operator(self) -> Node | None:
        """The one instance of `operations` that watches and steers: that which has been live the longest."""
        if self.cluster_version < OPERATIONS_FROM:
            return None
        return min(self.serving(Role.OPERATIONS), key=lambda node: (node.live_from, node.epoch), default=None)

    def is_active_under(self, broker_id: int, broker_epoch: int) -> bool:
        node = self.nodes.get(broker_id)
        return node is not None and node.is_active and node.epoch == broker_epoch

    def live_owner(self, shard: PartitionKey) -> Node | None:
        owner = self.shard_owners.get(shard)
        node = None if owner is None else self.nodes.get(owner.node_id)
        return node if owner and node and node.epoch == owner.node_epoch and not node.fenced else None

    def all_partitions(self) -> Iterator[tuple[Topic, int, Partition]]:
        for topic in self.sorted_topics():
            for index, partition in enumerate(topic.partitions):
                yield topic, index, partition

    def sorted_topics(self) -> list[Topic]:
        return sorted(self.topics.values(), key=lambda topic: (topic.tenant, topic.name))

    def partition(self, topic_id: bytes, index: int) -> Partition | None:
        topic = self.topics.get(topic_id)
        return topic.partitions[index] if topic is not None and 0 <= index < len(topic.partitions) else None


@dataclass(slots=True)
class Delta:
    """What differs between an image and the one before it. Anything that it names may be gone from the newer one."""

    partitions: list[PartitionKey] = field(default_factory=list)
    """Created or changed."""
    deleted_topics: list[bytes] = field(default_factory=list)
    nodes: list[int] = field(default_factory=list)
    configured_topics: list[bytes] = field(default_factory=list)
    has_configured_brokers: bool = False
    tenants: set[str] = field(default_factory=set)

    def topics_with_new_settings(self, image: MetadataImage) -> list[bytes]:
        """A broker's settings are the defaults of every topic."""
        return list(image.topics) if self.has_configured_brokers else self.configured_topics


def compare(old: MetadataImage, new: MetadataImage) -> Delta:
    """The delta between any two images. It costs in proportion to their size."""
    return Delta(
        partitions=[
            (topic.id, index)
            for topic in new.sorted_topics()
            if topic != old.topics.get(topic.id)
            for index in range(len(topic.partitions))
        ],
        deleted_topics=[topic.id for topic in old.sorted_topics() if topic.id not in new.topics],
        nodes=[each for each in sorted({*old.nodes, *new.nodes}) if new.nodes.get(each) != old.nodes.get(each)],
        configured_topics=[
            topic.id
            for topic in new.sorted_topics()
            if topic.id in old.topics and topic.overrides != old.topics[topic.id].overrides
        ],
        has_configured_brokers=old.broker_overrides != new.broker_overrides,
        tenants={name for name, tenant in new.tenants.items() if tenant != old.tenants.get(name)},
    )


def qualified_name(tenant: str, topic_name: str) -> str:
    """As an operator's commands show it and take it."""
    return topic_name if tenant in (DEFAULT_TENANT, INTERNAL_TENANT) else f"{tenant}/{topic_name}"
