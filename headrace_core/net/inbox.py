"""Cuts a stream of bytes into frames, each of which follows its size as a big-endian int32. It knows no socket."""

from collections import deque
from collections.abc import Callable
from typing import Final

from headrace_core.buffers import Slice
from headrace_core.net.pool import BufferPool

_PREFIX_BYTES: Final = 4
SMALL_FRAME_BYTES: Final = 64 * 1024
_FRAME_OVERHEAD_BYTES: Final = 512  # About what the objects of a frame occupy.


class BadFrame(Exception):
    """The stream cannot be read any further."""


class Buffers:
    """Receive memory that all connections of one event loop share."""

    def __init__(self) -> None:
        self.pool: Final = BufferPool()
        self.scratch: Final = Slice(bytearray(SMALL_FRAME_BYTES), 0, SMALL_FRAME_BYTES)


class Inbox:
    """Small frames arrive many at a time in the shared scratch buffer. The rest of a large one lands in its own."""

    def __init__(self, buffers: Buffers, max_frame_bytes: int) -> None:
        self.max_frame_bytes = max_frame_bytes
        self.waiting_bytes = 0
        self.frames_received = 0
        self.has_room_for: Callable[[int], bool] | None = None
        """Asked once for each frame that is not small. After a no, nothing is received until `unblock`."""
        self.is_blocked = False
        self._buffers: Final = buffers
        self._frames: Final[deque[Slice]] = deque()
        self._torn_prefix = b""
        # The frame that has begun to arrive: its storage so far, how much of that is filled, and its full size.
        self._partial: Slice | None = None
        self._filled = 0
        self._size = 0
        # A size prefix is only a claim. Storage is granted in proportion to what the peer has really sent.
        self._credit_bytes = 2 * SMALL_FRAME_BYTES

    def within_frame(self) -> bool:
        return self._partial is not None or len(self._torn_prefix) > 0

    def unblock(self) -> None:
        self.is_blocked = False
        if self._partial is not None:
            self._store_partial(self._partial.view)

    def take(self) -> Slice | None:
        if self.waiting_bytes == 0:
            return None
        frame = self._frames.popleft()
        self.waiting_bytes -= len(frame) + _FRAME_OVERHEAD_BYTES
        return frame

    def clear(self) -> None:
        """Once nothing more will be received."""
        self._frames.clear()
        self._partial, self.waiting_bytes, self.has_room_for = None, 0, None

    def space(self) -> memoryview:
        """Where the next bytes go. `received` must follow before any other inbox is used."""
        if self._partial is not None:
            return self._partial.view[self._filled :]
        scratch = self._buffers.scratch.view
        held = len(self._torn_prefix)
        if held == 0:
            return scratch
        scratch[:held] = self._torn_prefix
        return scratch[held:]

    def received(self, count: int) -> None:
        partial = self._partial
        if partial is None:
            self._split(len(self._torn_prefix) + count)
            return
        self._filled += count
        if self._filled == self._size:
            self._partial = None
            self._complete(partial)
        elif self._filled == len(partial):
            self._credit_bytes = 4 * self._filled
            self._store_partial(partial.view)

    def _split(self, stop: int) -> None:
        scratch = self._buffers.scratch
        data = scratch.buffer
        at = 0
        self._torn_prefix = b""
        while stop - at >= _PREFIX_BYTES:
            size = data[at] << 24 | data[at + 1] << 16 | data[at + 2] << 8 | data[at + 3]
            if size > self.max_frame_bytes:
                prefix = bytes(data[at : at + _PREFIX_BYTES])
                raise BadFrame(
                    f"the prefix {prefix!r} announces a frame of {size} bytes, and the limit is {self.max_frame_bytes}"
                )
            at += _PREFIX_BYTES
            if size > stop - at:
                self._begin(size, at, stop)
                return
            self._complete(Slice(data[at : at + size], 0, size))
            at += size
        if at < stop:
            self._torn_prefix = bytes(data[at:stop])

    def _begin(self, size: int, start: int, stop: int) -> None:
        scratch, has_room_for = self._buffers.scratch, self.has_room_for
        self._size = size
        self.is_blocked = size > SMALL_FRAME_BYTES and has_room_for is not None and not has_room_for(size)
        if self.is_blocked:
            self._partial = Slice(scratch.buffer[start:stop], 0, stop - start)
        else:
            self._store_partial(scratch.view[start:stop])

    def _store_partial(self, beginning: memoryview) -> None:
        partial = self._buffers.pool.take(min(self._size, self._credit_bytes))
        self._filled = len(beginning)
        partial.view[: self._filled] = beginning
        self._partial = partial

    def _complete(self, frame: Slice) -> None:
        self._frames.append(frame)
        self.frames_received += 1
        self.waiting_bytes += len(frame) + _FRAME_OVERHEAD_BYTES
        self._credit_bytes = max(self._credit_bytes, 2 * len(frame))
