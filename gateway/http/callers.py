"""Who is calling. HTTP proves that in each request, and a connection keeps its session while the proof does."""

import asyncio
import math
import ssl
from base64 import b64decode
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from gateway.cluster import Cluster
from gateway.exchange import InnerExchange
from gateway.http.problems import FORBIDDEN, THROTTLED, UNAUTHENTICATED, Problem
from gateway.protocol.header import RequestHeader
from gateway.protocol.message import Response
from gateway.security.authenticator import Authenticator
from gateway.security.identity import Identity
from gateway.security.login import Login
from gateway.session import TOO_MANY_CONNECTIONS, Session, host_of
from headrace_core.errors import Refusal
from headrace_core.listeners import Listener
from headrace_core.metadata.tenants import Tenant
from headrace_core.security.acls import Operation, Resource
from headrace_core.timing import timed

_MAX_WAIT_S = 1.0


class Caller:
    """Of one connection."""

    def __init__(self, cluster: Cluster, authenticator: Authenticator, listener: Listener, source: str) -> None:
        self._cluster = cluster
        self._authenticator = authenticator
        self._listener = listener
        self._source = source
        self._session: Session | None = None
        self._proof = ""
        self._tenant: Tenant | None = None

    def close(self) -> None:
        if self._session is not None:
            self._session.throttle.close()
            self._session = None

    async def session_for(self, authorization: str, tls: ssl.SSLObject | None, client_id: str) -> Session:
        """Raises a `Problem`."""
        if self._session is None or authorization != self._proof or not self._still_holds(self._session):
            self.close()
            session = Session(self._cluster, self._listener.name, 0, self._source, is_agent=True)
            if not session.assume(await timed(session.throttle.stopwatch, self._identify(authorization, tls))):
                raise Problem(THROTTLED, f"The connection is refused: {TOO_MANY_CONNECTIONS}.")
            self._session, self._proof = session, authorization
        self._session.client_id = client_id
        self._session.throttle.begin_request(self._session.broker_id, client_id)
        return self._session

    def _still_holds(self, session: Session) -> bool:
        expires_ms = None if session.identity is None else session.identity.expires_ms
        if expires_ms is not None and expires_ms <= self._cluster.now_ms():
            return False
        known, self._tenant = self._tenant, self._cluster.view.image.tenants[session.tenant]
        return known is self._tenant or session.reconsider()

    async def _identify(self, authorization: str, tls: ssl.SSLObject | None) -> Identity:
        if self._listener.has_sasl:
            return await self._log_in(authorization)
        identity = self._authenticator.identify(tls, host_of(self._source))
        if identity is None or not identity.holds_in(self._cluster.view.image):
            raise Problem(UNAUTHENTICATED, "No rule maps this client to a user of a tenant that exists.")
        return identity

    async def _log_in(self, authorization: str) -> Identity:
        mechanisms = self._authenticator.mechanisms_of_http
        challenge = {"WWW-Authenticate": ", ".join(f'{each.title()} realm="headrace"' for each in mechanisms)}
        scheme, _, proof = authorization.partition(" ")
        if (scheme := scheme.lower()) not in mechanisms:
            ways = " or ".join(map(str.title, mechanisms)) or "a mechanism that HTTP does not have"
            raise Problem(UNAUTHENTICATED, f"This gateway needs authentication by {ways}.", challenge)
        login = Login(self._cluster, mechanisms)
        login.begin(scheme, with_bare_tokens=False)
        try:
            _, identity = await login.step(_as_sasl_token(scheme, proof.strip()))
        except (Refusal, ValueError) as error:
            message = error.message if isinstance(error, Refusal) else "The header Authorization is malformed."
            raise Problem(UNAUTHENTICATED, message, challenge) from None
        assert identity is not None  # Both mechanisms take one step.
        return identity


def _as_sasl_token(scheme: str, proof: str) -> bytes:
    if scheme == "basic":
        return b"\0" + b64decode(proof, validate=True).replace(b":", b"\0", 1)
    return f"n,,\x01auth=Bearer {proof}\x01\x01".encode()


async def wait_for_quota(session: Session, key: str) -> None:
    """An HTTP client cannot be muted after its answer, so it is held before the next, or told to come back."""
    session.throttle.hold_if_over(key)
    if (delay_s := session.throttle.remaining_s()) > _MAX_WAIT_S:
        raise over_quota(session)
    if delay_s > 0:
        await asyncio.sleep(delay_s)


@contextmanager
def keeping_access(session: Session, operation: Operation, topic: str) -> Iterator[None]:
    """Around a wait, in which the caller may lose its password or its permission. Raises a `Problem`."""
    known = session.cluster.view.image.tenants[session.tenant]
    yield
    if known is not session.cluster.view.image.tenants[session.tenant]:
        if not session.reconsider():
            raise Problem(UNAUTHENTICATED, "The user, its password or its tenant has changed meanwhile.")
        if not session.may(operation, Resource.TOPIC, topic):
            raise Problem(FORBIDDEN, session.denial(operation, Resource.TOPIC).message)


def over_quota(session: Session) -> Problem:
    return Problem(THROTTLED, "A quota is used up.", {"Retry-After": str(math.ceil(session.throttle.remaining_s()))})


async def ask(
    session: Session,
    header: RequestHeader,
    handle: Callable[[Any, InnerExchange], Coroutine[Any, Any, Response | None] | None],
    request: object,
    size: int = 0,
) -> Any:
    """Has the handler of one of Kafka's APIs answer a request, once the session's last one has been answered."""
    exchange = InnerExchange(session, header, size)
    handling = handle(request, exchange)
    response = (None if handling is None else await handling) or await exchange.outcome
    session.refused_partitions.forget()
    return response
