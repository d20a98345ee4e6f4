"""A client's way in: the ports, the PROXY header, the limits on connections, TLS and its identity."""

import asyncio
import logging
import socket
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from gateway.cluster import Cluster
from gateway.proxy_protocol import read_source
from gateway.quotas.doorman import Doorman
from gateway.security.authenticator import Authenticator
from gateway.security.login import Login
from gateway.session import TOO_MANY_CONNECTIONS, Session, host_of
from headrace_core.net.addresses import split_address
from headrace_core.net.sockets import accept, listen
from headrace_core.net.tls import PEER_LEFT, describe_failure, secure
from headrace_core.settings import Settings
from headrace_core.timing import timed

AUTHENTICATION_TIMEOUT_S = 30
_PROXY_HEADER_TIMEOUT_S = 5
_MAX_UNNAMED = 1024

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Port:
    listener_name: str
    slot: int
    socket: socket.socket
    is_http: bool = False


def bind_ports(settings: Settings, resources: ExitStack) -> list[Port]:
    """Takes every port of every listener, so that a clash stops the start and not a later broker's arrival."""
    ports = [
        Port(listener.name, slot, resources.enter_context(listen(listener.host, port)))
        for listener in settings.bound_listeners
        for slot, port in enumerate(listener.ports)
    ]
    if settings.http_listener:
        ports.append(Port("", 0, resources.enter_context(listen(*split_address(settings.http_listener))), is_http=True))
    return ports


class Admission:
    """It hands each client that may stay to `serve`, which must tell the doorman when that client leaves."""

    def __init__(
        self,
        cluster: Cluster,
        authenticator: Authenticator,
        doorman: Doorman,
        tasks: asyncio.TaskGroup,
        serve: Callable[[socket.socket, Session], None],
    ) -> None:
        self.greetings: set[asyncio.Task[None]] = set()
        self._cluster = cluster
        self._authenticator = authenticator
        self._doorman = doorman
        self._tasks = tasks
        self._serve = serve
        self._listeners = {each.name: each for each in cluster.settings.bound_listeners}
        self._room_for_unnamed = asyncio.Semaphore(_MAX_UNNAMED)

    async def accept(self, port: Port) -> None:
        """While it waits for room, further clients wait in the kernel's backlog."""
        while True:
            peer, source = await accept(port.socket)
            if port.listener_name in self._cluster.proxied_listeners:
                await self._room_for_unnamed.acquire()
                self._start_greeting(self._admit_proxied(port, peer, source))
            else:
                await self._admit(port, peer, source)

    async def _admit_proxied(self, port: Port, peer: socket.socket, balancer: str) -> None:
        try:
            async with asyncio.timeout(_PROXY_HEADER_TIMEOUT_S):
                source = await read_source(peer)
            await self._admit(port, peer, source or balancer)
        except (OSError, ValueError) as error:
            if not isinstance(error, ConnectionError):  # As a check of the port does.
                reason = str(error) or f"it sent no whole PROXY header within {_PROXY_HEADER_TIMEOUT_S} s"
                log.warning("Turned %s away: %s.", balancer, reason)
            peer.close()
        finally:
            self._room_for_unnamed.release()

    async def _admit(self, port: Port, peer: socket.socket, source: str) -> None:
        with ExitStack() as unless_admitted:
            unless_admitted.callback(peer.close)
            if (delay_s := await self._doorman.admit(port.listener_name, host_of(source))) is not None:
                unless_admitted.pop_all()
                session = Session(self._cluster, port.listener_name, port.slot, source)
                self._start_greeting(self._greet(peer, session, delay_s))

    def _start_greeting(self, work: Coroutine[Any, Any, None]) -> None:
        greeting = self._tasks.create_task(work)
        self.greetings.add(greeting)
        greeting.add_done_callback(self.greetings.discard)

    async def _greet(self, peer: socket.socket, session: Session, delay_s: float) -> None:
        if delay_s > 0:
            await asyncio.sleep(delay_s)
        try:
            if (context := self._authenticator.context_for(self._listeners[session.listener_name])) is not None:
                async with asyncio.timeout(AUTHENTICATION_TIMEOUT_S):
                    peer = await timed(session.throttle.stopwatch, secure(peer, context))
            objection = self._identify(peer, session)
        except PEER_LEFT:
            objection = ""
        except OSError as error:
            objection = describe_failure(error)
        if objection is None:
            self._serve(peer, session)
            return
        if objection:
            log.warning("Turned %s away: %s.", session.source_address, objection)
        peer.close()
        self._doorman.leave(session.listener_name, session.host)

    def _identify(self, peer: socket.socket, session: Session) -> str | None:
        """Returns why it must go, if it must."""
        if self._listeners[session.listener_name].has_sasl:
            session.login = Login(self._cluster, self._authenticator.mechanisms)
            return None
        identity = self._authenticator.identify(peer, session.host)
        if identity is None or not identity.holds_in(self._cluster.view.image):
            return "no rule maps it to a user of a tenant that exists"
        return None if session.assume(identity) else TOO_MANY_CONNECTIONS
