"""Which replica leads each partition."""

from collections.abc import Set
from dataclasses import replace

from headrace_core.generated.metadata_pb2 import MetadataRecord, PartitionChanged
from headrace_core.metadata.changes import partition_state
from headrace_core.metadata.image import NO_LEADER, MetadataImage, Partition


def elect_leaders(image: MetadataImage, live: Set[int]) -> list[MetadataRecord]:
    """A change for every partition whose leader is not among the brokers `live`, unless it stays without one."""
    return [
        MetadataRecord(
            partition_changed=PartitionChanged(topic_id=topic.id, partition=index, state=partition_state(elected))
        )
        for topic in image.sorted_topics()
        for index, partition in enumerate(topic.partitions)
        if partition.leader not in live and (elected := _elect(partition, live)) is not None
    ]


def _elect(partition: Partition, live: Set[int]) -> Partition | None:
    leader = next((broker for broker in partition.replicas if broker in live and broker in partition.isr), NO_LEADER)
    if leader == partition.leader:
        return None
    return replace(
        partition, leader=leader, leader_epoch=partition.leader_epoch + 1, partition_epoch=partition.partition_epoch + 1
    )
