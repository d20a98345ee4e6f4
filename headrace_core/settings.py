"""The settings of a process, under Kafka's names and with Kafka's defaults wherever Kafka has the setting."""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field

from headrace_core.dotted import INT32_MAX, INT64_MAX, dotted, parsed_by, split_list
from headrace_core.errors import Refusal
from headrace_core.fixed_settings import FixedSettings, Positive, from_three_brokers
from headrace_core.operations_settings import LiveOperationsSettings
from headrace_core.patterns import matcher
from headrace_core.topic_config import CompressionType, TopicConfig

TOPIC_DEFAULTS = {
    "compression_gzip_level": "compression_gzip_level",
    "compression_lz4_level": "compression_lz4_level",
    "compression_type": "compression_type",
    "compression_zstd_level": "compression_zstd_level",
    "log_cleaner_delete_retention_ms": "delete_retention_ms",
    "log_cleaner_max_compaction_lag_ms": "max_compaction_lag_ms",
    "log_cleaner_min_cleanable_ratio": "min_cleanable_dirty_ratio",
    "log_cleaner_min_compaction_lag_ms": "min_compaction_lag_ms",
    "log_cleanup_policy": "cleanup_policy",
    "log_flush_interval_messages": "flush_messages",
    "log_flush_interval_ms": "flush_ms",
    "log_index_interval_bytes": "index_interval_bytes",
    "log_index_size_max_bytes": "segment_index_bytes",
    "log_message_timestamp_after_max_ms": "message_timestamp_after_max_ms",
    "log_message_timestamp_before_max_ms": "message_timestamp_before_max_ms",
    "log_message_timestamp_type": "message_timestamp_type",
    "log_preallocate": "preallocate",
    "log_retention_bytes": "retention_bytes",
    "log_retention_ms": "retention_ms",
    "log_roll_jitter_ms": "segment_jitter_ms",
    "log_roll_ms": "segment_ms",
    "log_segment_bytes": "segment_bytes",
    "log_segment_delete_delay_ms": "file_delete_delay_ms",
    "max_decompressed_message_bytes": "max_decompressed_message_bytes",
    "message_max_bytes": "max_message_bytes",
    "min_insync_replicas": "min_insync_replicas",
    "unclean_leader_election_enable": "unclean_leader_election_enable",
}
"""Each setting that is the default of a topic setting, and that topic setting."""

COARSER_UNITS = {
    "log_retention_ms": ("log_retention_minutes", "log_retention_hours"),
    "log_roll_ms": ("log_roll_hours",),
}
"""The settings that one follows if it is not given, the strongest first."""

_Rate = Annotated[int, Field(ge=1, le=INT64_MAX)]
_Count = Annotated[int, Field(ge=0, le=INT32_MAX)]


def parse_limits(text: str) -> dict[str, int]:
    pairs = [each.rpartition(":") for each in split_list(text)]
    if not all(name and count.isdecimal() for name, _, count in pairs):
        raise ValueError("it is a list of NAME:NUMBER")
    return {name.strip("[]").upper(): int(count) for name, _, count in pairs}


_Limits = Annotated[str, parsed_by(parse_limits)]


def _check_pattern(text: str) -> None:
    try:
        matcher(text)
    except Refusal:
        raise ValueError("it is not a regular expression of RE2") from None


def _default_of(name: str, derive: Callable[[dict[str, Any]], int] | None = None, remark: str = "") -> Any:
    """A field with the bounds of the topic setting that it feeds, and with its default unless one is derived."""
    topic_field = TopicConfig.model_fields[TOPIC_DEFAULTS[name]]
    description = f"The default of `{dotted(TOPIC_DEFAULTS[name])}`. {remark}".strip()
    default = {"default": topic_field.default} if derive is None else {"default_factory": derive}
    field = Field(**default, description=description)
    field.metadata = list(topic_field.metadata)
    return field


