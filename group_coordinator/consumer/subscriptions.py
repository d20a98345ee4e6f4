"""Turns the names and patterns that members subscribe to into topics."""

from collections.abc import Iterable

from headrace_core.metadata.image import MetadataImage, Topic
from headrace_core.patterns import matcher

Subscription = tuple[tuple[str, ...], str]
"""Names, and a pattern that may be empty."""


def resolve(image: MetadataImage, tenant: str, subscription: Subscription) -> dict[bytes, int]:
    """The partition count of each topic."""
    names, pattern = subscription
    topics: Iterable[Topic | None] = [image.topics_by_name.get((tenant, name)) for name in names]
    if pattern:
        matches = matcher(pattern)
        topics = [*topics, *(each for each in image.sorted_topics() if each.tenant == tenant and matches(each.name))]
    return {topic.id: len(topic.partitions) for topic in topics if topic is not None}
