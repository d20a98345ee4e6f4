"""One member under the consumer protocol."""

from collections.abc import Set
from itertools import groupby

from group_coordinator.consumer.subscriptions import Subscription
from headrace_core.generated.groups_pb2 import ConsumerHeartbeat, ConsumerMember, Share, TopicShare, Viewer
from headrace_core.metadata.image import PartitionKey

AWAY = -2
"""The epoch of a static member that has left to restart."""


class Member:
    """It holds `assigned` and `revoking`. Nobody else is given one of those until it has let go."""

    def __init__(self, stored: ConsumerMember) -> None:
        self.identity = stored.identity
        self.rack, self.rebalance_timeout_ms, self.assignor = stored.rack, stored.rebalance_timeout_ms, stored.assignor
        self.subscription: Subscription = tuple(stored.topics), stored.regex, stored.viewer.SerializeToString()
        self.epoch, self.previous_epoch = stored.epoch, stored.previous_epoch
        self.target, self.assigned, self.revoking = map(
            partitions_of, (stored.target, stored.assigned, stored.revoking)
        )
        self.last_owned = partitions_of(stored.owned) if stored.HasField("owned") else None
        self.should_acknowledge_by_ms = 0
        self.expires_at_ms = 0
        self.must_revoke_by_ms = 0

    @property
    def id(self) -> str:
        return self.identity.member_id

    def update(self, heartbeat: ConsumerHeartbeat) -> bool:
        """Returns whether the group's assignment may have to change."""
        before = self.subscription, self.assignor
        names, pattern, viewer = self.subscription
        self.subscription = (
            tuple(sorted(set(heartbeat.topics.names))) if heartbeat.HasField("topics") else names,
            heartbeat.regex if heartbeat.HasField("regex") else pattern,
            heartbeat.viewer.SerializeToString() if heartbeat.HasField("regex") else viewer,
        )
        if heartbeat.HasField("assignor"):
            self.assignor = heartbeat.assignor
        if heartbeat.HasField("rack"):
            self.rack = heartbeat.rack
        if heartbeat.HasField("rebalance_timeout_ms"):
            self.rebalance_timeout_ms = heartbeat.rebalance_timeout_ms
        return before != (self.subscription, self.assignor)

    def as_stored(self) -> ConsumerMember:
        return ConsumerMember(
            identity=self.identity,
            rack=self.rack,
            rebalance_timeout_ms=self.rebalance_timeout_ms,
            topics=self.subscription[0],
            regex=self.subscription[1],
            viewer=Viewer.FromString(self.subscription[2]) if self.subscription[2] else None,
            assignor=self.assignor,
            epoch=self.epoch,
            previous_epoch=self.previous_epoch,
            target=share_of(self.target),
            assigned=share_of(self.assigned),
            revoking=share_of(self.revoking),
            owned=None if self.last_owned is None else share_of(self.last_owned),
        )


def partitions_of(share: Share) -> set[PartitionKey]:
    return {(topic.topic_id, index) for topic in share.topics for index in topic.partitions}


def share_of(partitions: Set[PartitionKey]) -> Share:
    by_topic = groupby(sorted(partitions), key=lambda each: each[0])
    return Share(topics=[TopicShare(topic_id=key, partitions=[index for _, index in each]) for key, each in by_topic])
