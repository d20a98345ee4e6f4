"""Directories that are built once per user and shared by every checkout."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path


def cache_root() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "headrace"
    root.mkdir(parents=True, exist_ok=True)
    return root


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """Returns the cache's directory `name`, which `build` fills if nobody has yet.

    `build` works in an empty directory that is renamed afterwards, so an entry that exists is complete, and it must
    not record its own path. Concurrent callers wait for the first.
    """
    entry = cache_root() / name
    if entry.exists():
        return entry
    with entry.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            partial = entry.with_name(f"{name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(entry)
    return entry


def digest(*parts: str) -> str:
    """For the name of an entry that is built from these."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]
