"""Bytes on their way into a non-blocking socket: `sendmsg` for memory, `sendfile` for files, and a copy for TLS."""

import socket
import ssl
from typing import Final

from headrace_core.buffers import Chunk, FileRange
from headrace_core.disk import Bytes

_MAX_PARTS_PER_WRITE: Final = 512  # Below every platform's IOV_MAX.
_MORE_FOLLOWS: Final[int] = getattr(socket, "MSG_MORE", 0)  # Linux only.
# `sendfile` ends a TCP segment and so wakes the peer. For a small range, that costs more than a copy.
_MIN_SENDFILE_BYTES: Final = 16 * 1024
_MAX_COPY_BYTES: Final = 128 * 1024
_NO_COPY: Final = memoryview(b"")


class Outbox:
    """It holds each chunk until the kernel has all of it, which keeps buffers from reuse and files open."""

    def __init__(self) -> None:
        self.waiting_bytes = 0
        self.added_bytes = 0
        self._chunks: Final[list[Chunk]] = []  # Compiled code is quicker with a list than with a deque.
        self._copy = _NO_COPY  # It precedes the chunks. After a write that would block, OpenSSL needs the same bytes.

    def add(self, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            size = len(chunk)
            if size > 0:
                self._chunks.append(chunk)
                self.waiting_bytes += size
                self.added_bytes += size

    def bytes_in_memory(self) -> int:
        return sum([len(chunk) for chunk in self._chunks if not isinstance(chunk, FileRange)])

    def clear(self) -> None:
        self._chunks.clear()
        self._copy = _NO_COPY
        self.waiting_bytes = 0

    def write_to(self, peer: socket.socket) -> None:
        """Writes until nothing waits or the socket is full. Raises `OSError` if the stream cannot continue."""
        try:
            while self.waiting_bytes > 0 and self._write_once(peer):
                pass
        except BlockingIOError:
            pass

    def encrypt_to(self, peer: ssl.SSLSocket) -> None:
        """Like `write_to`."""
        try:
            while self.waiting_bytes > 0:
                if len(self._copy) == 0:
                    self._copy = self._take_copy()
                sent = peer.send(self._copy)
                self._copy = self._copy[sent:]
                self.waiting_bytes -= sent
            self._copy = _NO_COPY
        except (ssl.SSLWantWriteError, ssl.SSLWantReadError):
            pass

    def _take_copy(self) -> memoryview:
        parts: list[Bytes] = []
        room = _MAX_COPY_BYTES
        for chunk in self._chunks:
            size = min(len(chunk), room)
            if isinstance(chunk, FileRange):
                parts.append(_read_whole(FileRange(chunk.file, chunk.position, size)))
            else:
                parts.append(memoryview(chunk)[:size])
            room -= size
            if room == 0:
                break
        self._drop_first(_MAX_COPY_BYTES - room)
        return memoryview(b"".join(parts))

    def _write_once(self, peer: socket.socket) -> bool:
        """Returns whether the socket took all that it was offered."""
        first = self._chunks[0]
        if isinstance(first, FileRange) and first.size >= _MIN_SENDFILE_BYTES:
            offered = first.size
            sent = first.file.send(peer.fileno(), first.position, offered)
            if sent == 0:
                raise OSError("a file ended before the range that was being sent")
        else:
            parts = self._leading_parts()
            offered = 0
            for part in parts:
                offered += len(part)
            flags = _MORE_FOLLOWS if offered < self.waiting_bytes else 0
            sent = peer.send(parts[0], flags) if len(parts) == 1 else peer.sendmsg(parts, (), flags)
        self._drop_first(sent)
        self.waiting_bytes -= sent
        return sent == offered

    def _leading_parts(self) -> list[Bytes]:
        parts: list[Bytes] = []
        for chunk in self._chunks:
            if not isinstance(chunk, FileRange):
                parts.append(chunk)
            elif chunk.size < _MIN_SENDFILE_BYTES:
                parts.append(_read_whole(chunk))
            else:
                break
            if len(parts) == _MAX_PARTS_PER_WRITE:
                break
        return parts

    def _drop_first(self, count: int) -> None:
        chunks, whole = self._chunks, 0
        while whole < len(chunks) and count >= len(chunks[whole]):
            count -= len(chunks[whole])
            whole += 1
        if whole == len(chunks):
            chunks.clear()
        else:
            del chunks[:whole]
            chunks[0] = _without_first(chunks[0], count)


def _without_first(chunk: Chunk, count: int) -> Chunk:
    if isinstance(chunk, FileRange):
        return FileRange(chunk.file, chunk.position + count, chunk.size - count)
    return memoryview(chunk)[count:]


def _read_whole(chunk: FileRange) -> bytes:
    data = chunk.read()
    if len(data) < chunk.size:
        raise OSError("a file ended before the range that was being sent")
    return data
