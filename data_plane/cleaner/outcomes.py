"""What a pass knows of transactions: whose records are void, and which markers govern none any more."""

from bisect import bisect_left
from typing import Final

from data_plane.log.aborted import ENTRY
from headrace_core.records.batch import Batch


class Outcomes:
    def __init__(self, aborted_index: bytes) -> None:
        # By producer id, the first offset and the marker's offset of each aborted transaction.
        self._first_offsets: Final[dict[int, list[int]]] = {}
        self._marker_offsets: Final[dict[int, list[int]]] = {}
        for producer_id, first_offset, marker_offset, _ in ENTRY.iter_unpack(aborted_index):
            self._first_offsets.setdefault(producer_id, []).append(first_offset)
            self._marker_offsets.setdefault(producer_id, []).append(marker_offset)
        self._with_records: set[int] = set()  # The producers that have had any since their last marker.
        self._saved: set[int] = set()

    def is_aborted(self, batch: Batch) -> bool:
        if not batch.is_transactional or batch.producer_id not in self._marker_offsets:
            return False
        first_offsets = self._first_offsets[batch.producer_id]
        number = bisect_left(self._marker_offsets[batch.producer_id], batch.base_offset)
        return number < len(first_offsets) and first_offsets[number] <= batch.base_offset

    def pass_over(self, batch: Batch) -> None:
        """It must be shown every batch in order from the start of the log, here or in `is_spent`."""
        if batch.is_transactional and batch.record_count > 0:
            self._with_records.add(batch.producer_id)

    def is_spent(self, marker: Batch) -> bool:
        """Whether its transaction had no records left when this pass began."""
        governs = marker.producer_id in self._with_records
        self._with_records.discard(marker.producer_id)
        return not governs

    def save_place(self) -> None:
        self._saved = set(self._with_records)

    def rewind(self) -> None:
        """The batches since `save_place` are to be shown again."""
        self._with_records = set(self._saved)
