"""OAUTHBEARER (RFC 7628), with a JWT that is checked against its issuer's published keys."""

import asyncio
import logging
import math
import re
import urllib.request
from http.client import HTTPException
from typing import Any

import jwt

from gateway.security.identity import Identity, check_acts_as_itself, failure
from headrace_core.dotted import INT64_MAX, split_list
from headrace_core.errors import Refusal
from headrace_core.metadata.tenants import DEFAULT_TENANT
from headrace_core.security.scram import MAX_USER_CHARACTERS
from headrace_core.security.settings import SecuritySettings

_HEADER = re.compile(r"[ny],(?:a=([^,]*))?,")
_FETCH_TIMEOUT_S = 5
_MIN_FETCH_INTERVAL_S = 1  # Anybody can name an unknown key.
_MAX_KEY_SET_BYTES = 1 << 20
# PyJWT takes the shape of the JSON on trust.
_MALFORMED_KEY_SET = jwt.PyJWTError, ValueError, TypeError, KeyError, AttributeError, RuntimeError

log = logging.getLogger(__name__)


class Tokens:
    """It keeps nothing of a conversation, so all connections share one."""

    def __init__(self, settings: SecuritySettings) -> None:
        self._settings = settings
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_s = self._tried_s = -math.inf
        self._fetching = asyncio.Lock()

    async def step(self, token: bytes) -> tuple[bytes, Identity | None]:
        header, *pairs = token.decode("ascii").split("\x01")
        scheme, bearer = dict(pair.split("=", 1) for pair in pairs if pair).get("auth", "").split()
        if (found := _HEADER.fullmatch(header)) is None or scheme.lower() != "bearer":
            raise ValueError
        try:
            claims = self._claims(bearer, await self._key(jwt.get_unverified_header(bearer).get("kid")))
        except (jwt.PyJWTError, RecursionError) as error:
            raise _invalid(f"the token is refused ({error!s:.200})") from None
        settings = self._settings
        user, tenant_claim = (
            claims[settings.sasl_oauthbearer_sub_claim_name],
            settings.sasl_oauthbearer_tenant_claim_name,
        )
        tenant = claims[tenant_claim] if tenant_claim else DEFAULT_TENANT
        if not (_is_name(user) and _is_name(tenant)):
            raise _invalid(
                f"the token does not name its user or tenant as text of 1 to {MAX_USER_CHARACTERS} characters"
            )
        check_acts_as_itself(found[1] or "", user)
        return b"", Identity(tenant, user, expires_ms=min(int(claims["exp"]) * 1000, INT64_MAX))

    def _claims(self, bearer: str, key: jwt.PyJWK) -> dict[str, Any]:
        settings = self._settings
        named = settings.sasl_oauthbearer_sub_claim_name, settings.sasl_oauthbearer_tenant_claim_name
        return jwt.decode(
            bearer,
            key,
            algorithms=[key.algorithm_name],
            issuer=settings.sasl_oauthbearer_expected_issuer,
            audience=split_list(settings.sasl_oauthbearer_expected_audience),
            leeway=settings.sasl_oauthbearer_clock_skew_seconds,
            options={"require": ["exp", *filter(None, named)]},
        )

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        loop = asyncio.get_running_loop()
        is_stale = loop.time() - self._fetched_s > self._settings.sasl_oauthbearer_jwks_endpoint_refresh_ms / 1000
        if key_id not in self._keys or (is_stale and not self._fetching.locked()):
            await self._fetch_keys()
        if not self._keys:
            raise failure("the issuer's keys are not known")
        if key_id not in self._keys:
            raise _invalid("the token's key is not among its issuer's")
        return self._keys[key_id]

    async def _fetch_keys(self) -> None:
        """While the issuer is away, the keys from before stay in use."""
        loop, url = asyncio.get_running_loop(), self._settings.sasl_oauthbearer_jwks_endpoint_url
        asked_s = loop.time()
        async with self._fetching:
            if self._tried_s >= asked_s:
                return
            await asyncio.sleep(max(0, self._tried_s + _MIN_FETCH_INTERVAL_S - loop.time()))
            self._tried_s = loop.time()
            try:
                self._keys, self._fetched_s = await loop.run_in_executor(None, _read_keys, url), loop.time()
            except (OSError, HTTPException, *_MALFORMED_KEY_SET) as error:
                log.warning("Cannot read the keys at %s: %s.", url, error)


def _invalid(reason: str) -> Refusal:
    """With OAuth's error code, as in Kafka's message. It tells a client that a new token may help."""
    return failure(f"invalid_token: {reason}")


def _is_name(claim: object) -> bool:
    return isinstance(claim, str) and 0 < len(claim) <= MAX_USER_CHARACTERS and claim.isprintable()


def _read_keys(url: str) -> dict[str | None, jwt.PyJWK]:
    """By their ids. A token need not name the only one. Anybody could sign with a key that is not a public one."""
    with urllib.request.urlopen(url, timeout=_FETCH_TIMEOUT_S) as response:
        published = jwt.PyJWKSet.from_json(response.read(_MAX_KEY_SET_BYTES).decode("utf-8-sig")).keys
    keys = [key for key in published if hasattr(key.key, "verify") and key.public_key_use in (None, "sig")]
    return {key.key_id: key for key in keys} | ({None: keys[0]} if len(keys) == 1 else {})
