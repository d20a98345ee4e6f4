"""Makes TCP sockets: listening, accepted and connected."""

import asyncio
import errno
import logging
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

from headrace_core.errors import CannotStart
from headrace_core.net.addresses import join_address
from headrace_core.net.names import resolve

PROBE_PEER_AFTER_S = 2
UNANSWERED_TIMEOUT_MS = 5000
"""A peer that loses its address closes nothing, and TCP would go on trying for a quarter of an hour."""

_BACKLOG = 1024
_PAUSE_AFTER_FAILED_ACCEPT_S = 0.5

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=_family(host), backlog=_BACKLOG)
    except OSError as error:
        reason = "the port is in use" if error.errno == errno.EADDRINUSE else _describe(error)
        raise CannotStart(f"Cannot listen on {join_address(host, port)}: {reason}.") from None
    listener.setblocking(False)
    return listener


async def until_called(listener: socket.socket) -> None:
    """It accepts nothing."""
    loop, has_caller = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener.fileno(), has_caller.set)
    try:
        await has_caller.wait()
    finally:
        loop.remove_reader(listener.fileno())


async def accept_forever(listener: socket.socket, serve: Callable[[socket.socket, str], None]) -> None:
    while True:
        serve(*await accept(listener))


async def accept(listener: socket.socket) -> tuple[socket.socket, str]:
    """The next connection, with its peer's address."""
    loop = asyncio.get_running_loop()
    while True:
        try:
            peer, address = await loop.sock_accept(listener)
        except OSError as error:  # Most often too many open files, which closing connections will mend.
            log.warning("Cannot accept a connection on port %d: %s.", listener.getsockname()[1], _describe(error))
            await asyncio.sleep(_PAUSE_AFTER_FAILED_ACCEPT_S)
        else:
            _tune(peer)
            return peer, join_address(address[0], address[1])


async def connect(host: str, port: int) -> socket.socket:
    """Looks the name up each time. On Linux, the connection breaks once the peer's host has stopped answering."""
    peer = socket.socket(_family(host))
    try:
        peer.setblocking(False)
        if sys.platform == "linux":
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, PROBE_PEER_AFTER_S)
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNANSWERED_TIMEOUT_MS)
        address, *_ = await resolve(host)
        await asyncio.get_running_loop().sock_connect(peer, (address, port))
        if address not in await resolve(host):  # Whoever has answered got the address while the call was waiting.
            raise ConnectionAbortedError(errno.ECONNABORTED, f"{host} has moved")
    except BaseException:
        peer.close()
        raise
    _tune(peer)
    return peer


def _tune(peer: socket.socket) -> None:
    with suppress(OSError):  # The peer has gone already, and the first read will say so.
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def _describe(error: OSError) -> str:
    return os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "the host is unknown"
