"""Turns the names and patterns that members subscribe to into topics."""

from collections.abc import Iterable

from headrace_core.generated.groups_pb2 import Viewer
from headrace_core.metadata.image import MetadataImage, Topic
from headrace_core.metadata.tenants import Tenant
from headrace_core.patterns import matcher
from headrace_core.security.acls import Operation, Permissions, Resource

Subscription = tuple[tuple[str, ...], str, bytes]
"""Names, a pattern, and the `Viewer` whose ACLs narrow that pattern. Each may be empty."""


def resolve(image: MetadataImage, tenant: str, subscription: Subscription) -> dict[bytes, int]:
    """The partition count of each topic."""
    names, pattern, viewer = subscription
    topics: Iterable[Topic | None] = [image.topics_by_name.get((tenant, name)) for name in names]
    if pattern:
        matches = matcher(pattern)
        matching = [each for each in image.sorted_topics() if each.tenant == tenant and matches(each.name)]
        topics = [*topics, *(_seen_by(Viewer.FromString(viewer), matching, image, tenant) if viewer else matching)]
    return {topic.id: len(topic.partitions) for topic in topics if topic is not None}


def _seen_by(viewer: Viewer, topics: list[Topic], image: MetadataImage, tenant: str) -> list[Topic]:
    acls = image.tenants.get(tenant, Tenant()).acls  # A restore may bring back a group and not its tenant.
    permissions = Permissions(acls, viewer.principal, viewer.host, viewer.is_open_by_default)
    return [each for each in topics if permissions.allow(Operation.DESCRIBE, Resource.TOPIC, each.name)]
