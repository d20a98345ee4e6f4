"""The settings that a process keeps for as long as it runs."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, model_validator

from headrace_core.diskless.settings import DisklessSettings
from headrace_core.dotted import INT32_MAX, INT64_MAX, dotted, parsed_by
from headrace_core.listeners import (
    Listener,
    advertise,
    as_agent,
    in_own_casing,
    named_in,
    parse_listeners,
    with_protocols,
)
from headrace_core.metadata.versions import SUPPORTED
from headrace_core.net.addresses import WILDCARD_HOSTS, join_address, split_address
from headrace_core.operations_settings import FixedOperationsSettings
from headrace_core.security.settings import SecuritySettings

MAX_PARTITIONS_PER_REQUEST = 10_000
_MIB = 1024 * 1024
_AGENT_SETTINGS = ("agent_listeners", "agent_zonal_listeners", "agent_balanced_listeners")


def _count_voters(earlier: dict[str, Any]) -> int:
    return len(earlier["controller_quorum_voters"].split(","))


def from_three_brokers(default: int) -> Callable[[dict[str, Any]], int]:
    return lambda earlier: default if earlier["cluster_brokers"] >= 3 else 1


def _up_to_three_brokers(earlier: dict[str, int]) -> int:
    return min(3, earlier["cluster_brokers"])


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
    if split_address(address)[1] > 65533:
        raise ValueError("the record lane and monitoring need the next two ports")


def _parse_directory(text: str) -> None:
    if "," in text:
        raise ValueError("a process has one directory, so run a process for each disk")


Positive = Annotated[int, Field(ge=1, le=INT32_MAX)]
_ReplicationFactor = Annotated[int, Field(ge=1, le=32_767)]
_InternalAddress = Annotated[str, parsed_by(_parse_internal_address)]


class FixedSettings(FixedOperationsSettings, DisklessSettings, SecuritySettings):
    node_id: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        1, description="Unique in the cluster. It is the broker id of a data-plane node, and the id of a voter."
    )
    broker_rack: Annotated[str, Field(max_length=255)] = Field("", description="The zone that the process runs in.")
    broker_rack_command: Annotated[str, parsed_by(shlex.split)] = Field(
        "", description="A program and its arguments, which the process runs at its start to learn `broker.rack`."
    )
    log_dirs: Annotated[str, Field(min_length=1), parsed_by(_parse_directory)] = Field(
        "headrace-data", description="The one directory of a controller or a data-plane node."
    )
    listeners: Annotated[str, parsed_by(parse_listeners)] = Field(
        default_factory=lambda earlier: f"{earlier['security_protocol']}://127.0.0.1:9092-9099",
        description="A gateway's named port ranges: one port to bootstrap, then one for each broker. "
        "By default `PLAINTEXT://127.0.0.1:9092-9099`, or named after `security.protocol`.",
    )
    advertised_listeners: Annotated[str, parsed_by(parse_listeners)] = Field(
        "", description="`NAME://HOST:FIRST_PORT` for each listener that clients reach at another address."
    )
    agent_listeners: str = Field("", description="The listeners that present the [agent view](gateways.md).")
    agent_zonal_listeners: str = Field("", description="Likewise, for clients that are in the zone of their gateway.")
    agent_balanced_listeners: str = Field("", description="Likewise, advertised at a load balancer.")
    agent_lease_ms: Annotated[int, Field(ge=100, le=INT32_MAX)] = Field(
        60_000, description="How long a client keeps its gateway before it may be given one that has fewer."
    )
    agent_zone_min_gateways: Positive = Field(1, description="With fewer live ones, a zone's clients see all zones.")
    proxy_protocol_listeners: str = Field("", description="The listeners whose connections begin with a PROXY header.")
    http_listener: Annotated[str, parsed_by(lambda text: text and split_address(text))] = Field(
        "", description="Where a gateway serves [HTTP](http.md), as `HOST:PORT`. By default it does not."
    )
    http_listener_name: str = Field("", description="The listener whose security HTTP has. By default the first.")
    http_request_max_bytes: Annotated[int, Field(ge=1, le=100 * _MIB)] = Field(
        8 * _MIB, description="The largest body, once it is decompressed."
    )
    http_uploads_max_bytes: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        64 * _MIB, description="The bodies that a gateway holds at once. Further ones get 429."
    )
    fronting_enable: bool = Field(False, description="Refuse all consumers but [routers](pipeline.md) and monitors.")
    fronting_readers: str = Field("router,monitor", description="Their users, as `USER` or `TENANT/USER`.")
    internal_listener: _InternalAddress = Field(
        "127.0.0.1:19092", description="Where the process serves gRPC. The record lane takes the next port."
    )
    advertised_internal_listener: _InternalAddress = Field(
        "", description="Where other processes reach `internal.listener`, if that differs."
    )
    monitoring_listener: Annotated[str, parsed_by(split_address)] = Field(
        "",
        description="Where `/healthz`, `/readyz` and `/metrics` are. By default, two ports after `internal.listener`.",
    )
    controller_quorum_voters: Annotated[str, parsed_by(parse_voters)] = Field(
        "", description="`ID@HOST:PORT` of 1, 3 or 5 controllers, with commas. By default, this process alone."
    )
    cluster_brokers: Positive = Field(
        default_factory=_count_voters,
        description="How many brokers the cluster is meant to have. By default, as many as there are voters.",
    )
    cluster_version_max: Annotated[int, Field(ge=SUPPORTED[0], le=SUPPORTED[-1])] = Field(
        SUPPORTED[-1],
        description="The newest [cluster version](upgrades.md) that the process supports. A new cluster starts there.",
    )
    cluster_secret: SecretStr = Field(SecretStr(""), description="What the processes of a cluster prove to each other.")
    cluster_secret_file: str = Field("", description="A file that holds `cluster.secret`.")
    metadata_reader_secret_file: str = Field(
        "", description="A file with a second secret, for which a controller only serves the metadata log."
    )
    record_transport: Literal["lane", "grpc"] = Field("lane", description="What carries records between processes.")
    broker_heartbeat_interval_ms: Positive = Field(500, description="Time between a process's heartbeats.")
    broker_session_timeout_ms: Positive = Field(3000, description="The controller fences a process this long silent.")
    logging_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = Field("INFO", description="The least that is logged.")
    logging_format: Literal["text", "json"] = Field("text", description="How a log line is written.")
    tracing_max_traces_per_second: Annotated[float, Field(ge=0, le=1_000_000)] = Field(
        2, description="How many traces of each kind clients can make a process record."
    )

    auto_create_topics_enable: bool = Field(True, description="Create a topic when a client asks for its metadata.")
    delete_topic_enable: bool = Field(True, description="Allow topics to be deleted.")
    num_partitions: Annotated[int, Field(ge=1, le=MAX_PARTITIONS_PER_REQUEST)] = Field(
        1, description="Partitions of a topic that is created without a count."
    )
    default_replication_factor: _ReplicationFactor = Field(
        default_factory=from_three_brokers(3),
        description="Replicas of a topic that is created without a factor: 3 if `cluster.brokers` is 3 or more, or 1.",
    )
    replica_lag_time_max_ms: Annotated[int, Field(ge=100, le=INT32_MAX)] = Field(
        30_000, description="A follower leaves the ISR once it is this far behind its leader."
    )
    auto_leader_rebalance_enable: bool = Field(True, description="Return each partition to its preferred leader.")
    leader_imbalance_check_interval_seconds: Positive = Field(5, description="Time between two such returns.")

    socket_request_max_bytes: Annotated[int, Field(ge=1, le=100 * _MIB)] = Field(
        100 * _MIB, description="The largest request. A larger one closes its connection."
    )
    message_max_expanded_bytes: Positive = Field(
        64 * _MIB, description="The most that a compressed batch may expand to."
    )
    fetch_max_bytes: Annotated[int, Field(ge=1024, le=100 * _MIB)] = Field(
        55 * _MIB, description="The most that one fetch returns, unless its first batch is larger."
    )
    max_incremental_fetch_session_cache_slots: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        1000, description="Fetch sessions that a gateway keeps."
    )
    queued_max_request_bytes: Annotated[int, Field(ge=_MIB, le=INT64_MAX)] = Field(
        128 * _MIB, description="A gateway's memory for requests. When it is full, large ones wait."
    )
    queued_max_response_bytes: Annotated[int, Field(ge=_MIB, le=INT64_MAX)] = Field(
        256 * _MIB,
        description="A gateway's memory for unread responses, and as much again for HTTP. "
        "As it fills, fetches return less.",
    )
    connections_max_idle_ms: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        600_000, description="Close a client's connection after this long without a request."
    )
    quota_window_num: Annotated[int, Field(ge=2, le=1000)] = Field(
        11, description="How many windows a client's use is measured over."
    )
    quota_window_size_seconds: Positive = Field(1, description="The length of each.")
    producer_id_expiration_ms: Positive = Field(
        86_400_000, description="A partition forgets an idempotent producer this long after its last write."
    )
    log_retention_check_interval_ms: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        300_000, description="Time between two looks for expired segments. A change of settings brings one at once."
    )
    log_retention_hours: Annotated[int, Field(ge=-1, le=INT32_MAX)] = Field(
        168, description="`log.retention.ms` in hours."
    )
    log_retention_minutes: Annotated[int, Field(ge=-1, le=INT32_MAX)] = Field(
        default_factory=lambda earlier: max(-1, earlier["log_retention_hours"] * 60),
        description="`log.retention.ms` in minutes. By default, `log.retention.hours`.",
    )
    log_roll_hours: Positive = Field(168, description="`log.roll.ms` in hours.")

    group_min_session_timeout_ms: Positive = Field(6000, description="The least that a classic member may ask for.")
    group_max_session_timeout_ms: Positive = Field(1_800_000, description="The most that a classic member may ask for.")
    group_initial_rebalance_delay_ms: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        3000, description="How long an empty classic group waits for further members after each that joins."
    )
    group_max_size: Positive = Field(INT32_MAX, description="The most members of a classic group.")
    group_consumer_max_size: Positive = Field(INT32_MAX, description="The most members under the consumer protocol.")
    group_consumer_session_timeout_ms: Positive = Field(
        45_000, description="Under the consumer protocol, a member that is silent this long is removed."
    )
    group_consumer_heartbeat_interval_ms: Positive = Field(5000, description="Time between such a member's heartbeats.")
    group_history_max_rebalances: Positive = Field(100, description="How many rebalances a group's timeline keeps.")
    offset_metadata_max_bytes: Annotated[int, Field(ge=0, le=32_767)] = Field(
        4096, description="The most text that goes with a committed offset."
    )
    offsets_retention_minutes: Positive = Field(10_080, description="How long offsets stay once nobody uses them.")
    offsets_retention_check_interval_ms: Positive = Field(600_000, description="Time between two looks for those.")
    offsets_topic_num_partitions: Annotated[int, Field(ge=1, le=1000)] = Field(
        12, description="Shards of the group coordinator. It counts when the first group is used."
    )
    offsets_topic_replication_factor: _ReplicationFactor = Field(
        default_factory=_up_to_three_brokers,
        description="Replicas of each shard. By default `cluster.brokers`, up to 3.",
    )

    transaction_max_timeout_ms: Positive = Field(
        900_000, description="The most that a producer may ask for as its `transaction.timeout.ms`."
    )
    transactional_id_expiration_ms: Positive = Field(
        604_800_000, description="A transactional id that is idle this long is forgotten."
    )
    transaction_remove_expired_transaction_cleanup_interval_ms: Positive = Field(
        3_600_000, description="Time between two looks for those."
    )
    transaction_overdue_ms: Positive = Field(
        60_000, description="A leader checks an open transaction with its coordinator once it is silent this long."
    )
    transaction_state_log_num_partitions: Annotated[int, Field(ge=1, le=1000)] = Field(
        12, description="Shards of the transaction coordinator. It counts when the first transactional id is used."
    )
    transaction_state_log_replication_factor: _ReplicationFactor = Field(
        default_factory=_up_to_three_brokers,
        description="Replicas of each shard. By default `cluster.brokers`, up to 3.",
    )
    diskless_sequencer_replication_factor: _ReplicationFactor = Field(
        default_factory=_up_to_three_brokers,
        description="Replicas of each shard of the sequencer. By default `cluster.brokers`, up to 3.",
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        self.listeners_in("proxy_protocol_listeners")
        self.listeners_in("http_listener_name")
        self.client_listeners  # noqa: B018 - It raises.
        if self.broker_rack and self.broker_rack_command:
            raise ValueError("Set either 'broker.rack' or 'broker.rack.command', not both.")
        self._check_security(self.bound_listeners)
        if split_address(self.address)[0] in WILDCARD_HOSTS:
            raise ValueError(f"No peer can connect to {self.address}, so set 'advertised.internal.listener'.")
        if self.cluster_secret.get_secret_value() and self.cluster_secret_file:
            raise ValueError("Set either 'cluster.secret' or 'cluster.secret.file', not both.")
        if self.broker_session_timeout_ms < 2 * self.broker_heartbeat_interval_ms:
            raise ValueError("'broker.session.timeout.ms' must be at least twice 'broker.heartbeat.interval.ms'.")
        if self.group_consumer_session_timeout_ms <= self.group_consumer_heartbeat_interval_ms:
            raise ValueError("'group.consumer.session.timeout.ms' must exceed 'group.consumer.heartbeat.interval.ms'.")
        return self

    @property
    def directory(self) -> Path:
        return Path(self.log_dirs).absolute()

    @property
    def address(self) -> str:
        """Where other processes call this one."""
        return self.advertised_internal_listener or self.internal_listener

    @property
    def monitoring_address(self) -> str:
        host, port = split_address(self.internal_listener)
        return self.monitoring_listener or join_address(host, port + 2)

    @property
    def cluster_versions(self) -> range:
        """Those that this process supports."""
        return range(SUPPORTED[0], self.cluster_version_max + 1)

    @property
    def voters(self) -> dict[int, str]:
        """Each voter's address by its id."""
        voters = parse_voters(self.controller_quorum_voters) if self.controller_quorum_voters else {self.node_id: ""}
        return {voter: self.address if voter == self.node_id else address for voter, address in voters.items()}

    @property
    def bound_listeners(self) -> list[Listener]:
        agents = {name for setting in _AGENT_SETTINGS for name in self.listeners_in(setting)}
        listeners = [as_agent(each) if each.name in agents else each for each in parse_listeners(self.listeners)]
        return with_protocols(listeners, self.listener_security_protocol_map, self.security_protocol)

    @property
    def listener_beside_http(self) -> Listener:
        named = self.listeners_in("http_listener_name")
        return next(each for each in self.bound_listeners if each.name in named or not named)

    def listeners_in(self, setting: str) -> set[str]:
        """Their names."""
        return named_in(getattr(self, setting), dotted(setting), parse_listeners(self.listeners))

    @property
    def checks_acls(self) -> bool:
        if self.authorizer_enable == "auto":
            return any(map(self.authenticates, self.bound_listeners))
        return self.authorizer_enable == "true"

    @property
    def client_listeners(self) -> list[Listener]:
        listeners = advertise(self.bound_listeners, self.advertised_listeners)
        balanced = self.listeners_in("agent_balanced_listeners")
        return [in_own_casing(each, self.node_id) if each.name in balanced else each for each in listeners]
