"""Finds the replica that a call names. Ask again after every `await`: the epoch may have ended meanwhile (KIP-320)."""

from typing import Final

from data_plane.leader.leadership import Leadership
from data_plane.replica import Replica
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import PartitionKey


def not_leader() -> Refusal:
    return Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, "This broker does not lead the partition at that epoch.")


class Replicas:
    """`Assignments` keeps it in step with the metadata."""

    def __init__(self) -> None:
        self.by_key: Final[dict[PartitionKey, Replica]] = {}
        self.led: Final[dict[PartitionKey, Leadership]] = {}

    def leading(self, topic_id: bytes, partition: int, leader_epoch: int) -> Leadership | None:
        leadership = self.led.get((topic_id, partition))
        return leadership if leadership is not None and leadership.epoch == leader_epoch else None

    def serving(self, topic_id: bytes, partition: int, leader_epoch: int) -> Replica | None:
        """The replica, if it leads or is in sync at exactly this epoch."""
        replica = self.by_key.get((topic_id, partition))
        return replica if replica is not None and replica.leader_epoch == leader_epoch >= 0 else None
