"""Large receive buffers, reused so that a frame costs no fresh pages from the kernel."""

from typing import Final

from headrace_core.buffers import Slice

_MIN_POOLED_BYTES: Final = 64 * 1024
_MAX_BUFFERS_OF_A_SIZE: Final = 32


class BufferPool:
    """Nobody returns a buffer. One is free when no view of it is left, so no write or retry can see it change."""

    def __init__(self, max_bytes: int = 128 * 1024 * 1024) -> None:
        self._spare_bytes = max_bytes
        self._by_capacity: Final[dict[int, list[bytearray]]] = {}
        self._most_needed: dict[int, int] = {}
        """How many buffers of each capacity have been in use at once, since the last `shrink`."""

    def take(self, size: int) -> Slice:
        """`size` bytes of undefined content."""
        if size < _MIN_POOLED_BYTES:
            return Slice(bytearray(size), 0, size)
        capacity = 1 << (size - 1).bit_length()
        buffers = self._by_capacity.setdefault(capacity, [])
        index = 0
        while index < len(buffers) and not _is_free(buffers[index]):
            index += 1
        if index == len(buffers):
            if capacity > self._spare_bytes or index == _MAX_BUFFERS_OF_A_SIZE:
                return Slice(bytearray(size), 0, size)
            self._spare_bytes -= capacity
            buffers.append(bytearray(capacity + 1))  # The extra byte is the one that `_is_free` plays with.
        self._most_needed[capacity] = max(self._most_needed.get(capacity, 0), index + 1)
        return Slice(buffers[index], 0, size)

    def shrink(self) -> None:
        """Lets go of the buffers that it has not needed since the last call."""
        for capacity, buffers in self._by_capacity.items():
            needed = self._most_needed.get(capacity, 0)
            self._spare_bytes += capacity * (len(buffers) - needed)
            del buffers[needed:]
        self._most_needed = {}


def _is_free(buffer: bytearray) -> bool:
    try:
        buffer.append(buffer.pop())  # A bytearray refuses to change size while a view of it exists.
    except BufferError:
        return False
    return True
