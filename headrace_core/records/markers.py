"""The batch that ends a transaction in a partition, in Kafka's format.

Its one record has the key `int16 version | int16 type` and the value `int16 version | int32 coordinator epoch`.
"""

from typing import Final

from headrace_core.records.batch import UNCOMPRESSED, Batch
from headrace_core.records.walk import Records, encode_record

_VERSION: Final = b"\0\0"
_ABORT: Final = _VERSION + b"\0\0"
_COMMIT: Final = _VERSION + b"\0\1"


def build_marker(producer_id: int, producer_epoch: int, commits: bool, coordinator_epoch: int, now_ms: int) -> Batch:
    header = Batch.header(1, is_marker=True)
    header.set_producer(producer_id, producer_epoch, -1)
    record = encode_record(0, _COMMIT if commits else _ABORT, _VERSION + coordinator_epoch.to_bytes(4, signed=True))
    return header.with_records(record, UNCOMPRESSED, 1, now_ms, now_ms, False)


def read_marker(marker: Batch) -> tuple[bool, int]:
    """Whether it commits, and its coordinator's epoch."""
    record = Records(marker)
    record.advance()
    return record.key() == _COMMIT, int.from_bytes((record.value() or b"")[len(_VERSION) :], signed=True)
