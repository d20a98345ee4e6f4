"""All that one shard knows: its partitions, the objects that they need, and which objects may still be committed."""

from collections import defaultdict
from collections.abc import Mapping

from data_plane.sequencer import keys
from data_plane.sequencer.extents import Objects
from data_plane.sequencer.partition import SequencedPartition
from headrace_core.coordinator.machine import Effects
from headrace_core.generated.diskless_pb2 import SequencerHorizon
from headrace_core.metadata.image import PartitionKey


class Catalog:
    def __init__(self, effects: Effects, stored: Mapping[bytes, bytes]) -> None:
        self.partitions: dict[PartitionKey, SequencedPartition] = {}
        self.objects = Objects()
        self.horizon_ms = 0
        """An object of this time or an earlier one that is not live now never will be, so it is safe to delete."""
        self._effects = effects
        by_partition = defaultdict(list)
        for key in sorted(stored):
            kind, partition, number = keys.parse(key)
            if kind == keys.Kind.HORIZON:
                self.horizon_ms = SequencerHorizon.FromString(stored[key]).horizon_ms
            else:
                by_partition[partition].append((kind, number, stored[key]))
        for partition, values in by_partition.items():
            self._add(partition).load(values)
        self.forget_deleted_topics()

    def find(self, topic_id: bytes, index: int) -> SequencedPartition | None:
        if (known := self.partitions.get((topic_id, index))) is not None:
            return known
        partition = self._effects.image.partition(topic_id, index)
        return self._add((topic_id, index)) if partition is not None and partition.is_diskless else None

    def forget_deleted_topics(self) -> None:
        """An earlier owner knew no topic that is newer than this one's assignment, so what the image lacks is gone."""
        for key in [key for key in self.partitions if key[0] not in self._effects.image.topics]:
            self.partitions.pop(key).delete()

    def raise_horizon(self, horizon_ms: int) -> None:
        self.horizon_ms = max(self.horizon_ms, horizon_ms)
        encoded = SequencerHorizon(horizon_ms=self.horizon_ms).SerializeToString()
        self._effects.write(keys.key_of(keys.Kind.HORIZON), encoded)

    def _add(self, key: PartitionKey) -> SequencedPartition:
        topic = self._effects.image.topics.get(key[0])
        first_unseen = 0 if topic is None else topic.first_unseen_producer_id
        partition = self.partitions[key] = SequencedPartition(key, first_unseen, self.objects, self._effects.write)
        return partition
