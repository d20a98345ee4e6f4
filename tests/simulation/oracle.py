"""Checks the insides of the cluster all through a run, so that a hole is found before a client falls into it."""

from collections import defaultdict

from headrace_core.metadata.image import NO_LEADER, MetadataImage
from tests.history import Anomaly


class Oracle:
    def __init__(self, cluster):
        self.image = MetadataImage()
        """The latest that any process has seen."""
        self.committed = defaultdict(list)
        """By partition, the leader epoch of each record that has been below a high watermark."""
        self.is_on = True
        """An unclean election breaks what is checked here."""
        self._cluster = cluster

    def note_metadata(self, image, delta):
        if image.position > self.image.position:
            before, self.image = self.image, image
            for key in [key for key in self.committed if key[0] not in image.topics]:
                del self.committed[key]  # A restore that misses the deletion brings the topic back, but owes no record.
            try:
                self._check_members(before, image)
                self.check()
            except Anomaly as anomaly:
                self._cluster.fail(anomaly)

    def check(self):
        for table in self._cluster.tables.values() if self.is_on else []:
            table.check_start()
        for topic, index, partition in self.image.all_partitions() if self.is_on else []:
            key = topic.id, index
            replicas = {each.id: replica for each in self._cluster.brokers if (replica := each.replica(key))}
            for broker_id, replica in replicas.items():
                self._learn(f"{topic.name}-{index} on {broker_id}", replica, self.committed[key])
            for broker_id in partition.isr + partition.eligible:
                if broker_id in replicas and not _holds(replicas[broker_id].log, self.committed[key]):
                    detail = f"{broker_id} lacks committed records of {topic.name}-{index} in {partition}"
                    raise Anomaly("unsafe replica", detail)

    def _learn(self, name, replica, committed):
        known = min(replica.high_watermark, len(committed))
        if known < replica.log.start_offset and replica.log.epoch_at(known) < 0:
            return  # It has begun anew, and never held what comes next.
        if known > replica.log.start_offset and replica.log.epoch_at(known - 1) != committed[known - 1]:
            raise Anomaly("conflicting commit", f"{name} has committed another record at offset {known - 1}")
        committed += map(replica.log.epoch_at, range(known, replica.high_watermark))

    def _check_members(self, before, image):
        for topic, index, partition in image.all_partitions():
            earlier = before.partition(topic.id, index)
            promoted = set()
            if earlier is not None and image.position == before.position + 1:
                promoted = set(partition.isr) - set(earlier.isr) | {partition.leader} - {earlier.leader, NO_LEADER}
            for broker_id in partition.isr:
                node = image.nodes[broker_id]
                if node.fenced or (node.stopping and broker_id in promoted):
                    raise Anomaly("unfit member", f"{node} in {topic.name}-{index}: {partition}")


def _holds(log, committed):
    return (
        len(committed) < log.start_offset
        or not committed
        or (log.end_offset >= len(committed) and log.epoch_at(len(committed) - 1) == committed[-1])
    )
