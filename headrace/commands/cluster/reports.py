"""What `headrace cluster status` and `health` say."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from headrace.cli.output import say
from headrace.cli.tables import Column, in_megabytes, in_seconds, print_table
from headrace.clients.cluster import ClusterClient, partition_name
from headrace.errors import CommandFailed
from headrace_core.generated.controller_pb2 import DescribeQuorumRequest, DescribeQuorumResponse, Voter
from headrace_core.generated.data_plane_pb2 import DescribeReplicasResponse
from headrace_core.metadata.image import NO_LEADER, MetadataImage, Node, Partition
from headrace_core.rpc.methods import DESCRIBE_QUORUM

_SILENT_AFTER_MS = 1000
_NAMED_AT_MOST = 10
_OF_CLEANERS = (
    Column("Cleaner", "broker"),
    "Passes",
    Column("Cleaned", "cleaned_bytes", in_megabytes),
    Column("Longest pass", "longest_pass_s", in_seconds),
    Column("Longest delay", "longest_delay_s", in_seconds),
    "Uncleanable",
)

# A partition is listed under the first that applies.
_AILMENTS: dict[str, Callable[[Partition], bool]] = {
    "Without a leader": lambda partition: partition.leader == NO_LEADER,
    "Below the minimum ISR": lambda partition: len(partition.isr) < partition.min_isr,
    "Under-replicated": lambda partition: bool(set(partition.replicas) - {*partition.isr, *partition.adding}),
}


async def print_status(client: ClusterClient) -> None:
    quorum = await client.call(DESCRIBE_QUORUM, DescribeQuorumRequest())
    image = client.image
    partitions = list(image.all_partitions())
    facts = {"cluster_id": image.cluster_id, "topics": len(image.topics), "partitions": len(partitions)}
    say(
        "Cluster {cluster_id}; topics: {topics}; partitions: {partitions} (internal ones included)\n".format_map(facts),
        **facts,
    )
    voters = [(each.id, each.address, _voter_state(each, quorum), each.last_index) for each in quorum.voters]
    print_table("voters", ("Voter", "Address", "State", "Raft index"), voters)
    say()
    replicas = Counter(broker for _, _, partition in partitions for broker in partition.replicas)
    leaders = Counter(partition.leader for _, _, partition in partitions)
    nodes = [
        (node.id, node.roles, node.rack, node.address, _node_state(node), replicas[node.id], leaders[node.id])
        for _, node in sorted(image.nodes.items())
    ]
    print_table("nodes", ("Node", "Roles", "Zone", "Address", "State", "Replicas", "Leaders"), nodes)
    _print_cleaners(await client.describe_brokers())
    notable = [
        (
            partition_name(topic, index),
            _leader(each),
            each.replicas,
            each.isr,
            each.eligible + each.last_known,
            _move(each),
        )
        for topic, index, each in partitions
        if each.is_moving or _ailment(each)
    ]
    headings = "Partition", "Leader", "Replicas", "In sync", "Awaited", "Moving to"
    print_table("unsettled", headings, notable, is_extra=True)


async def check_health(client: ClusterClient) -> None:
    quorum = await client.call(DESCRIBE_QUORUM, DescribeQuorumRequest())
    described = await client.describe_brokers()
    problems = [*_process_problems(client.image, quorum, described), *_partition_problems(client.image, described)]
    say("\n".join(problems) or "The cluster is healthy.", healthy=not problems, problems=problems)
    if problems:
        raise CommandFailed


def _print_cleaners(described: Mapping[int, DescribeReplicasResponse]) -> None:
    rows = [
        (
            broker_id,
            broker.cleaner.passes,
            broker.cleaner.cleaned_bytes,
            broker.cleaner.max_clean_time_ms / 1000,
            broker.cleaner.max_compaction_delay_ms / 1000,
            sum(each.uncleanable for each in broker.replicas),
        )
        for broker_id, broker in sorted(described.items())
        if broker.cleaner.passes or any(each.uncleanable for each in broker.replicas)
    ]
    print_table("cleaners", _OF_CLEANERS, rows, is_extra=True)


def _process_problems(
    image: MetadataImage, quorum: DescribeQuorumResponse, described: Mapping[int, DescribeReplicasResponse]
) -> Iterator[str]:
    for voter in quorum.voters:
        if _voter_state(voter, quorum) == "silent":
            yield f"Voter {voter.id} at {voter.address} does not answer."
    for _, node in sorted(image.nodes.items()):
        if node.fenced:
            yield f"Node {node.id} at {node.address} is down."
        elif node.disk_failed:
            yield f"Broker {node.id} cannot write to its disk."
        elif node.is_broker and node.id not in described:
            yield f"Broker {node.id} at {node.address} does not answer."
        if node.demoted and not node.fenced:
            yield f"Broker {node.id} is demoted, because it is slower than its peers."


def _partition_problems(image: MetadataImage, described: Mapping[int, DescribeReplicasResponse]) -> Iterator[str]:
    names: dict[str, list[str]] = {ailment: [] for ailment in _AILMENTS}
    for topic, index, partition in image.all_partitions():
        if ailment := _ailment(partition):
            names[ailment].append(partition_name(topic, index))
    for broker_id, broker in sorted(described.items()):
        for each in broker.replicas:
            if each.topic_id in image.topics and (each.damaged or each.uncleanable):
                ailment = f"{'Damaged' if each.damaged else 'Uncleanable'} on broker {broker_id}"
                names.setdefault(ailment, []).append(partition_name(image.topics[each.topic_id], each.partition))
    for ailment, affected in names.items():
        if affected:
            more = f" and {len(affected) - _NAMED_AT_MOST} more" if len(affected) > _NAMED_AT_MOST else ""
            yield f"{ailment}: {', '.join(affected[:_NAMED_AT_MOST])}{more}."


def _ailment(partition: Partition) -> str | None:
    return next((ailment for ailment, applies in _AILMENTS.items() if applies(partition)), None)


def _voter_state(voter: Voter, quorum: DescribeQuorumResponse) -> str:
    if voter.id == quorum.leader_id:
        return "leader"
    return "silent" if voter.silent_ms > _SILENT_AFTER_MS or not voter.last_index else "follower"


def _node_state(node: Node) -> list[str]:
    state = "down" if node.fenced else "stopping" if node.stopping else "disk-failed" if node.disk_failed else "live"
    return [state, *["draining"] * node.draining, *["demoted"] * node.demoted]


def _leader(partition: Partition) -> int | None:
    return None if partition.leader == NO_LEADER else partition.leader


def _move(partition: Partition) -> tuple[int, ...]:
    return partition.target if partition.is_moving else ()
