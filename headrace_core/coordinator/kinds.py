"""The coordinators that there are."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from crc32c import crc32c

from headrace_core.generated.coordinator_pb2 import CoordinateRequest, CoordinateResponse
from headrace_core.metadata.image import INTERNAL_TENANT, MetadataImage, Topic
from headrace_core.roles import Role
from headrace_core.rpc.methods import COORDINATE_GROUPS, COORDINATE_TRANSACTIONS, SEQUENCE
from headrace_core.rpc.transport import Streaming
from headrace_core.settings import Settings

STATE_TOPIC_CONFIGS = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 << 20),  # A new owner has to read the last segment uncompacted.
    "segment.ms": "600000",
    "min.compaction.lag.ms": "0",
    "delete.retention.ms": "86400000",
    "unclean.leader.election.enable": "false",
}


@dataclass(frozen=True)
class Kind:
    role: Role
    topic_name: str
    method: Streaming[CoordinateRequest, CoordinateResponse]
    topic_shape: Callable[[Settings], tuple[int, int]]
    """The partition count and the replication factor with which its topic is created."""
    topic_configs: Mapping[str, str] = field(default_factory=STATE_TOPIC_CONFIGS.copy, compare=False)

    def topic(self, image: MetadataImage) -> Topic | None:
        """It is created when it is first needed."""
        return image.topics_by_name.get((INTERNAL_TENANT, self.topic_name))


GROUPS = Kind(
    Role.GROUP_COORDINATOR,
    "__group_state",
    COORDINATE_GROUPS,
    lambda settings: (settings.offsets_topic_num_partitions, settings.offsets_topic_replication_factor),
)
TRANSACTIONS = Kind(
    Role.TXN_COORDINATOR,
    "__transaction_state",
    COORDINATE_TRANSACTIONS,
    lambda settings: (settings.transaction_state_log_num_partitions, settings.transaction_state_log_replication_factor),
)
SEQUENCERS = Kind(
    Role.DATA_PLANE,
    "__sequencer_state",
    SEQUENCE,
    lambda settings: (settings.diskless_sequencer_num_partitions, settings.diskless_sequencer_replication_factor),
    STATE_TOPIC_CONFIGS | {"delete.retention.ms": "600000"},  # Nearly every key is deleted within minutes.
)
KINDS = (GROUPS, TRANSACTIONS, SEQUENCERS)


def shard_of(topic: Topic, tenant: str, name: str) -> int:
    """Stored state depends on this function."""
    return crc32c(f"{tenant}/{name}".encode()) % len(topic.partitions)
