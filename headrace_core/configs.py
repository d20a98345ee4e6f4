"""The settings in effect. From the weakest: the process's own, the cluster's, one broker's, and one topic's."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from pydantic import ValidationError

from headrace_core.dotted import dotted, explain
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.fixed_settings import FixedSettings
from headrace_core.metadata.image import ALL_BROKERS, MetadataImage, Overrides
from headrace_core.settings import Settings
from headrace_core.topic_config import TopicConfig

FIXED_SETTINGS = frozenset(map(dotted, FixedSettings.model_fields))
LIST_SETTINGS = frozenset(
    {
        "cleanup.policy",
        "log.cleanup.policy",
        "follower.replication.throttled.replicas",
        "leader.replication.throttled.replicas",
    }
)
_SAME_FOR_ALL_REPLICAS = ("log.cleanup.policy", "min.insync.replicas", "unclean.leader.election.enable")
_POLICY_PREFIX = "topic.policy."


class Configs:
    """Each combination is worked out once, so equal settings are the same object."""

    def __init__(self, settings: Settings) -> None:
        self.own = settings
        self._broker: Callable[[Overrides, Overrides], Settings] = lru_cache(maxsize=256)(self._resolve_broker)
        self._topic: Callable[[Overrides, Overrides, Overrides], TopicConfig] = lru_cache(maxsize=4096)(
            lambda cluster, broker, topic: self._broker(cluster, broker).topic_defaults.overridden_by(dict(topic))
        )

    def of_broker(self, image: MetadataImage, broker_id: int) -> Settings:
        return self._broker(image.broker_overrides.get(ALL_BROKERS, ()), image.broker_overrides.get(broker_id, ()))

    def of_topic(self, image: MetadataImage, overrides: Overrides, broker_id: int = ALL_BROKERS) -> TopicConfig:
        brokers = image.broker_overrides
        return self._topic(brokers.get(ALL_BROKERS, ()), brokers.get(broker_id, ()), overrides)

    def check_topic(self, image: MetadataImage, overrides: Mapping[str, str]) -> TopicConfig:
        """Raises a `Refusal` unless a topic may have these."""
        config = self.of_topic(image, ()).overridden_by(overrides)
        config.check_together()
        return config

    def check_broker(self, image: MetadataImage, broker_id: int, overrides: Mapping[str, str]) -> None:
        """Raises a `Refusal` unless a broker, or all, may have these. Kafka's code for that is INVALID_REQUEST."""
        for name in overrides:
            if name in FIXED_SETTINGS:
                raise Refusal(ErrorCode.INVALID_REQUEST, f"The setting {name!r} changes only with a restart.")
            if name in _SAME_FOR_ALL_REPLICAS and broker_id != ALL_BROKERS:
                raise Refusal(ErrorCode.INVALID_CONFIG, f"Set {name!r} for a topic or for all brokers, not for one.")
            if name.startswith(_POLICY_PREFIX) and broker_id != ALL_BROKERS:
                raise Refusal(ErrorCode.INVALID_CONFIG, f"Set {name!r} for all brokers, not for one.")
        cluster = () if broker_id == ALL_BROKERS else image.broker_overrides.get(ALL_BROKERS, ())
        try:
            self._resolve_broker(cluster, tuple(overrides.items())).topic_defaults.check_together()
        except ValidationError as error:
            raise Refusal(ErrorCode.INVALID_REQUEST, explain(error, Settings, "setting")) from None

    def _resolve_broker(self, cluster: Overrides, broker: Overrides) -> Settings:
        if not cluster and not broker:
            return self.own
        return Settings.model_validate(self.own.model_dump(by_alias=True, exclude_unset=True) | dict(cluster + broker))
