"""Says in which extents the records lie that a gateway is after."""

from data_plane.sequencer.catalog import Catalog
from data_plane.sequencer.extents import Extent, StoredObject
from data_plane.sequencer.partition import SequencedPartition
from headrace_core.diskless.client import EPOCH
from headrace_core.errors import ErrorCode
from headrace_core.generated.data_plane_pb2 import Landmark, OffsetQuery, OffsetResult, PartitionToRead, ReadRequest
from headrace_core.generated.diskless_pb2 import Location, OffsetLead

# A gateway downloads whole objects, so these bound what one fetch costs it.
_MAX_OBJECTS = 64
_MAX_OBJECT_BYTES = 64 << 20
_MAX_EXTENTS = 10_000


class Search:
    """For one read."""

    def __init__(self, catalog: Catalog, request: ReadRequest) -> None:
        self._request = request
        self._objects: set[StoredObject] = set()
        self._object_bytes = 0
        self._extent_count = 0
        self._found_bytes = 0
        self._has_left_some = False
        self.locations = [
            self._locate(catalog.find(each.topic_id, each.partition), each) for each in request.partitions
        ]

    @property
    def is_worth_answering(self) -> bool:
        has_errors = any(each.result.error_code for each in self.locations)
        return has_errors or self._has_left_some or self._found_bytes >= self._request.min_bytes

    def _locate(self, partition: SequencedPartition | None, read: PartitionToRead) -> Location:
        location = Location()
        result = location.result
        if partition is None:
            result.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
            return location
        result.high_watermark, result.stable_offset = partition.end_offset, partition.stable_offset
        result.log_start_offset = partition.start_offset
        if not partition.start_offset <= read.offset <= partition.end_offset:
            result.error_code = ErrorCode.OFFSET_OUT_OF_RANGE
        elif read.offset < (limit_offset := partition.stable_offset if read.is_isolated else partition.end_offset):
            location.extents.extend(each.encode() for each in self._choose(partition, read, limit_offset))
        if read.is_isolated and location.extents:
            end_offset = location.extents[-1].end_offset
            result.aborted.extend(partition.transactions.aborted.overlapping(read.offset, end_offset))
        return location

    def _choose(self, partition: SequencedPartition, read: PartitionToRead, limit_offset: int) -> list[Extent]:
        """The first may be larger than the read allows, since the gateway can send a part of it."""
        chosen: list[Extent] = []
        room = min(read.max_bytes, self._request.max_bytes - self._found_bytes)
        for index in range(partition.index_of(read.offset), len(partition.extents)):
            if (extent := partition.extents[index]).base_offset >= limit_offset:
                break
            fits = extent.size <= room if chosen else room > 0 or self._found_bytes == 0
            if not fits or not self._may_download(extent.stored):
                self._has_left_some = True
                break
            chosen.append(extent)
            self._extent_count += 1
            self._found_bytes += max(1, min(extent.size, room))
            room -= extent.size
        return chosen

    def _may_download(self, stored: StoredObject | None) -> bool:
        if stored is not None and stored not in self._objects:
            if len(self._objects) >= _MAX_OBJECTS or self._object_bytes >= _MAX_OBJECT_BYTES:
                return False
            self._objects.add(stored)
            self._object_bytes += stored.size
        return self._extent_count < _MAX_EXTENTS


def find_lead(partition: SequencedPartition | None, query: OffsetQuery) -> OffsetLead:
    lead = OffsetLead(result=OffsetResult(offset=-1, timestamp_ms=-1, leader_epoch=-1))
    if partition is None:
        lead.result.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
        return lead
    lead.start_offset = start = partition.start_offset
    lead.limit_offset = limit = partition.stable_offset if query.is_isolated else partition.end_offset
    if query.landmark in (Landmark.LANDMARK_EARLIEST, Landmark.LANDMARK_LATEST):
        lead.result.offset = start if query.landmark == Landmark.LANDMARK_EARLIEST else limit
        lead.result.leader_epoch = EPOCH
        return lead
    # An extent's greatest timestamp may be that of a record which does not count, if it is the first or the last.
    visible = partition.extents[: partition.index_of(limit - 1) + 1] if start < limit else []
    whole = (each for each in visible if start <= each.base_offset and each.end_offset <= limit)
    if query.landmark == Landmark.LANDMARK_MAX_TIMESTAMP:
        best = max(whole, key=lambda each: each.max_timestamp, default=None)
    else:
        best = next((each for each in whole if each.max_timestamp >= query.timestamp_ms), None)
    partial = [each for each in visible[:1] + visible[1:][-1:] if each.base_offset < start or each.end_offset > limit]
    leads = [each for each in [*partial, best] if each is not None and each.max_timestamp >= query.timestamp_ms]
    lead.extents.extend(each.encode() for each in sorted(leads, key=lambda each: each.base_offset))
    return lead