class Settings(LiveOperationsSettings, FixedSettings):
    """What it adds to `FixedSettings` can be changed in a running cluster. `Configs` has the values in effect."""

    leader_replication_throttled_rate: _Rate = Field(
        INT64_MAX, description="Bytes a second that a broker sends to throttled replicas, and to those being added."
    )
    follower_replication_throttled_rate: _Rate = Field(
        INT64_MAX, description="Bytes a second that a broker is sent for its throttled replicas."
    )
    log_cleaner_backoff_ms: Annotated[int, Field(ge=0, le=INT64_MAX)] = Field(
        15_000, description="How long the cleaner rests when no log needs cleaning."
    )
    log_cleaner_dedupe_buffer_size: Annotated[int, Field(ge=1024, le=INT64_MAX)] = Field(
        128 << 20, description="The most memory that the cleaner's offset map takes, at 24 bytes a slot."
    )
    log_cleaner_io_buffer_load_factor: Annotated[float, Field(ge=0.1, le=0.99)] = Field(
        0.9, description="The share of the offset map's slots that may be filled."
    )
    log_cleaner_io_max_bytes_per_second: Annotated[float, Field(ge=1)] = Field(
        sys.float_info.max, description="The most that the cleaner reads and writes, together."
    )

    quota_broker_write_bytes_per_second: _Rate = Field(
        INT64_MAX, description="What a broker can write, as a leader and as a follower. See [quotas](quotas.md)."
    )
    quota_broker_read_bytes_per_second: _Rate = Field(
        INT64_MAX, description="What a broker can send, to consumers and to followers."
    )
    quota_broker_request_percentage: Annotated[float, Field(ge=1)] = Field(
        sys.float_info.max, description="How much of its core a broker or a gateway uses before it throttles tenants."
    )
    quota_broker_max_queue_ms: Positive = Field(
        20, description="While work waits longer than this, that percentage is lowered."
    )
    max_connections: Positive = Field(INT32_MAX, description="A gateway's open connections. Further ones wait.")
    max_connections_per_ip: _Count = Field(INT32_MAX, description="Those from one address. Further ones are closed.")
    max_connections_per_ip_overrides: _Limits = Field("", description="`ADDRESS:COUNT` for exceptions, with commas.")
    max_connection_creation_rate: Positive = Field(
        INT32_MAX, description="New connections that a gateway takes in a second. Further ones wait."
    )
    listener_max_connections: _Limits = Field("", description="`LISTENER:COUNT` for each that has a limit of its own.")
    listener_max_connection_creation_rate: _Limits = Field("", description="Likewise `LISTENER:RATE`.")

    topic_policy_name_pattern: Annotated[str, parsed_by(_check_pattern)] = Field(
        ".*", description="The regular expression that the whole name of a new topic must match."
    )
    topic_policy_min_partitions: Positive = Field(1, description="The fewest partitions of a new topic.")
    topic_policy_max_partitions: Positive = Field(INT32_MAX, description="The most that a topic is given or grows to.")
    topic_policy_min_replication_factor: Positive = Field(1, description="The fewest replicas of a new topic.")
    topic_policy_max_replication_factor: Positive = Field(32_767, description="The most replicas of a new topic.")
    topic_policy_allowed_configs: str = Field("*", description="The settings that a topic may be given, or `*`.")

    compression_gzip_level: int = _default_of("compression_gzip_level")
    compression_lz4_level: int = _default_of("compression_lz4_level")
    compression_type: CompressionType = _default_of("compression_type")
    compression_zstd_level: int = _default_of("compression_zstd_level")
    log_cleaner_delete_retention_ms: int = _default_of("log_cleaner_delete_retention_ms")
    log_cleaner_max_compaction_lag_ms: int = _default_of("log_cleaner_max_compaction_lag_ms")
    log_cleaner_min_cleanable_ratio: float = _default_of("log_cleaner_min_cleanable_ratio")
    log_cleaner_min_compaction_lag_ms: int = _default_of("log_cleaner_min_compaction_lag_ms")
    log_cleanup_policy: str = _default_of("log_cleanup_policy")
    log_flush_interval_messages: int = _default_of("log_flush_interval_messages")
    log_flush_interval_ms: int = _default_of("log_flush_interval_ms")
    log_index_interval_bytes: int = _default_of("log_index_interval_bytes")
    log_index_size_max_bytes: int = _default_of("log_index_size_max_bytes")
    log_message_timestamp_after_max_ms: int = _default_of("log_message_timestamp_after_max_ms")
    log_message_timestamp_before_max_ms: int = _default_of("log_message_timestamp_before_max_ms")
    log_message_timestamp_type: Literal["CreateTime", "LogAppendTime"] = _default_of("log_message_timestamp_type")
    log_preallocate: bool = _default_of("log_preallocate")
    log_retention_bytes: int = _default_of("log_retention_bytes")
    log_retention_ms: int = _default_of(
        "log_retention_ms",
        lambda earlier: max(-1, earlier["log_retention_minutes"] * 60_000),
        "By default, `log.retention.minutes`.",
    )
    log_roll_jitter_ms: int = _default_of("log_roll_jitter_ms")
    log_roll_ms: int = _default_of(
        "log_roll_ms", lambda earlier: earlier["log_roll_hours"] * 3_600_000, "By default, `log.roll.hours`."
    )
    log_segment_bytes: int = _default_of("log_segment_bytes")
    log_segment_delete_delay_ms: int = _default_of("log_segment_delete_delay_ms")
    max_decompressed_message_bytes: int = _default_of("max_decompressed_message_bytes")
    message_max_bytes: int = _default_of("message_max_bytes")
    min_insync_replicas: int = _default_of(
        "min_insync_replicas", from_three_brokers(2), "2 if `cluster.brokers` is 3 or more, or 1."
    )
    unclean_leader_election_enable: bool = _default_of("unclean_leader_election_enable")

    @cached_property
    def topic_defaults(self) -> TopicConfig:
        return TopicConfig.model_validate({dotted(own): getattr(self, name) for name, own in TOPIC_DEFAULTS.items()})
