"""Says whether a log needs cleaning, how badly, and over which segments. No I/O."""

from dataclasses import dataclass
from itertools import takewhile

from data_plane.log.segment import NO_HORIZON, Segment
from data_plane.replica import Replica
from headrace_core.dotted import INT32_MAX
from headrace_core.generated.cleaner_pb2 import CleaningPass, SegmentGroup, SegmentSpan
from headrace_core.records.compression import levels_of
from headrace_core.topic_config import TopicConfig

_MERGED_SHARE_OF_RETENTION = 0.1  # A merged segment expires with its newest record, and so keeps older ones too long.


@dataclass(frozen=True)
class Need:
    replica: Replica
    segments: list[Segment]
    dirty_ratio: float
    delay_ms: int
    """For how long `max.compaction.lag.ms` has been exceeded."""


def should_roll(replica: Replica, now_ms: int) -> bool:
    """Whether records that have to be cleaned now are in the last segment, which never is."""
    segments = replica.log.state.segments
    if not segments or segments[-1].size == 0:
        return False
    is_overdue = now_ms - segments[-1].first_timestamp > replica.log.config.max_compaction_lag_ms
    return is_overdue or _trails_leader(replica, segments[-1].base_offset)


def awaits_checkpoint(replica: Replica) -> bool:
    closed = replica.log.state.segments[:-1]
    return any(each.checkpointed_end_offset < each.end_offset <= replica.high_watermark for each in closed)


def find_need(replica: Replica, now_ms: int) -> Need | None:
    state, config = replica.log.state, replica.log.config
    segments = list(takewhile(lambda each: _is_cleanable(each, replica, now_ms), state.segments[:-1]))
    dirty = [each for each in segments if each.end_offset > state.clean_offset]
    dirty_ratio, delay_ms = 0.0, 0
    if dirty:
        dirty_bytes = sum(each.size - each.estimate_position(state.clean_offset) for each in dirty)
        dirty_ratio = dirty_bytes / sum(each.size for each in segments)
        delay_ms = max(0, now_ms - min(each.first_timestamp for each in dirty) - config.max_compaction_lag_ms)
    is_behind = bool(dirty) and _trails_leader(replica, state.clean_offset)
    is_dirty_enough = dirty_ratio > config.min_cleanable_dirty_ratio
    settled_offset = _settled_offset(replica)
    has_spent_tombstones = any(
        each.horizon_ms != NO_HORIZON and each.horizon_ms <= now_ms and each.horizon_end_offset <= settled_offset
        for each in segments
    )
    if is_dirty_enough or delay_ms > 0 or is_behind or has_spent_tombstones:
        return Need(replica, segments, dirty_ratio, delay_ms)
    return None


def plan_pass(need: Need) -> CleaningPass:
    """All but what depends on the broker."""
    state, config = need.replica.log.state, need.replica.log.config
    producers = state.producers.by_id.values()
    pinned = [batch.appended.base_offset for each in producers for batch in each.batches]
    pinned += [each.marker.offset for each in producers if each.marker is not None]
    return CleaningPass(
        directory=str(state.directory),
        groups=map(_describe, _group(need.segments, config)),
        clean_offset=state.clean_offset,
        settled_offset=_settled_offset(need.replica),
        pinned_offsets=pinned,
        aborted=bytes(state.transactions.aborted.entries),
        delete_retention_ms=config.delete_retention_ms,
        index_interval_bytes=config.index_interval_bytes,
        compression_levels=levels_of(config),
    )


def _settled_offset(replica: Replica) -> int:
    """This replica counts only with what it has saved, so that no crash brings back what a marker governed."""
    return min(replica.settled_offset, replica.log.pruner.saved_clean_offset)


def _trails_leader(replica: Replica, offset: int) -> bool:
    """Whether the leader has cleaned past `offset`, and this replica has all that it takes to do the same."""
    return offset < replica.leader_clean_offset <= replica.stable_offset


def _is_cleanable(segment: Segment, replica: Replica, now_ms: int) -> bool:
    """A record may displace another only once no abort, no election and no power cut can take it away."""
    lag_ms = replica.log.config.min_compaction_lag_ms
    is_old_enough = lag_ms == 0 or not segment.has_records or now_ms - segment.newest_ms >= lag_ms
    is_safe = segment.end_offset <= replica.stable_offset and segment.checkpointed_end_offset == segment.end_offset
    return is_safe and (is_old_enough or segment.end_offset <= replica.log.clean_offset)


def _group(segments: list[Segment], config: TopicConfig) -> list[list[Segment]]:
    groups: list[list[Segment]] = []
    size = 0
    for segment in segments:
        size += segment.size
        if not groups or size > config.segment_bytes or not _may_join(groups[-1][0], segment, config):
            groups.append([])
            size = segment.size
        groups[-1].append(segment)
    return groups


def _may_join(first: Segment, later: Segment, config: TopicConfig) -> bool:
    expires = config.deletes and config.retention_ms >= 0
    if expires and later.newest_ms - first.first_timestamp > config.retention_ms * _MERGED_SHARE_OF_RETENTION:
        return False
    return later.end_offset - first.base_offset <= INT32_MAX


def _describe(group: list[Segment]) -> SegmentGroup:
    spans = [SegmentSpan(base_offset=each.base_offset, end_offset=each.end_offset, size=each.size) for each in group]
    return SegmentGroup(segments=spans)
