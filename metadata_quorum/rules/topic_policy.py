"""What the operator allows of topics, beyond what is possible. The coordinators' own are exempt."""

from collections import Counter
from collections.abc import Iterable

from headrace_core.configs import Configs
from headrace_core.dotted import split_list
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import ALL_BROKERS, INTERNAL_TENANT, MetadataImage, Topic
from headrace_core.patterns import matcher
from headrace_core.security.quotas import Key


class TopicPolicy:
    """Each check raises a `Refusal`."""

    def __init__(self, image: MetadataImage, configs: Configs) -> None:
        self._settings = configs.of_broker(image, ALL_BROKERS)

    def check_new(self, topic: Topic) -> None:
        if topic.tenant == INTERNAL_TENANT:
            return
        settings = self._settings
        if not matcher(settings.topic_policy_name_pattern)(topic.name):
            raise _violation(f"A topic's name must match {settings.topic_policy_name_pattern!r}.")
        if len(topic.partitions) < settings.topic_policy_min_partitions:
            raise _violation(f"A topic has at least {settings.topic_policy_min_partitions} partitions.")
        self.check_growth(len(topic.partitions))
        least, most = settings.topic_policy_min_replication_factor, settings.topic_policy_max_replication_factor
        if not topic.is_diskless and not least <= topic.partitions[0].replication_factor <= most:
            raise _violation(f"A topic has {least} to {most} replicas.")
        self.check_settings(name for name, _ in topic.overrides)

    def check_growth(self, partition_count: int) -> None:
        if partition_count > self._settings.topic_policy_max_partitions:
            raise _violation(f"A topic has at most {self._settings.topic_policy_max_partitions} partitions.")

    def check_settings(self, names: Iterable[str]) -> None:
        allowed = split_list(self._settings.topic_policy_allowed_configs)
        if "*" not in allowed and (others := sorted(set(names).difference(allowed))):
            raise _violation(f"A topic may not set {others[0]!r}.")


class PartitionBudget:
    """Counts each tenant's partitions, with those of the request so far."""

    def __init__(self, image: MetadataImage) -> None:
        self._tenants = image.tenants
        self._counts = Counter[str]()
        for topic in image.topics.values():
            self._counts[topic.tenant] += len(topic.partitions)

    def spend(self, tenant: str, count: int) -> None:
        """Raises a `Refusal`."""
        held = self._counts[tenant]
        if tenant in self._tenants and held + count > (limit := self._tenants[tenant].limit(Key.PARTITIONS)):
            raise _violation(f"The tenant may have {limit:.0f} partitions, and has {held}.")
        self._counts[tenant] += count


def _violation(message: str) -> Refusal:
    return Refusal(ErrorCode.POLICY_VIOLATION, message)
