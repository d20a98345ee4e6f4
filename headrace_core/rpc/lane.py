"""The record lane: one TCP connection for each streaming call that carries records, at the port after gRPC's.

The first message is a `LaneHello`.
"""

import asyncio
import logging
import socket
import ssl
from contextlib import suppress
from typing import Any

from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.lane_pb2 import LaneHello
from headrace_core.net.addresses import split_address
from headrace_core.net.inbox import Buffers
from headrace_core.net.sockets import accept_forever, connect
from headrace_core.net.tls import PEER_LEFT, describe_failure, secure
from headrace_core.rpc.lane_link import LaneLink
from headrace_core.rpc.secret import ClusterSecret
from headrace_core.rpc.transport import Link, Request, Response, Routes, Streaming

_HANDSHAKE_TIMEOUT_S = 5.0

log = logging.getLogger(__name__)


def lane_address(address: str) -> tuple[str, int]:
    host, port = split_address(address)
    return host, port + 1


class Lane:
    def __init__(self, secret: ClusterSecret, buffers: Buffers) -> None:
        self._secret = secret
        self._buffers = buffers

    async def open(self, address: str, method: Streaming[Request, Response]) -> Link[Request, Response]:
        try:
            async with asyncio.timeout(_HANDSHAKE_TIMEOUT_S):
                peer = await connect(*lane_address(address))
                if (certificates := self._secret.certificates) is not None:
                    peer = await secure(peer, certificates.current().client_context, split_address(address)[0])
        except OSError as error:
            raise Unavailable(f"the record lane of {address} cannot be reached: {error!r}") from None
        link = LaneLink(peer, self._buffers, method.response)
        link.send(LaneHello(token=self._secret.token, method=method.path))
        return link

    async def serve(self, listener: socket.socket, routes: Routes) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as calls:

            def admit(peer: socket.socket, source: str) -> None:
                calls.create_task(self._serve_call(peer, source, routes))

            await accept_forever(listener, admit)

    async def _serve_call(self, peer: socket.socket, source: str, routes: Routes) -> None:
        try:
            if (certificates := self._secret.certificates) is not None:
                async with asyncio.timeout(_HANDSHAKE_TIMEOUT_S):
                    peer = await secure(peer, certificates.current().server_contexts[ssl.CERT_REQUIRED])
        except PEER_LEFT:
            return
        except OSError as error:
            log.warning("Closed a record-lane connection from %s: %s.", source, describe_failure(error))
            return
        link = LaneLink(peer, self._buffers, LaneHello)
        try:
            method = await self._greet(link, routes)
            link.expected = method.request
            with suppress(Unavailable):
                await routes.streaming[method](link)
        except Refusal as refusal:
            link.refuse(refusal)
        except Unavailable as error:
            if not link.has_left_unheard:
                log.warning("Closed a record-lane connection from %s: %s.", source, error)
        finally:
            link.close()

    async def _greet(self, link: LaneLink, routes: Routes) -> Streaming[Any, Any]:
        try:
            async with asyncio.timeout(_HANDSHAKE_TIMEOUT_S):
                hello, _ = await link.receive()
        except (TimeoutError, Refusal):
            raise Unavailable("it did not say hello") from None
        if not self._secret.admits(hello.token):
            raise Unavailable("it does not know the cluster secret")
        for method in routes.streaming:
            if method.path == hello.method and method.carries_records:
                return method
        raise Unavailable(f"this process does not serve {hello.method!r:.100}")
