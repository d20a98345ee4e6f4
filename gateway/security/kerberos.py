"""GSSAPI (RFC 4752). It needs the extra `kerberos`."""

import asyncio

import gssapi

from gateway.security.identity import Identity, failure
from headrace_core.errors import CannotStart
from headrace_core.security.name_rules import kerberos_rules
from headrace_core.security.settings import SecuritySettings

_NO_SECURITY_LAYER = b"\x01\0\0\0"


def read_keytab(path: str) -> gssapi.Credentials:
    try:
        return gssapi.Credentials(usage="accept", store={"keytab": path})
    except gssapi.exceptions.GSSError:
        raise CannotStart(f"{path} cannot be read, or is no keytab with a key in it.") from None


class Kerberos:
    def __init__(self, keytab: gssapi.Credentials, settings: SecuritySettings) -> None:
        self._context = gssapi.SecurityContext(creds=keytab, usage="accept")
        self._context.__DEFER_STEP_ERRORS__ = False
        self._rules = settings.sasl_kerberos_principal_to_local_rules
        self._has_offered_layers = False

    async def step(self, token: bytes) -> tuple[bytes, Identity | None]:
        try:
            if self._has_offered_layers:
                return b"", self._identify(self._context.unwrap(token).message)
            if not self._context.complete:
                # It reads the keytab, and writes to the replay cache.
                reply = await asyncio.get_running_loop().run_in_executor(None, self._context.step, token)
                if reply or not self._context.complete:
                    return reply or b"", None
            self._has_offered_layers = True
            return self._context.wrap(_NO_SECURITY_LAYER, False).message, None
        except (gssapi.exceptions.GSSError, gssapi.exceptions.GeneralError) as error:
            raise failure(f"the ticket is refused ({error!s:.300})") from None

    def _identify(self, choice: bytes) -> Identity:
        if choice[:1] != _NO_SECURITY_LAYER[:1]:
            raise failure("only TLS protects the connection, not Kerberos")
        name, own_realm = str(self._context.initiator_name), str(self._context.target_name).rpartition("@")[2]
        # Whom it asks to act as is ignored, as in Kafka: kafka-python names the service there.
        if (local := kerberos_rules(self._rules, own_realm)(name)) is None:
            raise failure(f"no rule maps {name!r} to a user")
        return Identity.named(local)
