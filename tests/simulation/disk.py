"""A disk in memory that forgets, at a power cut, what was not synced."""

import copy
import errno
import os
from pathlib import Path


def _error(code, path=""):
    return OSError(code, os.strerror(code), str(path))


class _Inode:
    def __init__(self):
        self.content = bytearray()
        self.synced = b""

    def after_power_cut(self, random):
        """Keeps the synced content, or a prefix of what changed since, perhaps ending in zeros."""
        survivor = _Inode()
        if random.random() < 0.3:
            survivor.content = bytearray(self.synced)
        elif self.content.startswith(self.synced):
            kept = random.randint(len(self.synced), len(self.content))
            zeros = random.choice([0, random.randint(0, len(self.content) - kept)])
            survivor.content = self.content[:kept] + bytes(zeros)
        else:
            survivor.content = bytearray(random.choice([self.synced, self.content]))
        survivor.synced = bytes(survivor.content)
        return survivor


class _Directory:
    def __init__(self):
        self.entries = {}
        self.synced = {}

    def after_power_cut(self, random):
        survivor = _Directory()
        entries = random.choice([self.synced, self.entries])
        survivor.entries = {name: node.after_power_cut(random) for name, node in entries.items()}
        survivor.synced = dict(survivor.entries)
        return survivor


class SimulatedFile:
    def __init__(self, disk, inode):
        self._disk = disk
        self._inode = inode

    def size(self):
        return len(self._inode.content)

    def read(self, position, size):
        data = bytes(self._inode.content[position : position + size])
        self._disk.bytes_read += len(data)
        return data

    def read_cached(self, position, size):
        return bytearray(self.read(position, size) if self._disk.cached else b"")

    def is_cached(self, position):
        return self._disk.cached

    def write(self, position, parts):
        data = b"".join(parts)
        content = self._inode.content
        fits = data[: len(data) // 2] if self._disk.full else data
        content.extend(bytes(max(0, position - len(content))))
        content[position : position + len(fits)] = fits
        if self._disk.full:
            raise _error(errno.ENOSPC)

    def send(self, socket_descriptor, position, size):
        return os.write(socket_descriptor, self.read(position, size))

    def reserve(self, position, size):
        pass

    def truncate(self, size):
        del self._inode.content[size:]

    def sync(self):
        if self._disk.failing_syncs:
            raise _error(errno.EIO)
        self._inode.synced = bytes(self._inode.content)


class SimulatedDisk:
    def __init__(self):
        self._root = _Directory()
        self.full = False
        self.failing_syncs = False
        self.cached = True
        self.bytes_read = 0

    def after_power_cut(self, random):
        """The disk that the machine boots with. Whatever still holds this one can no longer affect it."""
        survivor = SimulatedDisk()
        survivor._root = self._root.after_power_cut(random)
        return survivor

    def after_kill(self):
        """The same, out of reach of whatever still holds this one."""
        survivor = SimulatedDisk()
        survivor._root = copy.deepcopy(self._root)
        survivor.full, survivor.failing_syncs, survivor.cached = self.full, self.failing_syncs, self.cached
        return survivor

    def _find(self, path):
        node = self._root
        for name in Path(path).parts:
            if name != "/":
                if name not in node.entries:
                    raise _error(errno.ENOENT, path)
                node = node.entries[name]
        return node

    def open(self, path, *, create=False):
        if create:
            self._find(path.parent).entries.setdefault(path.name, _Inode())
        return SimulatedFile(self, self._find(path))

    def exists(self, path):
        try:
            self._find(path)
        except FileNotFoundError:
            return False
        return True

    def names(self, directory):
        return sorted(self._find(directory).entries)

    def make_directory(self, path):
        if not self.exists(path):
            self.make_directory(path.parent)
            self._find(path.parent).entries[path.name] = _Directory()

    def rename(self, source, target):
        node = self._find(source)
        del self._find(source.parent).entries[source.name]
        self._find(target.parent).entries[target.name] = node

    def remove(self, path):
        if self.exists(path):
            del self._find(path.parent).entries[path.name]

    def sync_directory(self, path):
        directory = self._find(path)
        directory.synced = dict(directory.entries)

    def space(self, path):
        return 1 << 40, 0 if self.full else 1 << 39
