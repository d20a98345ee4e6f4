"""What the commands share that work as any Kafka client would. Each failure becomes one sentence."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec, TopicMetadata  # type: ignore[attr-defined]

from headrace.errors import CommandFailed, require_text

TIMEOUT_S = 30
_CONNECT_TIMEOUT_S = 5
_REFUSALS = KafkaError._AUTHENTICATION, KafkaError._SSL


class KafkaClient:
    def __init__(self, bootstrap: str, config_file: Path | None = None) -> None:
        require_text(bootstrap, "The bootstrap address")
        self._config: dict[str, Any] = {"bootstrap.servers": bootstrap, "client.id": "headrace", "log_level": 0}
        self._config |= {} if config_file is None else _read_properties(config_file)
        errors: list[KafkaError] = []
        own: dict[str, Any] = {"allow.auto.create.topics": False, "error_cb": errors.append}
        with explained(f"Cannot use {str(config_file)!r}"):
            self._admin = AdminClient(self._config | own)
        try:
            self._listing = self._admin.list_topics(timeout=_CONNECT_TIMEOUT_S)
        except KafkaException:
            self._admin.poll(0)
            if refusals := [each.str() for each in errors if each.code() in _REFUSALS]:
                raise CommandFailed(f"Cannot connect: {refusals[-1]}.") from None
            # A secured listener only hangs up on a plain client, which librdkafka does not count as a refusal.
            doubt = "" if "security.protocol" in self._config else ", or it asks for TLS or SASL"
            raise CommandFailed(f"No cluster answers at {bootstrap}{doubt}.") from None

    def topic_id(self, name: str) -> str:
        self._topic(name)
        with explained(f"Cannot describe {name!r}"):
            answer = self._admin.describe_topics(TopicCollection([name]), request_timeout=TIMEOUT_S)[name]
            return str(answer.result().topic_id)

    def _topic(self, name: str) -> TopicMetadata:
        if name not in self._listing.topics:
            raise CommandFailed(f"There is no topic {name!r}.")
        return self._listing.topics[name]

    def _offsets(self, name: str, partitions: Sequence[int], spec: OffsetSpec) -> dict[int, int]:
        wanted = {TopicPartition(name, index): spec for index in partitions}
        answers = self._admin.list_offsets(wanted, request_timeout=TIMEOUT_S) if wanted else {}
        offsets = {}
        for partition, answer in answers.items():
            error = answer.exception()
            if not isinstance(error, KafkaException) or error.args[0].code() != KafkaError.OFFSET_NOT_AVAILABLE:
                offsets[partition.partition] = answer.result().offset
        return offsets


def _read_properties(path: Path) -> dict[str, str]:
    from headrace.sources import read_text  # It brings all the settings, which take long to import.

    properties = {}
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), start=1):
        if line and not line.startswith("#"):
            key, equals, value = line.partition("=")
            if not equals:
                raise CommandFailed(f"Line {number} of {path} is not of the form KEY=VALUE.")
            properties[key.strip()] = value.strip()
    return properties


@contextmanager
def explained(what_failed: str) -> Iterator[None]:
    """`what_failed` has the name that is worked on. The client crashes on some that are not text."""
    require_text(what_failed, f"{what_failed}: the name")
    try:
        yield
    except KafkaException as error:
        reason = error.args[0].str().removeprefix("Broker: ").removesuffix(".")
        raise CommandFailed(f"{what_failed}: {reason}.") from None
    except ValueError as error:  # The client's own checks of a name or a setting.
        raise CommandFailed(f"{what_failed}: {str(error).removesuffix('.')}.") from None
