"""What a gateway counts: requests by API, and bytes by topic."""

from typing import Final

from gateway.protocol.generated.api_keys import ApiKey
from headrace_core.errors import ErrorCode
from headrace_core.generated.gateway_pb2 import TopicCounts
from headrace_core.metadata.image import MetadataImage
from headrace_core.telemetry import metrics
from headrace_core.telemetry.distribution import Distribution

_MAX_TOPICS: Final = 1000
_OTHER_TOPICS: Final = "(other)"  # No topic can have this name.


class Traffic:
    def __init__(self) -> None:
        self.produced_bytes = 0
        self.produced_records = 0
        self.fetched_bytes = 0


class Tallies:
    def __init__(self) -> None:
        self._durations: Final[dict[int, Distribution]] = {}
        self._errors: Final[dict[tuple[int, int], int]] = {}
        self._topics: Final[dict[bytes, Traffic]] = {}
        self._other_topics: Final = Traffic()

    def note_request(self, api_key: int, duration_s: float) -> None:
        durations = self._durations.get(api_key)
        if durations is None:
            durations = self._durations[api_key] = Distribution()
        durations.add(duration_s)

    def note_error(self, api_key: int, error_code: int) -> None:
        self._errors[api_key, error_code] = self._errors.get((api_key, error_code), 0) + 1

    def of_topic(self, topic_id: bytes) -> Traffic:
        traffic = self._topics.get(topic_id)
        if traffic is None:
            if len(self._topics) >= _MAX_TOPICS:
                return self._other_topics
            traffic = self._topics[topic_id] = Traffic()
        return traffic

    def forget_deleted_topics(self, image: MetadataImage) -> None:
        for topic_id in [each for each in self._topics if each not in image.topics]:
            del self._topics[topic_id]

    def count(self) -> list[TopicCounts]:
        return [
            TopicCounts(topic_id=topic_id, produced_bytes=each.produced_bytes, fetched_bytes=each.fetched_bytes)
            for topic_id, each in self._topics.items()
        ]

    def read(self, image: MetadataImage) -> list[metrics.Reading]:
        readings = [metrics.REQUEST_DURATION(each, api=api_name(key)) for key, each in self._durations.items()]
        for (key, code), count in self._errors.items():
            readings.append(metrics.REQUEST_ERRORS(count, api=api_name(key), error=ErrorCode(code).name))
        for topic_id, traffic in self._topics.items():
            if (topic := image.topics.get(topic_id)) is not None:
                readings += _read_traffic(traffic, topic.tenant, topic.name)
        if self._other_topics.produced_bytes or self._other_topics.fetched_bytes:
            readings += _read_traffic(self._other_topics, _OTHER_TOPICS, _OTHER_TOPICS)
        return readings


def api_name(key: int) -> str:
    """As Kafka's protocol guide has it."""
    return ApiKey(key).name.title().replace("_", "")


def _read_traffic(traffic: Traffic, tenant: str, topic: str) -> list[metrics.Reading]:
    return [
        metrics.PRODUCED_BYTES(traffic.produced_bytes, tenant=tenant, topic=topic),
        metrics.PRODUCED_RECORDS(traffic.produced_records, tenant=tenant, topic=topic),
        metrics.FETCHED_BYTES(traffic.fetched_bytes, tenant=tenant, topic=topic),
    ]
