"""Keeps one connection's batches in order when an early one is refused and will be sent again."""

from typing import Final

from headrace_core.broker.interface import PASSING_REFUSALS
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import PartitionKey

_NOT_TOLD_YET: Final = 1 << 60
_MAX_BATCHES_BEHIND: Final = 4  # A producer has at most five in flight.
_MAX_BATCHES_AHEAD: Final = 5  # Of those that it still has in flight through another gateway.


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
        self._routes: Final[dict[PartitionKey, int]] = {}

    def note_route(self, partition: PartitionKey, leader: int) -> Refusal | None:
        """For a partition that the gateway takes to whoever leads it.

        The first batch for a new leader is refused, since it could overtake one that the old leader has yet to answer.
        """
        previous = self._routes.get(partition)
        if previous == leader:
            return None
        self._routes[partition] = leader
        if previous is None:
            self._gaps_expected[partition] = _MAX_BATCHES_AHEAD
            return None
        return Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The partition has a new leader.")

    def note_success(self, partition: PartitionKey) -> None:
        """A client that leaves for another gateway may come back on this connection, again ahead of itself."""
        if self._routes and partition in self._routes:
            self._gaps_expected[partition] = _MAX_BATCHES_AHEAD

    def note_failure(self, partition: PartitionKey, refusal: Refusal, request_number: int) -> Refusal:
        """Returns what to tell the client.

        Batches that were still on the wire when an earlier one failed meet a gap in their sequence. Told so, librdkafka
        starts a new epoch for all partitions, and so stores a second time any batch whose outcome it does not know.
        Java's first batches through a new gateway meet one too, if its last through the old one are slower.
        """
        if refusal.code in PASSING_REFUSALS:
            self.add(partition, refusal, request_number)
        if refusal.code in PASSING_REFUSALS or refusal.code == ErrorCode.REQUEST_TIMED_OUT:
            self._gaps_expected[partition] = _MAX_BATCHES_AHEAD if partition in self._routes else _MAX_BATCHES_BEHIND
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

    def note_sent(self, request_number: int, requests_received: int) -> None:
        if self._untold:
            for refused in self._untold:
                if refused.request_number == request_number:
                    refused.last_affected = requests_received
            self._untold = [refused for refused in self._untold if refused.request_number != request_number]
