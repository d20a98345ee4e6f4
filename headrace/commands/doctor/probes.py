"""One try at one address. Each raises `Unreachable`, whose message says in a few words what happened."""

import asyncio
import os
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass

from gateway.protocol.generated import metadata
from gateway.protocol.reader import MalformedRequest, Reader
from headrace_core.buffers import Slice
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.controller_pb2 import LatestOffsetRequest
from headrace_core.net.addresses import join_address, split_address
from headrace_core.net.names import resolve
from headrace_core.net.sockets import connect
from headrace_core.rpc.methods import LATEST_OFFSET
from headrace_core.rpc.secret import WrongSecret
from headrace_core.rpc.transport import Transport

_TIMEOUT_S = 3
_MAX_RESPONSE_BYTES = 1 << 20
# A client library would choose by itself whom to ask. Version 2 is the first to name the cluster. After the version
# come the correlation id, a null client id and no topics.
_METADATA_REQUEST = struct.pack(">hhihi", metadata.API_KEY, 2, 0, -1, 0)


class Unreachable(Exception):
    pass


class Stranger(Unreachable):
    def __init__(self) -> None:
        super().__init__("it has another cluster secret")


@dataclass(frozen=True)
class Listing:
    cluster_id: str | None
    brokers: dict[int, str]
    """The address that each is advertised at."""


async def try_port(address: str) -> None:
    async with _connected(address):
        pass


async def try_controller(transport: Transport, address: str) -> None:
    await try_port(address)
    try:
        with suppress(Refusal):  # It does not lead.
            await transport.call(address, LATEST_OFFSET, LatestOffsetRequest(), _TIMEOUT_S * 1000)
    except WrongSecret:
        raise Stranger from None
    except Unavailable:
        raise Unreachable("what listens there is not a controller") from None


async def try_kafka(address: str, cluster_id: str | None = None) -> Listing:
    async with _connected(address) as peer:
        incoming, outgoing = await asyncio.open_connection(sock=peer)
        try:
            with closing(outgoing):
                outgoing.write(len(_METADATA_REQUEST).to_bytes(4) + _METADATA_REQUEST)
                if (size := int.from_bytes(await incoming.readexactly(4))) > _MAX_RESPONSE_BYTES:
                    raise EOFError
                listing = _read_listing(Reader(Slice.copy_of(await incoming.readexactly(size))))
        except (EOFError, ConnectionError, MalformedRequest, ValueError):
            raise Unreachable("what listens there does not speak Kafka's protocol, or asks for TLS or SASL") from None
    if cluster_id not in (None, listing.cluster_id):
        raise Unreachable("another cluster answers")
    return listing


def _read_listing(reader: Reader) -> Listing:
    reader.int32()  # The correlation id.
    brokers = {}
    for _ in range(reader.array_length(flexible=False)):
        broker_id, host, port = reader.int32(), reader.string(flexible=False), reader.int32()
        reader.nullable_string(flexible=False)  # The rack.
        brokers[broker_id] = join_address(host, port)
        split_address(brokers[broker_id])  # Another server may advertise anything.
    return Listing(reader.nullable_string(flexible=False), brokers)


@asynccontextmanager
async def _connected(address: str) -> AsyncIterator[socket.socket]:
    host, port = split_address(address)
    try:
        resolved, *_ = await asyncio.wait_for(resolve(host), _TIMEOUT_S)
    except OSError:
        raise Unreachable("the name does not resolve") from None
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            with await connect(resolved, port) as peer:
                yield peer
    except TimeoutError:
        raise Unreachable(f"no answer within {_TIMEOUT_S} s") from None
    except OSError as error:
        raise Unreachable(os.strerror(error.errno or 0).lower()) from None
