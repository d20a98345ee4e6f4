"""Reads what members of the protocol type `consumer` send. Every version of both messages starts the same way.

A payload is the client's own business, so one that cannot be read is no error: the result is None.
"""

import struct

CONSUMER = "consumer"


class _Cursor:
    def __init__(self, payload: bytes) -> None:
        self._payload = payload
        self._position = 2  # After the version.

    def take(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(layout, self._payload, self._position)
        self._position += struct.calcsize(layout)
        return values

    def count(self) -> int:
        return self.take(">I")[0]

    def text(self) -> str:
        (length,) = self.take(">H")
        return bytes(self.take(f"{length}B")).decode()


def subscribed_topics(subscription: bytes) -> list[str] | None:
    cursor = _Cursor(subscription)
    try:
        return [cursor.text() for _ in range(cursor.count())]
    except (struct.error, UnicodeDecodeError):
        return None


def assigned_partitions(assignment: bytes) -> list[tuple[str, int]] | None:
    cursor = _Cursor(assignment)
    try:
        topics = [(cursor.text(), cursor.take(f">{cursor.count()}i")) for _ in range(cursor.count())]
    except (struct.error, UnicodeDecodeError):
        return None
    return [(topic, index) for topic, indexes in topics for index in indexes]
