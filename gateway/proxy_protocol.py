"""Reads the header with which a load balancer names its client, in version 1 or 2 of HAProxy's PROXY protocol."""

import asyncio
import re
import socket
from contextlib import suppress
from ipaddress import ip_address
from struct import Struct

from headrace_core.net.addresses import join_address

_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
_HEAD = Struct(">BBH")  # Version and command, family and transport, and the size of the rest.
_LOCAL, _PROXY = 0x20, 0x21
_ADDRESSES = {0x11: Struct(">4s4sHH"), 0x21: Struct(">16s16sHH")}  # TCP over IPv4 and over IPv6.
_MAX_LINE_BYTES = 107
_MAX_PORT = 65535
_MALFORMED = "its PROXY header is malformed"
_LINE = re.compile(rb"PROXY (?:UNKNOWN.*|TCP[46] ([0-9a-fA-F.:]+) [0-9a-fA-F.:]+ ([0-9]{1,5}) [0-9]{1,5})\r\n")


async def read_source(peer: socket.socket) -> str | None:
    """The client's address, or None if the balancer speaks for itself. It reads no byte beyond the header.

    Raises `ValueError`, or `OSError`.
    """
    start = await _read(peer, len(_SIGNATURE))
    if start == _SIGNATURE:
        return await _read_binary(peer)
    if not start.startswith(b"PROXY "):
        raise ValueError("it did not begin with a PROXY header")
    while not start.endswith(b"\n") and len(start) < _MAX_LINE_BYTES:
        start += await _read(peer, 1)
    if (line := _LINE.fullmatch(start)) is None:
        raise ValueError(_MALFORMED)
    return None if line[1] is None else _source(line[1].decode(), int(line[2]))


async def _read_binary(peer: socket.socket) -> str | None:
    command, family, size = _HEAD.unpack(await _read(peer, _HEAD.size))
    if command not in (_LOCAL, _PROXY):
        raise ValueError(_MALFORMED)
    rest, addresses = await _read(peer, size), _ADDRESSES.get(family)
    if command == _LOCAL or addresses is None:
        return None
    if size < addresses.size:
        raise ValueError(_MALFORMED)
    host, _, port, _ = addresses.unpack_from(rest)
    return _source(host, port)


def _source(host: bytes | str, port: int) -> str:
    with suppress(ValueError):
        address = ip_address(host)
        if port <= _MAX_PORT:
            return join_address(str(getattr(address, "ipv4_mapped", None) or address), port)
    raise ValueError(_MALFORMED)


async def _read(peer: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := await asyncio.get_running_loop().sock_recv(peer, size - len(data))):
            raise ConnectionResetError
        data += more
    return data
