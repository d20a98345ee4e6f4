"""A TCP connection that owns its non-blocking socket, because the event loop's transports cannot `sendfile`."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from typing import Final

from headrace_core.buffers import Slice
from headrace_core.clocks import monotonic_s
from headrace_core.net.inbox import BadFrame, Buffers, Inbox
from headrace_core.net.outbox import Outbox

_READ_AHEAD_BYTES: Final = 64 * 1024
_RECORDS_PER_TURN: Final = 64


class Connection:
    """Its owner pulls frames. One that stops pulling soon stops the reading, and TCP then holds the peer back.

    `notify` is called from the event loop, never from a method of this class, when frames have arrived, when the
    outbox has emptied and when the stream has ended. A TLS socket must be past its handshake.
    """

    def __init__(self, peer: socket.socket, buffers: Buffers, max_frame_bytes: int, notify: Callable[[], None]) -> None:
        peer.setblocking(False)
        self.inbox: Final = Inbox(buffers, max_frame_bytes)
        self.outbox: Final = Outbox()
        self.ended = False
        """No more frames will arrive, though some may still wait."""
        self.fault: str | None = None
        """What was wrong with the peer's bytes, if that is what ended the stream."""
        self.busy_s = 0.0
        """Spent on reading, and on writing what `flush` had to leave. The owner may reset it."""
        self.received_bytes = 0
        self._socket: Final = peer
        self._secured: Final = peer if isinstance(peer, ssl.SSLSocket) else None
        self._descriptor: Final = peer.fileno()
        self._notify: Final = notify
        self._loop: Final = asyncio.get_running_loop()
        self._reading = False
        self._writing = False
        self._writable = True
        self._watch_reads(True)

    def next_frame(self) -> Slice | None:
        frame = self.inbox.take()
        if not self._reading and self._may_read():
            self._watch_reads(True)
        return frame

    def unblock(self) -> None:
        """There is room now for the frame that the inbox asked about."""
        self.inbox.unblock()
        if self._may_read():
            self._watch_reads(True)

    def flush(self) -> None:
        """Sends what the outbox holds: now as far as the socket takes it, and the rest when it can."""
        if not self._writing:
            self._write()

    def close(self) -> None:
        """Drops whatever is still unsent."""
        self._end()
        self._stop_writing()
        self._socket.close()

    def _may_read(self) -> bool:
        return not self.ended and not self.inbox.is_blocked and self.inbox.waiting_bytes < _READ_AHEAD_BYTES

    def _on_readable(self) -> None:
        inbox = self.inbox
        if not self._may_read():
            self._watch_reads(False)
            return
        began_s = monotonic_s()
        try:
            starts_frame = not inbox.within_frame()
            self._receive()
            if self._secured is not None:
                self._receive_further_records(self._secured)
            elif starts_frame and inbox.within_frame() and not inbox.is_blocked:
                self._receive()  # The first read has probably only filled the scratch buffer.
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except BadFrame as error:
            self.fault = str(error)
            self._end()
        except OSError:
            self._end()
        self.busy_s += monotonic_s() - began_s
        if inbox.waiting_bytes > 0 or self.ended:
            self._notify()

    def _receive(self) -> None:
        count = self._socket.recv_into(self.inbox.space())
        if count > 0:
            self.received_bytes += count
            self.inbox.received(count)
        elif self.inbox.within_frame():
            raise BadFrame("the stream ended in the middle of a frame")
        else:
            self._end()

    def _receive_further_records(self, secured: ssl.SSLSocket) -> None:
        """A read gives at most one TLS record, and the loop does not wake for the rest of one that was read in part."""
        reads = 1
        while not self.ended and not self.inbox.is_blocked:
            if secured.pending() == 0 and (not self.inbox.within_frame() or reads >= _RECORDS_PER_TURN):
                return
            self._receive()
            reads += 1

    def _on_writable(self) -> None:
        began_s = monotonic_s()
        self._write()
        self.busy_s += monotonic_s() - began_s
        if self._writable and self.outbox.waiting_bytes == 0:
            self._notify()

    def _write(self) -> None:
        if not self._writable:
            self.outbox.clear()
            return
        try:
            if self._secured is None:
                self.outbox.write_to(self._socket)
            else:
                self.outbox.encrypt_to(self._secured)
        except OSError:
            self._end()
            self._stop_writing()
            self._loop.call_soon(self._notify)
        self._watch_writes(self.outbox.waiting_bytes > 0)

    def _end(self) -> None:
        self.ended = True
        self._watch_reads(False)

    def _stop_writing(self) -> None:
        self._writable = False
        self.outbox.clear()
        self._watch_writes(False)

    def _watch_reads(self, wanted: bool) -> None:
        if wanted and not self._reading:
            self._loop.add_reader(self._descriptor, self._on_readable)
        elif self._reading and not wanted:
            self._loop.remove_reader(self._descriptor)
        self._reading = wanted

    def _watch_writes(self, wanted: bool) -> None:
        if wanted and not self._writing:
            self._loop.add_writer(self._descriptor, self._on_writable)
        elif self._writing and not wanted:
            self._loop.remove_writer(self._descriptor)
        self._writing = wanted
