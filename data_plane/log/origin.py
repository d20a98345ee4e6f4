"""A log's origin: where it starts, how far it is clean, and what it knew of the records before its start."""

from pathlib import Path

from data_plane.log.epochs import NO_EPOCH
from data_plane.log.layout import DIRECTORY_LEVELS, ORIGIN_NAME
from data_plane.log.state import LogState
from data_plane.producers import Appended, Marker, Producer, SequencedBatch
from headrace_core.checked_file import load_checked, save_checked
from headrace_core.disk import Disk
from headrace_core.generated.log_pb2 import LogOrigin, SavedBatch, SavedMarker, SavedProducer

FORMAT_VERSION = 1


def first_origin() -> LogOrigin:
    return LogOrigin(epoch=NO_EPOCH, highest_producer_id=-1)


def origin_of(state: LogState, start_offset: int, clean_offset: int) -> LogOrigin:
    producers = state.producers
    origin = LogOrigin(
        start_offset=start_offset,
        epoch=NO_EPOCH,
        clean_offset=clean_offset,
        highest_producer_id=max([producers.highest_forgotten_id, *producers.by_id]),
    )
    for epoch, offset in state.epochs.starts:
        if offset < start_offset:
            origin.epoch, origin.epoch_start_offset = epoch, offset
    saved = (saved_producer(producer_id, producer, start_offset) for producer_id, producer in producers.by_id.items())
    origin.producers.extend(each for each in saved if each.batches or each.HasField("marker"))
    return origin


def state_at(origin: LogOrigin, directory: Path) -> LogState:
    """That of a log which holds nothing yet."""
    state = LogState(directory)
    state.start_offset = state.end_offset = origin.start_offset
    state.epochs.begin(origin.epoch, origin.epoch_start_offset)
    state.producers.highest_forgotten_id = origin.highest_producer_id
    for each in origin.producers:
        state.producers.by_id[each.id] = restored_producer(each)
    return state


def load_origin(disk: Disk, directory: Path) -> LogOrigin:
    content = load_checked(disk, directory / ORIGIN_NAME, FORMAT_VERSION)
    return first_origin() if content is None else LogOrigin.FromString(content)


def save_origin(disk: Disk, directory: Path, origin: LogOrigin) -> None:
    save_checked(disk, directory / ORIGIN_NAME, FORMAT_VERSION, origin.SerializeToString())
    for parent in directory.parents[:DIRECTORY_LEVELS]:  # The log may never have been synced.
        disk.sync_directory(parent)


def saved_producer(producer_id: int, producer: Producer, before_offset: int) -> SavedProducer:
    marker = None
    if producer.marker is not None and producer.marker.offset < before_offset:
        marker = SavedMarker(offset=producer.marker.offset, coordinator_epoch=producer.coordinator_epoch)
    return SavedProducer(
        id=producer_id,
        epoch=producer.epoch,
        last_append_ms=producer.last_append_ms,
        last_timestamp=producer.last_timestamp,
        batches=[_saved(each) for each in producer.batches if each.appended.end_offset <= before_offset],
        marker=marker,
    )


def _saved(batch: SequencedBatch) -> SavedBatch:
    return SavedBatch(
        base_sequence=batch.base_sequence,
        last_sequence=batch.last_sequence,
        base_offset=batch.appended.base_offset,
        end_offset=batch.appended.end_offset,
        append_time_ms=batch.appended.append_time_ms,
    )


def restored_producer(saved: SavedProducer) -> Producer:
    marker = Marker(saved.marker.offset, saved.marker.coordinator_epoch) if saved.HasField("marker") else None
    return Producer(
        saved.epoch, saved.last_append_ms, saved.last_timestamp, list(map(_restored, saved.batches)), marker
    )


def _restored(saved: SavedBatch) -> SequencedBatch:
    appended = Appended(saved.base_offset, saved.end_offset, saved.append_time_ms)
    return SequencedBatch(saved.base_sequence, saved.last_sequence, appended)
