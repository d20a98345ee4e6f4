"""The events that are bound for one cluster."""

import threading
from collections import deque
from typing import NamedTuple

_OVERHEAD_BYTES = 400  # Of an event in this process and in librdkafka.


class Event(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes

    @property
    def size(self) -> int:
        return _OVERHEAD_BYTES + len(self.key or b"") + len(self.value)


class Buffer:
    """An event counts from `offer` until `release`, even once it has left `waiting`."""

    def __init__(self, max_bytes: int) -> None:
        self.waiting: deque[Event] = deque()
        self.held_bytes = 0
        self._max_bytes = max_bytes
        self._lock = threading.Lock()

    def offer(self, event: Event, *, is_forced: bool = False) -> bool:
        with self._lock:
            if not is_forced and self.held_bytes + event.size > self._max_bytes:
                return False
            self.held_bytes += event.size
        self.waiting.append(event)
        return True

    def release(self, event: Event) -> None:
        with self._lock:
            self.held_bytes -= event.size

    def take_all(self) -> list[Event]:
        events = [self.waiting.popleft() for _ in range(len(self.waiting))]
        for each in events:
            self.release(each)
        return events
