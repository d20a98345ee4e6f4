"""Settings as Kafka describes them: each with its value in effect, and every layer that has a value for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from pydantic import SecretStr
from pydantic.fields import FieldInfo

from headrace_core.configs import FIXED_SETTINGS, LIST_SETTINGS, Configs
from headrace_core.dotted import INT32_MAX, as_text, dotted
from headrace_core.metadata.image import ALL_BROKERS, MetadataImage, Overrides
from headrace_core.settings import COARSER_UNITS, TOPIC_DEFAULTS, Settings
from headrace_core.topic_config import TopicConfig

_BROKER_DEFAULTS = {topic_setting: setting for setting, topic_setting in TOPIC_DEFAULTS.items()}
# A gateway knows these only of its own process.
_OF_ONE_PROCESS = ("log_dirs", "listeners", "advertised_listeners", "internal_listener", "advertised_internal_listener")
# Kafka gives these no value until they are set, and falls back on another setting.
_UNSET_BY_DEFAULT = (
    "log_flush_interval_ms",
    "log_retention_minutes",
    "log_retention_ms",
    "log_roll_jitter_ms",
    "log_roll_ms",
)


class Source(IntEnum):
    TOPIC = 1
    BROKER = 2
    CLUSTER = 3
    PROCESS = 4
    DEFAULT = 5


class Kind(IntEnum):
    BOOLEAN = 1
    STRING = 2
    INT = 3
    SHORT = 4
    LONG = 5
    DOUBLE = 6
    LIST = 7
    PASSWORD = 9


_KINDS_IN_KAFKA = {
    **dict.fromkeys(LIST_SETTINGS, Kind.LIST),
    **dict.fromkeys(["advertised.listeners", "controller.quorum.voters", "listeners", "log.dirs"], Kind.LIST),
    **dict.fromkeys(["offsets.topic.replication.factor", "transaction.state.log.replication.factor"], Kind.SHORT),
    **dict.fromkeys(["leader.imbalance.check.interval.seconds", "offsets.retention.check.interval.ms"], Kind.LONG),
    **dict.fromkeys(["sasl.enabled.mechanisms", "sasl.kerberos.principal.to.local.rules"], Kind.LIST),
    "sasl.oauthbearer.expected.audience": Kind.LIST,
    "replica.lag.time.max.ms": Kind.LONG,
}


@dataclass(frozen=True)
class Layer:
    name: str
    value: str | None
    source: Source


@dataclass(frozen=True)
class Entry:
    name: str
    value: str | None
    layers: list[Layer]
    """The strongest first."""
    field: FieldInfo

    @property
    def source(self) -> Source:
        return self.layers[0].source if self.layers else Source.DEFAULT

    @property
    def is_read_only(self) -> bool:
        return self.name in FIXED_SETTINGS

    @property
    def kind(self) -> Kind:
        if self.name in _KINDS_IN_KAFKA:
            return _KINDS_IN_KAFKA[self.name]
        if self.field.annotation is int:
            return Kind.LONG if any(getattr(each, "le", 0) > INT32_MAX for each in self.field.metadata) else Kind.INT
        kinds: dict[object, Kind] = {bool: Kind.BOOLEAN, float: Kind.DOUBLE, SecretStr: Kind.PASSWORD}
        return kinds.get(self.field.annotation, Kind.STRING)


class Entries:
    """As one broker has them. It takes that broker's process to have the same settings as this one."""

    def __init__(self, configs: Configs, image: MetadataImage, broker_id: int) -> None:
        self._configs = configs
        self._image = image
        self._broker_id = broker_id
        self._own = configs.own
        if broker_id not in (ALL_BROKERS, self._own.node_id):
            self._own = self._own.model_copy(update={"node_id": broker_id, "broker_rack": image.nodes[broker_id].rack})

    def of_topic(self, overrides: Overrides) -> Iterator[Entry]:
        config, given = self._configs.of_topic(self._image, overrides, self._broker_id), dict(overrides)
        for name, field in TopicConfig.model_fields.items():
            value = _text(getattr(config, name))
            layers = [Layer(dotted(name), value, Source.TOPIC)] if dotted(name) in given else []
            if name in _BROKER_DEFAULTS:
                layers += self._layers(_BROKER_DEFAULTS[name])
            yield Entry(dotted(name), value, layers, field)

    def of_broker(self) -> Iterator[Entry]:
        """Of all brokers, only what was set for them all."""
        live = self._configs.of_broker(self._image, self._broker_id)
        for name, field in Settings.model_fields.items():
            layers = self._layers(name)
            if self._broker_id == ALL_BROKERS:
                layers = [layer for layer in layers if layer.source == Source.CLUSTER]
                if not layers:
                    continue
            if self._own is self._configs.own or name not in _OF_ONE_PROCESS:
                value = getattr(self._own if dotted(name) in FIXED_SETTINGS else live, name)
                yield Entry(dotted(name), _text(value) if layers else None, layers, field)

    def _layers(self, name: str) -> list[Layer]:
        layers = list(self._all_layers(name))
        is_set = layers[0].name == dotted(name) and layers[0].source != Source.DEFAULT
        return layers if is_set or name not in _UNSET_BY_DEFAULT else []

    def _all_layers(self, name: str) -> Iterator[Layer]:
        for broker_id, source in {self._broker_id: Source.BROKER, ALL_BROKERS: Source.CLUSTER}.items():
            if (value := dict(self._image.broker_overrides.get(broker_id, ())).get(dotted(name))) is not None:
                yield Layer(dotted(name), value, source)
        names = name, *COARSER_UNITS.get(name, ())
        for each in names:
            if each in self._own.model_fields_set:
                yield Layer(dotted(each), _text(getattr(self._own, each)), Source.PROCESS)
        default = Settings.model_fields[names[-1]].get_default(
            call_default_factory=True, validated_data=vars(self._own)
        )
        yield Layer(dotted(names[-1]), _text(default), Source.DEFAULT)


def _text(value: object) -> str | None:
    return None if isinstance(value, SecretStr) else as_text(value)
