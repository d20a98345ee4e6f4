"""What `headrace cluster drain`, `reassign` and `elect` do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from headrace.cli.output import say
from headrace.cli.terminal import progress
from headrace.clients.cluster import ClusterClient, partition_name
from headrace.errors import CommandFailed
from headrace_core.errors import ErrorCode
from headrace_core.generated import controller_pb2 as calls
from headrace_core.metadata.image import MetadataImage, Topic
from headrace_core.rpc.methods import DRAIN, ELECT_LEADERS, REASSIGN


@dataclass(frozen=True)
class Selection:
    """Of every topic if none is named, and of every partition if none is given."""

    topic: str | None
    partitions: Sequence[int]

    def resolve(self, client: ClusterClient) -> list[tuple[Topic, int]]:
        topics = client.image.sorted_topics() if self.topic is None else [client.topic(self.topic)]
        return [(topic, index) for topic in topics for index in self.partitions or range(len(topic.partitions))]


async def drain(client: ClusterClient, broker_id: int, throttle: int, wait: bool) -> None:
    await _take_step(client, broker_id, calls.DrainStep.DRAIN_STEP_START, throttle)

    def count_left(image: MetadataImage) -> int:
        return sum(broker_id in each.removing for _, _, each in image.all_partitions())

    if await _see_moves_through(client, count_left, wait):
        if any(broker_id in each.replicas for _, _, each in client.image.all_partitions()):
            raise CommandFailed(f"A move was cancelled, so broker {broker_id} still has replicas.")
        say(f"Broker {broker_id} has no replicas. Stop it, and then run this command with --forget.", drained=broker_id)


async def undo_drain(client: ClusterClient, broker_id: int) -> None:
    await _take_step(client, broker_id, calls.DrainStep.DRAIN_STEP_UNDO)
    say(f"Broker {broker_id} takes new replicas.", undrained=broker_id)


async def forget(client: ClusterClient, node_id: int) -> None:
    if node_id not in client.image.nodes:
        raise CommandFailed(f"There is no node {node_id}.")
    await _take_step(client, node_id, calls.DrainStep.DRAIN_STEP_FORGET)
    say(f"Node {node_id} is forgotten.", forgotten=node_id)


async def reassign(client: ClusterClient, selection: Selection, move: calls.Move, throttle: int, wait: bool) -> None:
    """`move` has only the target."""
    chosen = selection.resolve(client)
    request = calls.ReassignRequest(caller=client.caller, throttle_bytes_per_s=throttle)
    for topic, index in chosen:
        request.moves.add(topic_id=topic.id, partition=index).MergeFrom(move)
    _report(chosen, (await client.call(REASSIGN, request)).outcomes, ErrorCode.NO_REASSIGNMENT_IN_PROGRESS)

    def count_left(image: MetadataImage) -> int:
        partitions = [image.partition(topic.id, index) for topic, index in chosen]
        return sum(each is not None and each.is_moving for each in partitions)

    if await _see_moves_through(client, count_left, wait):
        say("No partition is left to move.")


async def elect(client: ClusterClient, selection: Selection, unclean: bool) -> None:
    chosen = selection.resolve(client)
    wanted = [calls.PartitionId(topic_id=topic.id, partition=index) for topic, index in chosen]
    request = calls.ElectLeadersRequest(caller=client.caller, partitions=wanted, unclean=unclean)
    outcomes = (await client.call(ELECT_LEADERS, request)).outcomes
    elected = sum(not outcome.error_code for outcome in outcomes)
    say(f"Leaders elected: {elected}.", elected=elected)
    _report(chosen, outcomes, ErrorCode.ELECTION_NOT_NEEDED)


async def _take_step(client: ClusterClient, node_id: int, step: calls.DrainStep.ValueType, throttle: int = 0) -> None:
    request = calls.DrainRequest(caller=client.caller, node_id=node_id, step=step, throttle_bytes_per_s=throttle)
    await client.call(DRAIN, request)


async def _see_moves_through(client: ClusterClient, count_left: Callable[[MetadataImage], int], wait: bool) -> bool:
    """Returns whether they have ended. They go on whatever becomes of this command."""
    most = 0
    with progress("Moving replicas") as advance:
        while left := count_left(client.image):
            say(f"Partitions moving: {left}.", moving=left)
            if not wait:
                return False
            most = max(most, left)
            advance("Moving replicas", 1 - left / most)
            await client.view.until(lambda image: count_left(image) != left)
    say(None, moving=0)
    return True


def _report(chosen: Sequence[tuple[Topic, int]], outcomes: Sequence[calls.Outcome], harmless: ErrorCode) -> None:
    failures = [
        f"{partition_name(topic, index)}: {outcome.error_message}"
        for (topic, index), outcome in zip(chosen, outcomes, strict=True)
        if outcome.error_code not in (ErrorCode.NONE, harmless)
    ]
    if failures:
        raise CommandFailed(failures[0] + (f" Others refused: {len(failures) - 1}." if len(failures) > 1 else ""))
