"""Metadata for rules that need no cluster."""

from rpds import HashTrieMap

from headrace_core.metadata.image import MetadataImage, Node, Partition, Topic
from headrace_core.metadata.versions import SUPPORTED


def broker(number, rack="", roles=("data-plane",), **conditions):
    return Node(number, number, b"", roles, f"host-{number}:1", rack, (), number, **{"fenced": False} | conditions)


def image_with(brokers, tenant="default", **topics):
    """Each topic is a list of its partitions' replicas, and its id is its name."""
    made = [
        Topic(tenant, name.encode(), name, (), tuple(Partition(tuple(each), tuple(each), each[0]) for each in replicas))
        for name, replicas in topics.items()
    ]
    return MetadataImage(
        nodes={each.id: each for each in brokers},
        topics=HashTrieMap({each.id: each for each in made}),
        topics_by_name=HashTrieMap({(tenant, each.name): each for each in made}),
        cluster_version=SUPPORTED[-1],
    )


def in_turns(brokers, count, factor):
    return [[brokers[(index + n) % len(brokers)] for n in range(factor)] for index in range(count)]
