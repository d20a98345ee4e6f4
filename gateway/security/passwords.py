"""PLAIN (RFC 4616) and SCRAM (RFC 5802), both against the hashes in the metadata."""

import asyncio
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from dataclasses import replace

from gateway.freshness import Freshness
from gateway.security.identity import Identity, check_acts_as_itself, failure
from headrace_core.metadata.view import MetadataView
from headrace_core.security import scram
from headrace_core.security.scram import Credential
from headrace_core.timing import in_thread

_WRONG = "the name or the password is wrong"
_MAX_REMEMBERED = 100_000
_NAME = r"(?:[^,=]|=2C|=3D)+"
_CLIENT_FIRST = re.compile(
    rf"(?P<header>[ny],(?:a=(?P<acts_as>{_NAME}))?,)(?P<bare>n=(?P<name>{_NAME}),r=(?P<nonce>[^,]+)(?:,.*)?)"
)
_CLIENT_FINAL = re.compile(r"(?P<signed>c=(?P<header>[^,]+),r=(?P<nonce>[^,]+)(?:,.*)?),p=(?P<proof>[^,]+)")


class Passwords:
    """A name that is not known gets a decoy, so that a stranger cannot tell which users and tenants exist."""

    def __init__(self, view: MetadataView, freshness: Freshness) -> None:
        self._view = view
        self._freshness = freshness
        self._hashing = asyncio.Lock()  # A flood of logins must leave threads for the disks.
        self._key = secrets.token_bytes()
        self._passed: set[bytes] = set()

    async def find(self, name: str, *mechanisms: str) -> tuple[Identity, Credential]:
        # Clients do not try again after a refusal. To wait only for unknown names would also tell which those are.
        await self._freshness.catch_up()
        identity = Identity.named(name)
        credential = self._stored(identity, mechanisms) or self._decoy(identity, mechanisms[0])
        return replace(identity, credential=credential), credential

    async def accepts(self, credential: Credential, password: bytes) -> bool:
        """A password that has passed is not hashed again, so its user does not wait behind strangers' attempts."""
        receipt = hmac.digest(self._key, hmac.digest(self._key, password, "sha256") + credential.secret, "sha256")
        if receipt in self._passed:
            return True
        async with self._hashing:
            if receipt not in self._passed and not await in_thread(lambda: credential.accepts_password(password)):
                return False
        if len(self._passed) >= _MAX_REMEMBERED:
            self._passed.pop()
        self._passed.add(receipt)
        return True

    def _stored(self, identity: Identity, mechanisms: tuple[str, ...]) -> Credential | None:
        tenant = self._view.image.tenants.get(identity.tenant)
        found = (tenant.credentials.get((identity.user, each)) for each in mechanisms) if tenant else ()
        return next(filter(None, found), None)

    def _decoy(self, identity: Identity, mechanism: str) -> Credential:
        """Its salt is the same at every gateway and every try, and comes from an id that only `default` is told."""
        subject = f"{mechanism}/{identity.tenant}/{identity.user}"
        salt = hmac.digest(self._view.image.cluster_id.encode(), subject.encode(), "sha256")
        return scram.from_salted(mechanism, scram.ITERATIONS[0], salt, secrets.token_bytes())


class Plain:
    def __init__(self, passwords: Passwords) -> None:
        self._passwords = passwords

    async def step(self, token: bytes) -> tuple[bytes, Identity | None]:
        acts_as, name, password = token.decode().split("\0")
        check_acts_as_itself(acts_as, name)
        identity, credential = await self._passwords.find(name, *scram.HASHES)
        if not await self._passwords.accepts(credential, password.encode()):
            raise failure(_WRONG)
        return b"", identity


class Scram:
    def __init__(self, passwords: Passwords, mechanism: str) -> None:
        self._passwords = passwords
        self._mechanism = mechanism
        self._claim: tuple[Identity, Credential] | None = None
        self._header = self._nonce = self._said_so_far = ""

    async def step(self, token: bytes) -> tuple[bytes, Identity | None]:
        if self._claim is None:
            return await self._challenge(_parse(_CLIENT_FIRST, token)), None
        identity, credential = self._claim
        return self._verify(_parse(_CLIENT_FINAL, token), credential), identity

    async def _challenge(self, first: re.Match[str]) -> bytes:
        check_acts_as_itself(first["acts_as"] or "", first["name"])
        name = first["name"].replace("=2C", ",").replace("=3D", "=")
        _, credential = self._claim = await self._passwords.find(name, self._mechanism)
        self._header, self._nonce = first["header"], first["nonce"] + secrets.token_hex(16)
        challenge = f"r={self._nonce},s={b64encode(credential.keys.salt).decode()},i={credential.iterations}"
        self._said_so_far = f"{first['bare']},{challenge}"
        return challenge.encode()

    def _verify(self, final: re.Match[str], credential: Credential) -> bytes:
        # librdkafka before 2.6.1 puts its own nonce in front once more.
        if not final["nonce"].endswith(self._nonce) or b64decode(final["header"]) != self._header.encode():
            raise failure("the proof is of another conversation")
        signed, keys = f"{self._said_so_far},{final['signed']}".encode(), credential.keys
        signature = credential.sign(keys.stored_key, signed)
        client_key = bytes(a ^ b for a, b in zip(b64decode(final["proof"]), signature, strict=True))
        if not credential.accepts_client_key(client_key):
            raise failure(_WRONG)
        return b"v=" + b64encode(credential.sign(keys.server_key, signed))


def _parse(syntax: re.Pattern[str], token: bytes) -> re.Match[str]:
    if (found := syntax.fullmatch(token.decode())) is None:
        raise ValueError
    return found
