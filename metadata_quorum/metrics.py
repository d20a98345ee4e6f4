"""A controller's metrics. Only the leader tells of the cluster, so that sums are right and nothing is stale."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from headrace_core.generated.metadata_pb2 import Cause, MetadataRecord
from headrace_core.metadata.image import NO_LEADER, MetadataImage
from headrace_core.roles import Role
from headrace_core.telemetry import metrics
from headrace_core.telemetry.metrics import Reading
from metadata_quorum.raft import RaftNode


class PartitionChanges:
    """What this controller has decided."""

    def __init__(self) -> None:
        self._joined = self._left = 0
        self._elections = {False: 0, True: 0}

    def count(self, before: MetadataImage, records: Sequence[MetadataRecord], cause: Cause.ValueType) -> int:
        """Returns how many partitions got a new leader."""
        elected = 0
        for change in (record.partition_changed for record in records if record.HasField("partition_changed")):
            if (old := before.partition(change.topic_id, change.partition)) is not None:
                self._joined += len({*change.state.isr} - {*old.isr})
                self._left += len({*old.isr} - {*change.state.isr})
                elected += change.state.leader not in (old.leader, NO_LEADER)
        self._elections[cause == Cause.CAUSE_UNCLEAN_ELECTION] += elected
        return elected

    def read(self) -> Iterator[Reading]:
        yield metrics.ISR_CHANGES(self._joined, change="joined")
        yield metrics.ISR_CHANGES(self._left, change="left")
        yield metrics.ELECTIONS(self._elections[False], kind="clean")
        yield metrics.ELECTIONS(self._elections[True], kind="unclean")


def read_quorum(raft: RaftNode, voter_ids: Iterable[int], image: MetadataImage) -> Iterator[Reading]:
    yield metrics.QUORUM_HAS_LEADER(int(raft.leader_id is not None))
    yield metrics.QUORUM_IS_LEADER(int(raft.leading_term is not None))
    yield metrics.QUORUM_COMMIT_INDEX(raft.commit_index)
    if raft.leading_term is not None:
        yield metrics.QUORUM_TERM(raft.leading_term)
        for voter_id in voter_ids:
            yield metrics.VOTER_SILENCE(raft.progress_of(voter_id)[1], voter=voter_id)
        yield from _read_cluster(image)


def _read_cluster(image: MetadataImage) -> Iterator[Reading]:
    nodes = Counter((role, node.fenced) for node in image.nodes.values() for role in node.roles)
    for role in Role:
        if role != Role.CONTROLLER:  # One that is nothing else does not register.
            yield metrics.NODES(nodes[role, False], role=role, state="live")
            yield metrics.NODES(nodes[role, True], role=role, state="fenced")
    partitions = [partition for topic in image.topics.values() for partition in topic.partitions]
    yield metrics.PARTITIONS(len(partitions))
    yield metrics.UNDER_REPLICATED(sum(len(each.isr) < each.replication_factor for each in partitions))
    yield metrics.UNDER_MIN_ISR(sum(len(each.isr) < each.min_isr for each in partitions))
    yield metrics.OFFLINE(sum(each.leader == NO_LEADER for each in partitions))
