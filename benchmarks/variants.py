"""The ways of running Headrace that are measured, and the Apache Kafka cluster that each is set beside."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Replication:
    """How topics are kept on both sides. Apache Kafka gets one combined node for each replica."""

    factor: int = 1
    min_insync_replicas: int = 1

    @property
    def topic_config(self) -> dict[str, str]:
        return {"min.insync.replicas": str(self.min_insync_replicas)} if self.factor > 1 else {}


@dataclass(frozen=True)
class Variant:
    name: str
    brokers: int = 1
    separate: bool = False
    settings: Mapping[str, str] = field(default_factory=dict)
    replication: Replication = field(default_factory=Replication)
    has_tls: bool = False

    @property
    def command(self) -> str:
        """What follows `headrace` on the command line."""
        words = ["up"]
        if self.brokers != 1:
            words.append(f"--brokers {self.brokers}")
        if self.separate:
            words.append("--separate")
        if self.has_tls:
            words.append("--set security.protocol=SSL")
        return " ".join([*words, *(f"--set {key}={value}" for key, value in self.settings.items())])


THREE_COPIES = Replication(factor=3, min_insync_replicas=2)

VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("up"),
        Variant("separate", brokers=3, separate=True),
        Variant("grpc", brokers=3, separate=True, settings={"record.transport": "grpc"}),
        Variant("tls", has_tls=True),
        Variant("replicated", brokers=3, replication=THREE_COPIES),
        Variant("replicated-separate", brokers=3, separate=True, replication=THREE_COPIES),
    )
}
