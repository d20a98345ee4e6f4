"""The last marker that a shard has had from each producer. It keeps out offsets that a marker has overtaken."""

from group_coordinator.context import Context
from headrace_core.generated.groups_pb2 import GroupKey, LastMarker, TransactionRef


class Markers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._by_producer: dict[int, LastMarker] = {}

    def restore(self, producer_id: int, marker: LastMarker) -> None:
        self._by_producer[producer_id] = marker

    def has_ended(self, transaction: TransactionRef) -> bool:
        marker = self._by_producer.get(transaction.producer_id)
        return marker is not None and transaction.number <= marker.number

    def add(self, transaction: TransactionRef) -> None:
        if not self.has_ended(transaction):
            marker = LastMarker(number=transaction.number, written_ms=self._context.effects.now_ms())
            self.restore(transaction.producer_id, marker)
            self._context.store(GroupKey(producer_id=transaction.producer_id), marker)

    def expire(self) -> None:
        cutoff_ms = self._context.effects.now_ms() - self._context.settings.producer_id_expiration_ms
        for producer_id in [key for key, marker in self._by_producer.items() if marker.written_ms <= cutoff_ms]:
            del self._by_producer[producer_id]
            self._context.store(GroupKey(producer_id=producer_id), None)
