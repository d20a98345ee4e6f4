"""Picks free ports for a local cluster."""

import fcntl
import os
import tempfile
from pathlib import Path

from headrace_core.errors import CannotStart
from headrace_core.net.sockets import listen

HOST = "127.0.0.1"

_PORTS = range(10_000, 32_000)  # Below those that the kernel gives to outgoing connections.
_ATTEMPTS = 100


def pick_ports(count: int) -> int:
    """The first of `count` consecutive ports that are free now."""
    for _ in range(_ATTEMPTS):
        first = _take_turn(count)
        try:
            for port in range(first, first + count):
                listen(HOST, port).close()
        except CannotStart:
            continue
        return first
    raise CannotStart(f"There are no {count} consecutive free ports on {HOST}.")


def _take_turn(count: int) -> int:
    """A cluster's ports look free while it starts or restarts, so each pick of a user begins where the last ended."""
    path = Path(tempfile.gettempdir(), f"headrace-ports-{os.getuid()}")
    try:
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            first = int.from_bytes(file.read(2))
            if first not in _PORTS[:-count]:
                first = _PORTS.start
            file.seek(0)
            file.write((first + count).to_bytes(2))
    except OSError as error:
        raise CannotStart(f"Cannot use {path}: {error.strerror}.") from None
    return first
