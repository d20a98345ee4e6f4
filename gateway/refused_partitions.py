"""Keeps one connection's batches in order when an early one is refused and will be sent again."""

from typing import Final

from headrace_core.errors import Refusal
from headrace_core.metadata.image import PartitionKey

_NOT_TOLD_YET: Final = 1 << 60


class _Refused:
    def __init__(self, refusal: Refusal, request_number: int) -> None:
        self.refusal: Final = refusal
        self.request_number: Final = request_number
        self.last_affected: int = _NOT_TOLD_YET


class RefusedPartitions:
    """A refusal also holds for the requests that arrived before it was sent: none of them can be the retry.

    Requests are numbered from 1 in the order of their arrival.
    """

    def __init__(self) -> None:
        self._by_partition: Final[dict[PartitionKey, _Refused]] = {}
        self._untold: list[_Refused] = []

    def add(self, partition: PartitionKey, refusal: Refusal, request_number: int) -> None:
        if self.find(partition, request_number) is None:
            refused = self._by_partition[partition] = _Refused(refusal, request_number)
            self._untold.append(refused)

    def find(self, partition: PartitionKey, request_number: int) -> Refusal | None:
        refused = self._by_partition.get(partition) if self._by_partition else None
        if refused is None:
            return None
        if request_number > refused.last_affected:
            del self._by_partition[partition]
            return None
        return refused.refusal

    def note_sent(self, request_number: int, requests_received: int) -> None:
        if self._untold:
            for refused in self._untold:
                if refused.request_number == request_number:
                    refused.last_affected = requests_received
            self._untold = [refused for refused in self._untold if refused.request_number != request_number]
