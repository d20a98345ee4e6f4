"""Partition logs on disk. docs/storage.md describes the files and what survives a crash.

All state belongs to the event loop. A thread gets paths, positions and bytes that no longer change, and returns a
result that the loop applies. This package imports `headrace_core` and `data_plane.producers`.
"""

from data_plane.log.partition import PartitionLog
from data_plane.log.scanner import Damage, WouldBlock
from data_plane.log.store import LogStore
from data_plane.log.timestamps import TimestampedOffset
from data_plane.producers import Appended

__all__ = ["Appended", "Damage", "LogStore", "PartitionLog", "TimestampedOffset", "WouldBlock"]
