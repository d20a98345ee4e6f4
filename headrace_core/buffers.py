"""Record bytes on their way through a process: held by reference, in memory or in a file, and never copied."""

from typing import Final

from headrace_core.disk import File


class Slice:
    """Part of a receive buffer. While it or a view of it lives, the pool does not reuse the buffer.

    Compiled code indexes a `bytearray` thirty times faster than a `memoryview`, so both forms are kept.
    """

    def __init__(self, buffer: bytearray, start: int, stop: int) -> None:
        self.buffer: Final = buffer
        self.start: Final = start
        self.stop: Final = stop
        self.view: Final = memoryview(buffer)[start:stop]

    @staticmethod
    def copy_of(data: bytes) -> "Slice":
        return Slice(bytearray(data), 0, len(data))

    def __len__(self) -> int:
        return self.stop - self.start

    def part(self, offset: int, size: int) -> "Slice":
        return Slice(self.buffer, self.start + offset, self.start + offset + size)


class FileRange:
    """Bytes of a file, bound for `sendfile`. It pins the file, and the range must not be rewritten while it lives."""

    def __init__(self, file: File, position: int, size: int) -> None:
        self.file: Final = file
        self.position: Final = position
        self.size: Final = size

    def __len__(self) -> int:
        return self.size

    def read(self) -> bytes:
        return self.file.read(self.position, self.size)


Chunk = bytes | bytearray | memoryview | FileRange
"""One piece of an outgoing message."""


def join_chunks(chunks: list[Chunk]) -> bytes:
    """Copies chunks into memory, for a transport that cannot send them as they are."""
    return b"".join([chunk.read() if isinstance(chunk, FileRange) else chunk for chunk in chunks])
