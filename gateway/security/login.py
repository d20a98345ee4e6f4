"""SASL on one connection: what may be asked when, and authenticating again before a session expires (KIP-368)."""

import asyncio
import math
from collections.abc import Mapping

from gateway.cluster import Cluster
from gateway.protocol.generated.api_keys import ApiKey
from gateway.security.authenticator import Begin
from gateway.security.identity import Identity, Mechanism, failure
from headrace_core.errors import ErrorCode, Refusal

_MIN_LIFETIME_MS = 1000  # A token that has just expired passes, within the clock skew.
_MAX_TOKEN_BYTES = 64 * 1024  # It is parsed on the loop. A Kerberos ticket can list many groups.


class Login:
    def __init__(self, cluster: Cluster, mechanisms: Mapping[str, Begin]) -> None:
        self.mechanisms = mechanisms
        self.takes_bare_tokens = False
        """After version 0 of SaslHandshake, a token is a frame of its own."""
        self.lifetime_ms = 0
        self._cluster = cluster
        self._clock = asyncio.get_running_loop().time
        self._identity: Identity | None = None
        self._mechanism_name = ""
        self._running: Mechanism | None = None
        self._expires_s = math.inf

    @property
    def is_running(self) -> bool:
        return self._running is not None

    @property
    def may_begin(self) -> bool:
        return self._identity is None or self.lifetime_ms > 0

    def objection_to(self, api_key: int) -> str | None:
        if self._running is not None:
            return None if api_key == ApiKey.SASL_AUTHENTICATE else "it broke off its authentication"
        if self._identity is None:
            return None if api_key in (ApiKey.API_VERSIONS, ApiKey.SASL_HANDSHAKE) else "it has not authenticated"
        return (
            None if self._clock() < self._expires_s or api_key == ApiKey.SASL_HANDSHAKE else "its session has expired"
        )

    def begin(self, mechanism_name: str, with_bare_tokens: bool) -> None:
        """Raises a `Refusal`, after which the connection must close."""
        if mechanism_name not in self.mechanisms:
            raise Refusal(
                ErrorCode.UNSUPPORTED_SASL_MECHANISM, f"The mechanism {mechanism_name[:50]!r} is not enabled."
            )
        if self._mechanism_name not in ("", mechanism_name):
            raise Refusal(ErrorCode.ILLEGAL_SASL_STATE, "A connection keeps its mechanism.")
        self._mechanism_name, self.takes_bare_tokens = mechanism_name, with_bare_tokens
        self._running = self.mechanisms[mechanism_name](self._cluster.passwords)

    async def step(self, token: bytes) -> tuple[bytes, Identity | None]:
        """As `Mechanism.step`, while it `is_running`. After a `Refusal` the connection must close."""
        try:
            reply, identity = await self._ask_mechanism(token)
            if identity is not None:
                self._accept(identity)
        except Refusal:
            await asyncio.sleep(self._cluster.settings.connection_failed_authentication_delay_ms / 1000)
            raise
        return reply, identity

    async def _ask_mechanism(self, token: bytes) -> tuple[bytes, Identity | None]:
        if self._running is None:
            raise failure("no mechanism has been chosen")
        if len(token) > _MAX_TOKEN_BYTES:
            raise failure(f"a token has at most {_MAX_TOKEN_BYTES} bytes")
        try:
            return await self._running.step(token)
        except ValueError:
            raise failure(f"that is no message of {self._mechanism_name}") from None

    def _accept(self, identity: Identity) -> None:
        cluster, before = self._cluster, self._identity or identity
        if not identity.holds_in(cluster.view.image):
            raise failure("the user or its tenant does not exist")
        if (before.tenant, before.user) != (identity.tenant, identity.user):
            raise failure("a connection keeps its user")
        limits_ms = [cluster.settings.connections_max_reauth_ms]
        if identity.expires_ms is not None:
            limits_ms.append(max(identity.expires_ms - cluster.now_ms(), _MIN_LIFETIME_MS))
        self.lifetime_ms = min(filter(None, limits_ms), default=0)
        self._expires_s = self._clock() + (self.lifetime_ms / 1000 or math.inf)
        self._identity, self._running, self.takes_bare_tokens = identity, None, False
