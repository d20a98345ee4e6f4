"""The settings of a topic, under Kafka's names and with Kafka's defaults and bounds."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from headrace_core.dotted import INT32_MAX, INT64_MAX, DottedModel, explain
from headrace_core.errors import ErrorCode, Refusal


class TopicConfig(DottedModel):
    """A topic's settings in effect. Kafka's other topic settings are refused, so that none is silently ignored."""

    compression_type: Literal["producer"] = Field("producer", description="Batches are stored as they were sent.")
    flush_messages: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        INT64_MAX, description="Sync a partition once this many records are unsynced, before acknowledging them."
    )
    flush_ms: Annotated[int, Field(ge=0, le=INT64_MAX)] = Field(
        INT64_MAX, description="Sync a partition this long after its first unsynced write."
    )
    index_interval_bytes: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        4096, description="Bytes of log between two index entries."
    )
    max_message_bytes: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        1_048_588, description="The largest batch, as sent."
    )
    message_timestamp_after_max_ms: Annotated[int, Field(ge=0, le=INT64_MAX)] = Field(
        3_600_000, description="How far ahead of the server's clock a record's timestamp may be."
    )
    message_timestamp_before_max_ms: Annotated[int, Field(ge=0, le=INT64_MAX)] = Field(
        INT64_MAX, description="How far behind the server's clock a record's timestamp may be."
    )
    message_timestamp_type: Literal["CreateTime", "LogAppendTime"] = Field(
        "CreateTime", description="Whether records keep the producer's timestamps or take the broker's."
    )
    min_insync_replicas: Annotated[int, Field(ge=1, le=INT32_MAX)] = Field(
        1, description="In-sync replicas that `acks=all` needs, at most the replication factor."
    )
    segment_bytes: Annotated[int, Field(ge=1 << 20, le=INT32_MAX)] = Field(
        1 << 30, description="Start a new segment before one outgrows this."
    )
    segment_index_bytes: Annotated[int, Field(ge=4, le=INT32_MAX)] = Field(
        10 << 20, description="Start a new segment before an index outgrows this."
    )
    segment_jitter_ms: Annotated[int, Field(ge=0, le=INT64_MAX)] = Field(
        0, description="The most that is taken off `segment.ms` at random, so that partitions do not roll together."
    )
    segment_ms: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        604_800_000, description="Start a new segment once one spans this much time."
    )
    unclean_leader_election_enable: bool = Field(
        False, description="Elect a replica that may lack committed records, rather than wait for one that has them."
    )

    def overridden_by(self, overrides: Mapping[str, str]) -> "TopicConfig":
        """These settings with a topic's own on top. Raises a `Refusal` that names the first bad one."""
        if not overrides:
            return self
        try:
            return TopicConfig.model_validate(self.model_dump(by_alias=True) | dict(overrides))
        except ValidationError as error:
            raise Refusal(ErrorCode.INVALID_CONFIG, explain(error, TopicConfig, "topic setting")) from None


class TopicConfigs:
    """Each topic's settings in effect, worked out once for all topics that have the same overrides."""

    def __init__(self, defaults: TopicConfig) -> None:
        self.with_overrides: Callable[[tuple[tuple[str, str], ...]], TopicConfig] = lru_cache(maxsize=4096)(
            lambda overrides: defaults.overridden_by(dict(overrides))
        )
