"""The bytes of a checkpoint: a `LogState` at some end offset. docs/storage.md has the layout as a table."""

from collections.abc import Sequence
from pathlib import Path
from struct import Struct

from crc32c import crc32c

from data_plane.log.index import Extent
from data_plane.log.layout import CHECKPOINT_NAME
from data_plane.log.segment import Segment
from data_plane.log.state import LogState
from data_plane.producers import Appended, Marker, Producer, SequencedBatch
from headrace_core.errors import CannotStart

VERSION = 3
_MARK = b"HRCP"

# Every version starts with the mark, a CRC32C of all that follows it and the version, so damage never looks newer.
_ENVELOPE = Struct(">4sI")
_VERSION = Struct(">H")
_HEADER = Struct(">qqIIIIQ")
_SEGMENT = Struct(">qIIqqqqqqq")
_INDEX = Struct(">IIq")
_EPOCH = Struct(">iq")
_PRODUCER = Struct(">qhqqqiB")
_BATCH = Struct(">iiqqq")
_OPEN = Struct(">qq")
_NO_MARKER = Marker(-1, -1)


def summarize(segment: Segment) -> bytes:
    extent = segment.end_offset, segment.size, segment.indexed_position
    times = segment.first_timestamp, segment.max_timestamp, segment.max_timestamp_offset, segment.written_ms
    return _SEGMENT.pack(*extent, *times, segment.records_end_offset, segment.horizon_ms, segment.horizon_end_offset)


def adopt_summary(segment: Segment, summary: bytes) -> None:
    fields = _SEGMENT.unpack(summary)
    segment.end_offset, segment.size, segment.indexed_position = fields[:3]
    segment.first_timestamp, segment.max_timestamp, segment.max_timestamp_offset, segment.written_ms = fields[3:7]
    segment.records_end_offset, segment.horizon_ms, segment.horizon_end_offset = fields[7:]
    segment.forget_all_recent()


def encode(state: LogState, extents: Sequence[tuple[Extent, Extent]]) -> bytes:
    """`extents` has the offset and time index of each segment that is to be listed, from the first on."""
    producers, opened, aborted = state.producers, state.transactions.open, state.transactions.aborted.entries
    counts = len(extents), len(state.epochs.starts), len(producers.by_id), len(opened), len(aborted)
    parts = [_VERSION.pack(VERSION), _HEADER.pack(state.first_offset, producers.highest_forgotten_id, *counts)]
    for segment, pair in zip(state.segments, extents, strict=False):
        parts.append(summarize(segment))
        for index, extent in zip((segment.offsets, segment.times), pair, strict=True):
            parts.append(_INDEX.pack(extent.size, extent.crc, index.last_key))
    parts.extend(_EPOCH.pack(*start) for start in state.epochs.starts)
    for producer_id, producer in producers.by_id.items():
        marker = producer.marker or _NO_MARKER
        fields = producer.epoch, producer.last_append_ms, producer.last_timestamp, marker.offset
        parts.append(_PRODUCER.pack(producer_id, *fields, marker.coordinator_epoch, len(producer.batches)))
        for batch in producer.batches:
            outcome = batch.appended.base_offset, batch.appended.end_offset, batch.appended.append_time_ms
            parts.append(_BATCH.pack(batch.base_sequence, batch.last_sequence, *outcome))
    parts.extend(_OPEN.pack(*each) for each in opened.items())
    body = b"".join([*parts, aborted])
    return _ENVELOPE.pack(_MARK, crc32c(body)) + body


def decode(content: bytes, directory: Path) -> LogState | None:
    """None if the checkpoint is damaged, or of an older version."""
    body = content[_ENVELOPE.size :]
    if not body or content[: _ENVELOPE.size] != _ENVELOPE.pack(_MARK, crc32c(body)):
        return None
    position = 0

    def take(layout: Struct) -> tuple[int, ...]:
        nonlocal position
        position += layout.size
        return layout.unpack_from(body, position - layout.size)

    (version,) = take(_VERSION)
    if version > VERSION:
        raise CannotStart(
            f"{directory / CHECKPOINT_NAME} is in format {version}, but this Headrace reads only up to {VERSION}, "
            "so run the newer release that wrote it."
        )

    if version < VERSION:
        return None

    state = LogState(directory)
    state.end_offset, state.producers.highest_forgotten_id, *counts = take(_HEADER)
    segments, epochs, producers, opened, aborted_bytes = counts
    for _ in range(segments):
        segment = state.next_segment()
        adopt_summary(segment, body[position : position + _SEGMENT.size])
        position += _SEGMENT.size
        for index in (segment.offsets, segment.times):
            size, crc, index.last_key = take(_INDEX)
            index.stored = index.unloaded = Extent(size, crc)
        state.end_offset = segment.checkpointed_end_offset = segment.end_offset
        state.segments.append(segment)
    for _ in range(epochs):
        state.epochs.begin(*take(_EPOCH))
    for _ in range(producers):
        producer_id, epoch, last_append_ms, last_timestamp, marker_offset, coordinator_epoch, count = take(_PRODUCER)
        rows = [take(_BATCH) for _ in range(count)]
        batches = [SequencedBatch(first, last, Appended(*outcome)) for first, last, *outcome in rows]
        marker = Marker(marker_offset, coordinator_epoch) if marker_offset >= 0 else None
        state.producers.by_id[producer_id] = Producer(epoch, last_append_ms, last_timestamp, batches, marker)
    for _ in range(opened):
        state.transactions.begin(*take(_OPEN))
    state.transactions.aborted.entries = bytearray(body[position : position + aborted_bytes])
    return state
