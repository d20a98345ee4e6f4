"""What requests have looked up since the metadata last changed."""

from typing import Final

from headrace_core.configs import Configs
from headrace_core.metadata.image import MetadataImage, Topic
from headrace_core.topic_config import TopicConfig


class KnownTopics:
    """The image's tries and `Configs` would cost a small write a sixteenth of its time. Only what exists is kept."""

    def __init__(self, image: MetadataImage, configs: Configs) -> None:
        self.image: Final = image
        self._configs: Final = configs
        self._by_id: Final[dict[bytes, Topic]] = {}
        self._by_name: Final[dict[tuple[str, str], Topic]] = {}
        self._topic_configs: Final[dict[tuple[bytes, int], TopicConfig]] = {}

    def by_id(self, topic_id: bytes) -> Topic | None:
        if topic_id not in self._by_id:
            if topic_id not in self.image.topics:
                return None
            self._by_id[topic_id] = self.image.topics[topic_id]
        return self._by_id[topic_id]

    def by_name(self, tenant: str, name: str) -> Topic | None:
        key = tenant, name
        if key not in self._by_name:
            if key not in self.image.topics_by_name:
                return None
            self._by_name[key] = self.image.topics_by_name[key]
        return self._by_name[key]

    def config_of(self, topic: Topic, broker_id: int) -> TopicConfig:
        """The topic must be of this image."""
        key = topic.id, broker_id
        config = self._topic_configs.get(key)
        if config is None:
            config = self._topic_configs[key] = self._configs.of_topic(self.image, topic.overrides, broker_id)
        return config
