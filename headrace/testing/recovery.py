"""A program that ends once the running brokers are in sync: `python -m headrace.testing.recovery DIR ID...`.

Kafka's protocol cannot tell. A gateway's answer may be stale, and shows neither the coordinators' topics nor whom a
partition without a leader waits for.
"""

import sys
from collections.abc import Set
from pathlib import Path

from headrace import sources
from headrace.clients.cluster import with_client
from headrace.errors import CommandFailed
from headrace.local.cluster_file import find_quorum
from headrace_core.metadata.image import NO_LEADER, MetadataImage, Partition


def has_recovered(image: MetadataImage, running: Set[int]) -> bool:
    """Whether the cluster is as well as it can be with just these brokers."""
    active = {node.id for node in image.nodes.values() if node.is_active}
    return active == running and all(_is_settled(partition, running) for _, _, partition in image.all_partitions())


def _is_settled(partition: Partition, running: Set[int]) -> bool:
    if partition.leader == NO_LEADER:
        awaited = partition.eligible or partition.last_known
        return not (awaited and running >= set(awaited))
    return running & set(partition.target) <= set(partition.isr)


def main(directory: Path, running: Set[int]) -> None:
    settings = sources.validate(find_quorum(directory, {}))
    # A paused voter would take a call and never answer it.
    voters = ",".join(f"{voter}@{address}" for voter, address in settings.voters.items() if voter in running)
    settings = settings.model_copy(update={"controller_quorum_voters": voters})
    try:
        with_client(settings, lambda client: client.view.until(lambda image: has_recovered(image, running)))
    except CommandFailed as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main(Path(sys.argv[1]), set(map(int, sys.argv[2:])))
