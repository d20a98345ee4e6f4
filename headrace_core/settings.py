"""The settings of a process, under Kafka's names and with Kafka's defaults wherever Kafka has the setting."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from headrace_core.dotted import INT32_MAX, INT64_MAX, DottedModel, dotted
from headrace_core.listeners import Listener, advertise, parse_listeners
from headrace_core.net.addresses import WILDCARD_HOSTS, split_address
from headrace_core.topic_config import TopicConfig

MAX_PARTITIONS_PER_REQUEST = 10_000
_MIB = 1024 * 1024

TOPIC_DEFAULTS = {
    "compression_type": "compression_type",
    "log_flush_interval_messages": "flush_messages",
    "log_flush_interval_ms": "flush_ms",
    "log_index_interval_bytes": "index_interval_bytes",
    "log_index_size_max_bytes": "segment_index_bytes",
    "log_message_timestamp_after_max_ms": "message_timestamp_after_max_ms",
    "log_message_timestamp_before_max_ms": "message_timestamp_before_max_ms",
    "log_message_timestamp_type": "message_timestamp_type",
    "log_roll_jitter_ms": "segment_jitter_ms",
    "log_roll_ms": "segment_ms",
    "log_segment_bytes": "segment_bytes",
    "message_max_bytes": "max_message_bytes",
    "min_insync_replicas": "min_insync_replicas",
    "unclean_leader_election_enable": "unclean_leader_election_enable",
}
"""Each setting that is the default of a topic setting, and that topic setting."""


def _default_of(name: str) -> Any:
    """A field with the default and the bounds of the topic setting that it feeds."""
    topic_field = TopicConfig.model_fields[TOPIC_DEFAULTS[name]]
    field = Field(topic_field.default, description=f"The default of `{dotted(TOPIC_DEFAULTS[name])}`.")
    field.metadata = list(topic_field.metadata)
    return field


def _count_voters(earlier: dict[str, Any]) -> int:
    return len(earlier["controller_quorum_voters"].split(","))


def _from_three_brokers(default: int) -> Callable[[dict[str, Any]], int]:
    return lambda earlier: default if earlier["cluster_brokers"] >= 3 else 1


def parse_voters(text: str) -> dict[int, str]:
    voters: dict[int, str] = {}
    for part in text.split(","):
        voter_id, _, address = part.strip().partition("@")
        if not voter_id.isdecimal() or int(voter_id) > INT32_MAX or int(voter_id) in voters:
            raise ValueError("each voter is of the form ID@HOST:PORT, with an id of its own")
        _parse_internal_address(address)
        voters[int(voter_id)] = address
    if len(voters) not in (1, 3, 5):
        raise ValueError("a quorum has 1, 3 or 5 voters")
    return voters


def _parse_internal_address(address: str) -> None:
    if split_address(address)[1] == 65535:
        raise ValueError("the record lane needs the next port")


def _parse_directory(text: str) -> None:
    if "," in text:
        raise ValueError("a process has one directory, so run a process for each disk")


def _parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


_Positive = Annotated[int, Field(ge=1, le=INT32_MAX)]
_InternalAddress = Annotated[str, _parsed_by(_parse_internal_address)]


class Settings(DottedModel):
    node_id: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        1, description="Unique in the cluster. It is the broker id of a data-plane node, and the id of a voter."
    )
    broker_rack: Annotated[str, Field(max_length=255)] = Field("", description="The zone that the process runs in.")
    log_dirs: Annotated[str, Field(min_length=1), _parsed_by(_parse_directory)] = Field(
        "headrace-data", description="The one directory of a controller or a data-plane node."
    )
    listeners: Annotated[str, _parsed_by(parse_listeners)] = Field(
        "PLAINTEXT://127.0.0.1:9092-9099",
        description="A gateway's named port ranges: one port to bootstrap, then one for each broker.",
    )
    advertised_listeners: Annotated[str, _parsed_by(parse_listeners)] = Field(
        "", description="`NAME://HOST:FIRST_PORT` for each listener that clients reach at another address."
    )
    internal_listener: _InternalAddress = Field(
        "127.0.0.1:19092", description="Where the process serves gRPC. The record lane takes the next port."
    )
    advertised_internal_listener: _InternalAddress = Field(
        "", description="Where other processes reach `internal.listener`, if that differs."
    )
    controller_quorum_voters: Annotated[str, _parsed_by(parse_voters)] = Field(
        "", description="`ID@HOST:PORT` of 1, 3 or 5 controllers, with commas. By default, this process alone."
    )
    cluster_brokers: _Positive = Field(
        default_factory=_count_voters,
        description="How many brokers the cluster is meant to have. By default, as many as there are voters.",
    )
    cluster_secret: SecretStr = Field(SecretStr(""), description="What the processes of a cluster prove to each other.")
    cluster_secret_file: str = Field("", description="A file that holds `cluster.secret`.")
    record_transport: Literal["lane", "grpc"] = Field("lane", description="What carries records between processes.")
    broker_heartbeat_interval_ms: _Positive = Field(500, description="Time between a process's heartbeats.")
    broker_session_timeout_ms: _Positive = Field(3000, description="The controller fences a process this long silent.")
    logging_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = Field("INFO", description="The least that is logged.")

    auto_create_topics_enable: bool = Field(True, description="Create a topic when a client asks for its metadata.")
    delete_topic_enable: bool = Field(True, description="Allow topics to be deleted.")
    num_partitions: Annotated[int, Field(ge=1, le=MAX_PARTITIONS_PER_REQUEST)] = Field(
        1, description="Partitions of a topic that is created without a count."
    )
    default_replication_factor: Annotated[int, Field(ge=1, le=32_767)] = Field(
        default_factory=_from_three_brokers(3),
        description="Replicas of a topic that is created without a factor: 3 if `cluster.brokers` is 3 or more, or 1.",
    )
    replica_lag_time_max_ms: Annotated[int, Field(ge=100, le=INT32_MAX)] = Field(
        30_000, description="A follower leaves the ISR once it is this far behind its leader."
    )
    leader_replication_throttled_rate: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        INT64_MAX, description="Bytes a second that a broker sends to replicas being added, if the move names no rate."
    )
    auto_leader_rebalance_enable: bool = Field(True, description="Return each partition to its preferred leader.")
    leader_imbalance_check_interval_seconds: _Positive = Field(5, description="Time between two such returns.")

    socket_request_max_bytes: Annotated[int, Field(ge=1, le=100 * _MIB)] = Field(
        100 * _MIB, description="The largest request. A larger one closes its connection."
    )
    message_max_expanded_bytes: _Positive = Field(
        64 * _MIB, description="The most that a compressed batch may expand to."
    )
    fetch_max_bytes: Annotated[int, Field(ge=1024, le=100 * _MIB)] = Field(
        55 * _MIB, description="The most that one fetch returns, unless its first batch is larger."
    )
    max_incremental_fetch_session_cache_slots: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        1000, description="Fetch sessions that a gateway keeps."
    )
    connections_max_idle_ms: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        600_000, description="Close a client's connection after this long without a request."
    )
    producer_id_expiration_ms: _Positive = Field(
        86_400_000, description="A partition forgets an idempotent producer this long after its last write."
    )

    compression_type: Literal["producer"] = _default_of("compression_type")
    log_flush_interval_messages: int = _default_of("log_flush_interval_messages")
    log_flush_interval_ms: int = _default_of("log_flush_interval_ms")
    log_index_interval_bytes: int = _default_of("log_index_interval_bytes")
    log_index_size_max_bytes: int = _default_of("log_index_size_max_bytes")
    log_message_timestamp_after_max_ms: int = _default_of("log_message_timestamp_after_max_ms")
    log_message_timestamp_before_max_ms: int = _default_of("log_message_timestamp_before_max_ms")
    log_message_timestamp_type: Literal["CreateTime", "LogAppendTime"] = _default_of("log_message_timestamp_type")
    log_roll_jitter_ms: int = _default_of("log_roll_jitter_ms")
    log_roll_ms: int = _default_of("log_roll_ms")
    log_segment_bytes: int = _default_of("log_segment_bytes")
    message_max_bytes: int = _default_of("message_max_bytes")
    min_insync_replicas: _Positive = Field(
        default_factory=_from_three_brokers(2),
        description="The default of `min.insync.replicas`: 2 if `cluster.brokers` is 3 or more, or 1.",
    )
    unclean_leader_election_enable: bool = _default_of("unclean_leader_election_enable")

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        advertise(self.bound_listeners, self.advertised_listeners)
        if split_address(self.address)[0] in WILDCARD_HOSTS:
            raise ValueError(f"No peer can connect to {self.address}, so set 'advertised.internal.listener'.")
        if self.cluster_secret.get_secret_value() and self.cluster_secret_file:
            raise ValueError("Set either 'cluster.secret' or 'cluster.secret.file', not both.")
        if self.broker_session_timeout_ms < 2 * self.broker_heartbeat_interval_ms:
            raise ValueError("'broker.session.timeout.ms' must be at least twice 'broker.heartbeat.interval.ms'.")
        return self

    @property
    def directory(self) -> Path:
        return Path(self.log_dirs).absolute()

    @property
    def address(self) -> str:
        """Where other processes call this one."""
        return self.advertised_internal_listener or self.internal_listener

    @property
    def voters(self) -> dict[int, str]:
        """Each voter's address by its id."""
        voters = parse_voters(self.controller_quorum_voters) if self.controller_quorum_voters else {self.node_id: ""}
        return {voter: self.address if voter == self.node_id else address for voter, address in voters.items()}

    @property
    def bound_listeners(self) -> list[Listener]:
        return parse_listeners(self.listeners)

    @property
    def client_listeners(self) -> list[Listener]:
        return advertise(self.bound_listeners, self.advertised_listeners)

    @cached_property
    def topic_defaults(self) -> TopicConfig:
        return TopicConfig.model_validate({dotted(own): getattr(self, name) for name, own in TOPIC_DEFAULTS.items()})
