"""Keeps one connection's batches in order when an early one is refused and will be sent again."""

from typing import Final

from headrace_core.broker.interface import PASSING_REFUSALS
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import PartitionKey

GAP_PAUSES_S: Final = (0.02, 0.05, 0.1, 0.25, 0.5)
"""Where any gateway serves a partition, a batch that meets a gap in its sequence is tried again after each of these.

Java does not wait for its batches at the old gateway before it sends the next through a new one.
"""

_NOT_TOLD_YET: Final = 1 << 60
_MAX_BATCHES_BEHIND: Final = 4  # A producer has at most five in flight.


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
        self._gaps_expected: Final[dict[PartitionKey, int]] = {}
        self._leaders: Final[dict[PartitionKey, int]] = {}

    def note_leader(self, partition: PartitionKey, leader: int) -> Refusal | None:
        """In the agent view, the first batch for a new leader could overtake one that the old has yet to answer."""
        previous, self._leaders[partition] = self._leaders.get(partition, leader), leader
        return None if previous == leader else Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The leader has changed.")

    def note_failure(self, partition: PartitionKey, refusal: Refusal, request_number: int) -> Refusal:
        """Returns what to tell the client.

        Batches that were still on the wire when an earlier one failed meet a gap in their sequence. Told so, librdkafka
        starts a new epoch for all partitions, and so stores a second time any batch whose outcome it does not know.
        """
        if refusal.code in PASSING_REFUSALS:
            self.add(partition, refusal, request_number)
        if refusal.code in PASSING_REFUSALS or refusal.code == ErrorCode.REQUEST_TIMED_OUT:
            self._gaps_expected[partition] = _MAX_BATCHES_BEHIND
        elif refusal.code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER and self._gaps_expected.get(partition, 0) > 0:
            self._gaps_expected[partition] -= 1
            return Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, "An earlier batch has failed, and must be sent first.")
        return refusal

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

    def forget(self) -> None:
        """For a client that has no request in flight."""
        self._by_partition.clear()
        self._leaders.clear()
        self._untold = []

    def note_sent(self, request_number: int, requests_received: int) -> None:
        if self._untold:
            for refused in self._untold:
                if refused.request_number == request_number:
                    refused.last_affected = requests_received
            self._untold = [refused for refused in self._untold if refused.request_number != request_number]
