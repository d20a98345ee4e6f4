"""Gives each shard to a live coordinator, and evens them out."""

from headrace_core.coordinator.kinds import KINDS
from headrace_core.generated.metadata_pb2 import MetadataRecord
from headrace_core.metadata.image import MetadataImage, Node, ShardOwner, Topic
from headrace_core.metadata.snapshots import shard_assigned
from metadata_quorum.rules.decision import Decision


def decide_place_shards(image: MetadataImage) -> Decision[None]:
    records: list[MetadataRecord] = []
    for kind in KINDS:
        able = image.serving(kind.role)
        if able and (topic := kind.topic(image)) is not None:
            records += _place(image, topic, able)
    return Decision(records, None)


def _place(image: MetadataImage, topic: Topic, able: list[Node]) -> list[MetadataRecord]:
    """A shard stays where it is if it can. Otherwise it goes to its partition's leader if that has room."""
    shares: dict[Node, list[int]] = {node: [] for node in able}
    homeless: list[int] = []
    for shard in range(len(topic.partitions)):
        owner = image.live_owner((topic.id, shard))
        (shares[owner] if owner is not None and owner in shares else homeless).append(shard)
    even, extra = divmod(len(topic.partitions), len(able))
    fullest_first = sorted(able, key=lambda node: -len(shares[node]))
    room = {node: even + (rank < extra) - len(shares[node]) for rank, node in enumerate(fullest_first)}
    for node in able:
        if room[node] < 0:
            homeless += sorted(shares[node], key=lambda shard: topic.partitions[shard].leader != node.id)[room[node] :]
    records = []
    for shard in homeless:
        leader = topic.partitions[shard].leader
        node = max(able, key=lambda each: (room[each] > 0, each.id == leader, room[each]))
        room[node] -= 1
        previous = image.shard_owners.get((topic.id, shard))
        owner_now = ShardOwner(node.id, node.epoch, 0 if previous is None else previous.epoch + 1)
        records.append(shard_assigned((topic.id, shard), owner_now))
    return records
