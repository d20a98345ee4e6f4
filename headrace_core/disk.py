"""The disk as services see it, so that a simulation can supply one that forgets unsynced writes.

Every method blocks. Those that wait for the device (`sync`, `sync_directory`, a read of uncached bytes) belong in a
thread. Failures are `OSError`s.
"""

import ctypes
import errno
import os
import resource
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

Bytes = bytes | bytearray | memoryview

_READ_WITHOUT_WAITING: int = getattr(os, "RWF_NOWAIT", 0)  # Linux only.
_sync_data = getattr(os, "fdatasync", os.fsync)
_allocate = getattr(ctypes.CDLL(None), "fallocate", None)  # Linux only. `os.posix_fallocate` would change the size.
_KEEP_SIZE = 1


class File(Protocol):
    """An open file. It closes when the last reference goes, so whoever holds one pins it, even past deletion."""

    def size(self) -> int: ...

    def read(self, position: int, size: int) -> bytes:
        """Returns fewer bytes than asked for only at the end of the file."""

    def read_cached(self, position: int, size: int) -> bytearray:
        """Like `read`, but stops short at the first byte for which it would have to wait."""

    def is_cached(self, position: int) -> bool:
        """Whether the byte at `position` can be read without waiting for the device."""

    def write(self, position: int, parts: Sequence[Bytes]) -> None:
        """Writes all of `parts`, end to end. After an `OSError`, any prefix of them may have been written."""

    def send(self, socket_descriptor: int, position: int, size: int) -> int:
        """Sends bytes to a non-blocking socket with no copy, and returns how many it took."""

    def reserve(self, position: int, size: int) -> None:
        """Asks the file system to set room aside, if it can, without changing the size. `truncate` gives it back."""

    def truncate(self, size: int) -> None: ...

    def sync(self) -> None: ...


class Disk(Protocol):
    """A name that was created, renamed or removed survives a power cut only after `sync_directory` of its parent."""

    def open(self, path: Path, *, create: bool = False) -> File: ...

    def exists(self, path: Path) -> bool: ...

    def names(self, directory: Path) -> list[str]:
        """The entries of a directory, sorted."""

    def make_directory(self, path: Path) -> None:
        """Creates the directory and its missing parents. It may exist already."""

    def rename(self, source: Path, target: Path) -> None: ...

    def remove(self, path: Path) -> None:
        """Removes a file, or a directory with all that it holds. It may be gone already."""

    def sync_directory(self, path: Path) -> None: ...

    def space(self, path: Path) -> tuple[int, int]:
        """The total and the free bytes of the file system."""


def open_file_limit() -> int:
    """Segments may take a quarter of it, and clients' connections a half."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 1 << 20 if limit == resource.RLIM_INFINITY else limit


def read_file(disk: Disk, path: Path) -> bytes:
    file = disk.open(path)
    return file.read(0, file.size())


def replace_file(disk: Disk, path: Path, content: bytes) -> None:
    """Writes a file durably. A crash at any point leaves either the old content or the new."""
    draft = path.with_name(path.name + ".tmp")
    file = disk.open(draft, create=True)
    file.truncate(0)
    file.write(0, [content])
    file.sync()
    disk.rename(draft, path)
    disk.sync_directory(path.parent)


class LocalFile:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __del__(self) -> None:
        os.close(self._descriptor)

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read(self, position: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, position)

    def read_cached(self, position: int, size: int) -> bytearray:
        buffer = bytearray(size)
        try:
            del buffer[os.preadv(self._descriptor, [buffer], position, _READ_WITHOUT_WAITING) :]
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EOPNOTSUPP):
                raise
            return bytearray(self.read(position, size) if error.errno == errno.EOPNOTSUPP else b"")
        return buffer

    def is_cached(self, position: int) -> bool:
        try:
            os.preadv(self._descriptor, [bytearray(1)], position, _READ_WITHOUT_WAITING)
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EOPNOTSUPP):
                raise
            return error.errno == errno.EOPNOTSUPP  # File systems that cannot tell, such as tmpfs, are in memory.
        return True

    def write(self, position: int, parts: Sequence[Bytes]) -> None:
        written = os.pwritev(self._descriptor, parts, position)
        size = 0
        for part in parts:
            size += len(part)
        while written < size:  # A short write means a full disk, and the next one raises the reason.
            written += os.pwrite(self._descriptor, b"".join(parts)[written:], position + written)

    def send(self, socket_descriptor: int, position: int, size: int) -> int:
        return os.sendfile(socket_descriptor, self._descriptor, position, size)

    def reserve(self, position: int, size: int) -> None:
        if _allocate is not None:
            _allocate(self._descriptor, _KEEP_SIZE, ctypes.c_int64(position), ctypes.c_int64(size))

    def truncate(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)

    def sync(self) -> None:
        _sync_data(self._descriptor)


class LocalDisk:
    def open(self, path: Path, *, create: bool = False) -> File:
        return LocalFile(os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o644))

    def exists(self, path: Path) -> bool:
        return path.exists()

    def names(self, directory: Path) -> list[str]:
        return sorted(entry.name for entry in directory.iterdir())

    def make_directory(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)

    def rename(self, source: Path, target: Path) -> None:
        source.replace(target)

    def remove(self, path: Path) -> None:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def sync_directory(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def space(self, path: Path) -> tuple[int, int]:
        usage = shutil.disk_usage(path)
        return usage.total, usage.free
