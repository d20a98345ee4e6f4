"""Entries of the metadata log as Arrow batches, with a row for each record. `docs/audit.md` explains the columns."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from headrace_core.generated.metadata_pb2 import MetadataRecord, PartitionState
from headrace_core.history.plain import cause_name, plain_record
from headrace_core.history.reader import Found

_BROKER_LISTS = ("replicas", "isr", "eligible", "last_known", "adding", "removing")
_SHAPE = pa.struct(
    [
        *((name, pa.list_(pa.field("element", pa.int32()))) for name in _BROKER_LISTS),
        ("leader", pa.int32()),
        ("min_isr", pa.int32()),
        ("throttle_bytes_per_s", pa.int64()),
    ]
)
_EPOCHS = pa.struct([("leader_epoch", pa.int32()), ("partition_epoch", pa.int32())])
STATE = pa.struct([*_SHAPE, *_EPOCHS])
_OF_ENTRY = pa.struct(
    [
        ("offset", pa.int64()),
        ("time", pa.timestamp("us", "UTC")),
        *((name, pa.string()) for name in ("cause", "principal", "client_id", "source_address", "caller_tenant")),
        ("trace_id", pa.string()),
        ("trigger_offset", pa.int64()),
        ("reason", pa.string()),
        ("entry_hash", pa.binary()),
        ("previous_hash", pa.binary()),
    ]
)
_OF_RECORD = pa.struct(
    [
        ("index", pa.int32()),
        ("kind", pa.string()),
        ("node_id", pa.int32()),
        ("topic_id", pa.string()),
        ("partition", pa.int32()),
        ("detail", pa.string()),
    ]
)
SCHEMA = pa.schema([*_OF_ENTRY, *_OF_RECORD, ("state", STATE)])

_BATCH_ROWS = 10_000
_NO_RECORDS = [MetadataRecord()]  # An entry must have a row, or it would look missing.


def to_batches(history: Iterable[Found]) -> Iterator[pa.RecordBatch]:
    rows = _Rows()
    for found in history:
        rows.add(found)
        if len(rows.records) >= _BATCH_ROWS:
            yield rows.as_batch()
            rows = _Rows()
    if rows.records:
        yield rows.as_batch()


class _Rows:
    """Arrow repeats what rows share: their entry, and a state without its epochs, of which a cluster has few."""

    def __init__(self) -> None:
        self.records: list[tuple[Any, ...]] = []
        self._entries: list[tuple[Any, ...]] = []
        self._entry_numbers: list[int] = []
        self._shapes: dict[bytes, int] = {}
        self._shape_numbers: list[int | None] = []
        self._epochs: list[tuple[int, int] | None] = []

    def add(self, found: Found) -> None:
        """Changes of partitions are most of any history, so they have columns of their own. The others go as JSON."""
        records = found.entry.records or _NO_RECORDS
        self._entry_numbers += [len(self._entries)] * len(records)
        self._entries.append(_entry_row(found))
        for index, record in enumerate(records):
            if record.HasField("partition_changed"):
                change = record.partition_changed
                self.records.append((index, "partition_changed", None, change.topic_id.hex(), change.partition, None))
                self._add_state(change.state)
            else:
                self.records.append(_other_row(index, record))
                self._shape_numbers.append(None)
                self._epochs.append(None)

    def as_batch(self) -> pa.RecordBatch:
        distinct = pa.array([_shape_row(PartitionState.FromString(each)) for each in self._shapes], _SHAPE)
        shapes, epochs = distinct.take(pa.array(self._shape_numbers, pa.int32())), pa.array(self._epochs, _EPOCHS)
        parts = [*shapes.flatten(), *epochs.flatten()]
        states = pa.StructArray.from_arrays(parts, fields=list(STATE), mask=epochs.is_null())
        entries = pa.array(self._entries, _OF_ENTRY).take(self._entry_numbers)
        columns = [*entries.flatten(), *pa.array(self.records, _OF_RECORD).flatten(), states]
        return pa.RecordBatch.from_arrays(columns, schema=SCHEMA)

    def _add_state(self, state: PartitionState) -> None:
        self._epochs.append((state.leader_epoch, state.partition_epoch))
        state.leader_epoch = state.partition_epoch = 0
        self._shape_numbers.append(self._shapes.setdefault(state.SerializeToString(), len(self._shapes)))


def _shape_row(state: PartitionState) -> tuple[Any, ...]:
    return *(getattr(state, name)[:] for name in _BROKER_LISTS), state.leader, state.min_isr, state.throttle_bytes_per_s


def _entry_row(found: Found) -> tuple[Any, ...]:
    envelope = found.entry.envelope
    caller = envelope.caller
    return (
        found.entry.offset,
        envelope.time_ms * 1000,
        cause_name(envelope.cause),
        caller.principal,
        caller.client_id or None,
        caller.source_address or None,
        caller.tenant or None,
        caller.trace_id.hex() or None,
        envelope.trigger_offset if envelope.HasField("trigger_offset") else None,
        envelope.reason or None,
        found.hash,
        found.entry.previous_hash,
    )


def _other_row(index: int, record: MetadataRecord) -> tuple[Any, ...]:
    kind, fields = plain_record(record)
    node_id = fields.get("registration", fields).get("node_id", fields.get("broker_id"))
    return index, kind, node_id, fields.get("topic_id"), fields.get("shard"), json.dumps(fields)
