"""Who a client has proved to be."""

import re
from dataclasses import dataclass
from typing import Protocol

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.tenants import DEFAULT_TENANT
from headrace_core.security.scram import Credential

_OF_A_TENANT = re.compile(r"([a-z0-9-]+)/(.+)", re.DOTALL)


@dataclass(frozen=True)
class Identity:
    tenant: str
    user: str
    credential: Credential | None = None
    """The one that it used, if the cluster holds that."""
    expires_ms: int | None = None

    @staticmethod
    def named(name: str) -> "Identity":
        """`TENANT/USER`, or a user of the default tenant."""
        found = _OF_A_TENANT.fullmatch(name)
        return Identity(DEFAULT_TENANT, name) if found is None else Identity(found[1], found[2])

    def holds_in(self, image: MetadataImage) -> bool:
        tenant, used = image.tenants.get(self.tenant), self.credential
        if tenant is None or tenant.is_deleted:
            return False
        return used is None or tenant.credentials.get((self.user, used.mechanism)) == used


class Mechanism(Protocol):
    """One run of a SASL mechanism."""

    async def step(self, token: bytes) -> tuple[bytes, Identity | None]:
        """The reply, and the identity once it is proved. Raises a `Refusal`, or `ValueError` for a malformed token."""


def failure(reason: str) -> Refusal:
    """The reason may quote a stranger, and goes into a response and the log. JSON can spell what UTF-8 cannot."""
    escaped = reason.encode("unicode_escape").decode()
    return Refusal(ErrorCode.SASL_AUTHENTICATION_FAILED, f"Authentication failed: {escaped}.")


def check_acts_as_itself(authorization_id: str, *names: str) -> None:
    if authorization_id not in ("", *names):
        raise failure("a user cannot act as another")
