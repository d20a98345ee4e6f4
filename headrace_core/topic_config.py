"""The settings of a topic, under Kafka's names and with Kafka's defaults and bounds."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationError

from headrace_core.dotted import INT32_MAX, INT64_MAX, DottedModel, explain, split_list
from headrace_core.errors import ErrorCode, Refusal

NO_RETENTION_LIMIT = -1
_TIERED_STORAGE_PREFIXES = ("remote.", "local.retention.")
_REPLICA = re.compile(r"([0-9]{1,10}):([0-9]{1,10})")


def _check_policies(text: str) -> str:
    policies = split_list(text)
    if not set(policies) <= {"compact", "delete"}:
        raise ValueError("it is a list of 'compact' and 'delete'")
    return ",".join(policies)


def _check_replicas(text: str) -> str:
    replicas = split_list(text)
    if replicas != ["*"] and not all(map(_REPLICA.fullmatch, replicas)):
        raise ValueError("it is '*', or a list of PARTITION:BROKER")
    return ",".join(replicas)


def _check_gzip_level(level: int) -> int:
    if level == 0:
        raise ValueError("it is 1 to 9, or -1")
    return level


def _check_no_share_groups(is_enabled: bool) -> bool:
    if is_enabled:
        raise ValueError("there are no share groups")
    return is_enabled


CompressionType = Literal["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]
_Long = Annotated[int, Field(ge=0, le=INT64_MAX)]
_Replicas = Annotated[str, AfterValidator(_check_replicas)]


class ThrottledReplicas:
    def __init__(self, text: str) -> None:
        self._has_all = text == "*"
        self._listed = {(int(partition), int(broker)) for partition, broker in _REPLICA.findall(text)}

    def has(self, partition: int, broker_id: int) -> bool:
        return self._has_all or (partition, broker_id) in self._listed


class TopicConfig(DottedModel):
    """A topic's settings in effect."""

    cleanup_policy: Annotated[str, AfterValidator(_check_policies)] = Field(
        "delete", description="`delete` applies retention, and `compact` keeps each key's last value. Both, or none."
    )
    compression_gzip_level: Annotated[int, Field(ge=-1, le=9), AfterValidator(_check_gzip_level)] = Field(
        -1, description="For batches that the server compresses with gzip. -1 is zlib's default."
    )
    compression_lz4_level: Annotated[int, Field(ge=1, le=17)] = Field(
        9, description="For batches that the server compresses with lz4. As in Kafka, 9 is the fast mode."
    )
    compression_type: CompressionType = Field(
        "producer", description="The codec that batches are stored in. `producer` leaves them as they were sent."
    )
    compression_zstd_level: Annotated[int, Field(ge=-131_072, le=22)] = Field(
        3, description="For batches that the server compresses with zstd."
    )
    delete_retention_ms: _Long = Field(
        86_400_000, description="A tombstone stays at least this long after it is first cleaned."
    )
    diskless_enable: bool = Field(
        False, description="Keep the records in the [object store](diskless.md). It is fixed when the topic is created."
    )
    errors_deadletterqueue_group_enable: Annotated[bool, AfterValidator(_check_no_share_groups)] = Field(
        False, description="Only false: there are no share groups to write to the topic."
    )
    file_delete_delay_ms: _Long = Field(60_000, description="A deleted segment's file stays this long, as `.deleted`.")
    flush_messages: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        INT64_MAX, description="Sync a partition once this many records are unsynced, before acknowledging them."
    )
    flush_ms: _Long = Field(INT64_MAX, description="Sync a partition this long after its first unsynced write.")
    follower_replication_throttled_replicas: _Replicas = Field(
        "", description="`PARTITION:BROKER,...` or `*`: followers that `follower.replication.throttled.rate` slows."
    )
    index_interval_bytes: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        4096, description="Bytes of log between two index entries."
    )
    leader_replication_throttled_replicas: _Replicas = Field(
        "", description="`PARTITION:BROKER,...` or `*`: leaders that `leader.replication.throttled.rate` slows."
    )
    max_compaction_lag_ms: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        INT64_MAX, description="Clean a log once it has a dirty record this old, whatever its dirty ratio."
    )
    max_decompressed_message_bytes: Annotated[int, Field(ge=1, le=INT32_MAX - 8)] = Field(
        INT32_MAX - 8, description="The largest record in a compressed batch."
    )
    max_message_bytes: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        1_048_588, description="The largest batch, as sent and as stored."
    )
    message_timestamp_after_max_ms: _Long = Field(
        3_600_000, description="How far ahead of the server's clock a record's timestamp may be."
    )
    message_timestamp_before_max_ms: _Long = Field(
        INT64_MAX, description="How far behind the server's clock a record's timestamp may be."
    )
    message_timestamp_type: Literal["CreateTime", "LogAppendTime"] = Field(
        "CreateTime", description="Whether records keep the producer's timestamps or take the broker's."
    )
    min_cleanable_dirty_ratio: Annotated[float, Field(ge=0, le=1)] = Field(
        0.5, description="Clean a log once more than this share of its closed segments' bytes is dirty."
    )
    min_compaction_lag_ms: _Long = Field(0, description="A segment with a younger record is not cleaned.")
    min_insync_replicas: Annotated[int, Field(ge=1, le=INT32_MAX)] = Field(
        1, description="In-sync replicas that `acks=all` needs, at most the replication factor."
    )
    preallocate: bool = Field(False, description="Reserve `segment.bytes` on the disk for each new segment, on Linux.")
    retention_bytes: Annotated[int, Field(ge=-INT64_MAX - 1, le=INT64_MAX)] = Field(
        NO_RETENTION_LIMIT, description="Delete a partition's oldest segment if this much would be left. -1: never."
    )
    retention_ms: Annotated[int, Field(ge=NO_RETENTION_LIMIT, le=INT64_MAX)] = Field(
        604_800_000, description="Delete a partition's oldest segment once all its records are this old. -1: never."
    )
    segment_bytes: Annotated[int, Field(ge=1 << 20, le=INT32_MAX)] = Field(
        1 << 30, description="Start a new segment before one outgrows this."
    )
    segment_index_bytes: Annotated[int, Field(ge=4, le=INT32_MAX)] = Field(
        10 << 20, description="Start a new segment before an index outgrows this."
    )
    segment_jitter_ms: _Long = Field(
        0, description="The most that is taken off `segment.ms` at random, so that partitions do not roll together."
    )
    segment_ms: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        604_800_000, description="Start a new segment once one spans this much time."
    )
    unclean_leader_election_enable: bool = Field(
        False, description="Elect a replica that may lack committed records, rather than wait for one that has them."
    )

    @cached_property
    def compacts(self) -> bool:
        return "compact" in self.cleanup_policy

    @cached_property
    def deletes(self) -> bool:
        return "delete" in self.cleanup_policy

    @cached_property
    def throttled_leaders(self) -> ThrottledReplicas:
        return ThrottledReplicas(self.leader_replication_throttled_replicas)

    @cached_property
    def throttled_followers(self) -> ThrottledReplicas:
        return ThrottledReplicas(self.follower_replication_throttled_replicas)

    def overridden_by(self, overrides: Mapping[str, str]) -> "TopicConfig":
        """These settings with a topic's own on top. Raises a `Refusal` that names the first bad one."""
        if not overrides:
            return self
        if tiered := [name for name in overrides if name.startswith(_TIERED_STORAGE_PREFIXES)]:
            message = f"The topic setting {tiered[0][:100]!r} is for tiered storage, which Headrace does not have."
            raise Refusal(ErrorCode.INVALID_CONFIG, message)
        try:
            return TopicConfig.model_validate(self.model_dump(by_alias=True) | dict(overrides))
        except ValidationError as error:
            raise Refusal(ErrorCode.INVALID_CONFIG, explain(error, TopicConfig, "topic setting")) from None

    def check_together(self) -> None:
        """Not part of validation: a later change of a broker's default may bring about a conflict, and must apply."""
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms:
            raise Refusal(ErrorCode.INVALID_CONFIG, "'min.compaction.lag.ms' cannot exceed 'max.compaction.lag.ms'.")
        if self.diskless_enable and self.compacts:
            raise Refusal(ErrorCode.INVALID_CONFIG, "A diskless topic cannot have 'cleanup.policy=compact'.")
