"""Turns the names and patterns that members subscribe to into topics."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import re2

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import MetadataImage, Topic

Subscription = tuple[tuple[str, ...], str]
"""Names, and a pattern that may be empty."""


@lru_cache(maxsize=256)
def matcher(pattern: str) -> Callable[[str], object]:
    """RE2, as in Kafka: it takes linear time whatever a client sends."""
    options = re2.Options()
    options.log_errors = False
    try:
        match: Callable[[str], object] = re2.compile(pattern, options).fullmatch
    except re2.error:
        raise Refusal(ErrorCode.INVALID_REGULAR_EXPRESSION, f"{pattern[:100]!r} is not valid in RE2.") from None
    return match


def resolve(image: MetadataImage, tenant: str, subscription: Subscription) -> dict[bytes, int]:
    """The partition count of each topic."""
    names, pattern = subscription
    topics: Iterable[Topic | None] = [image.topics_by_name.get((tenant, name)) for name in names]
    if pattern:
        matches = matcher(pattern)
        topics = [*topics, *(each for each in image.sorted_topics() if each.tenant == tenant and matches(each.name))]
    return {topic.id: len(topic.partitions) for topic in topics if topic is not None}
