"""Checks batches that pass between replicas. No CRC covers a batch's offset or epoch, so those are compared."""

from data_plane.log.scanner import Damage
from headrace_core.buffers import Slice
from headrace_core.records.batch import HEADER_BYTES, MAGIC, Batch


def checked_batch(records: Slice, position: int, offset: int, leader_epoch: int, may_straddle: bool) -> Batch:
    """The batch at `position`, which must be of that epoch, and start at `offset` or straddle it. Raises `Damage`.

    A filler may always straddle it, since the cleaner merges fillers.
    """
    rest = len(records) - position
    if rest < HEADER_BYTES:
        raise Damage(position, "is cut short")
    batch = Batch(records.part(position, rest) if position > 0 else records)
    size = batch.size
    if batch.magic != MAGIC or not HEADER_BYTES <= size <= rest:
        raise Damage(position, "has no valid header")
    straddles = batch.base_offset < offset and offset <= batch.last_offset and (may_straddle or batch.is_filler)
    if not (batch.base_offset == offset or straddles) or batch.leader_epoch != leader_epoch:
        raise Damage(position, f"does not have offset {offset} and epoch {leader_epoch}")
    if size < rest:
        batch = Batch(records.part(position, size))
    if not batch.has_valid_crc():
        raise Damage(position, "does not match its CRC")
    return batch
