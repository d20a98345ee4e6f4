"""The ways to authenticate that a gateway is set up for. All of its connections share this."""

import socket
import ssl
from collections.abc import Callable
from functools import partial

from gateway.security.identity import Identity, Mechanism
from gateway.security.passwords import Passwords, Plain, Scram
from headrace_core.dotted import split_list
from headrace_core.errors import CannotStart
from headrace_core.listeners import Listener
from headrace_core.security.certificates import Certificates
from headrace_core.security.name_rules import plain_rules
from headrace_core.settings import Settings

Begin = Callable[[Passwords], Mechanism]


class Authenticator:
    """It imports only the libraries that its settings call for, since they take time and memory."""

    def __init__(self, settings: Settings) -> None:
        """Raises `CannotStart`."""
        self._settings = settings
        self.mechanisms = {name: _prepare(name, settings) for name in split_list(settings.sasl_enabled_mechanisms)}
        self.mechanisms_of_http: dict[str, Begin] = {}
        """By the scheme of the header Authorization."""
        if any(name == "PLAIN" or name.startswith("SCRAM") for name in self.mechanisms):
            self.mechanisms_of_http["basic"] = Plain
        if "OAUTHBEARER" in self.mechanisms:
            self.mechanisms_of_http["bearer"] = self.mechanisms["OAUTHBEARER"]
        self._of_subject = plain_rules(settings.ssl_principal_mapping_rules)
        self._of_host = plain_rules(settings.anonymous_principal_mapping_rules, default=lambda _: "ANONYMOUS")
        has_tls = any(each.has_tls for each in settings.bound_listeners)
        self._certificates = Certificates(*settings.certificate_files) if has_tls else None

    def context_for(self, listener: Listener) -> ssl.SSLContext | None:
        if self._certificates is None or not listener.has_tls:
            return None
        return self._certificates.current().server_contexts[self._settings.verify_mode_of(listener)]

    def identify(self, peer: socket.socket | ssl.SSLObject | None, host: str) -> Identity | None:
        """A client that does not use SASL. None if no rule matches it."""
        try:
            certificate = peer.getpeercert(True) if isinstance(peer, ssl.SSLSocket | ssl.SSLObject) else None
        except OSError:  # It has left already.
            return None
        return self.identify_by(certificate, host)

    def identify_by(self, certificate: bytes | None, host: str) -> Identity | None:
        """The certificate has been verified."""
        name = self._of_subject(_subject_of(certificate)) if certificate else self._of_host(host)
        return Identity.named(name) if name else None


def _subject_of(certificate: bytes) -> str:
    """Empty for one that OpenSSL takes and this stricter reader does not."""
    from cryptography import x509

    try:
        return x509.load_der_x509_certificate(certificate).subject.rfc4514_string()
    except (ValueError, TypeError, x509.InvalidVersion):
        return ""


def _prepare(mechanism: str, settings: Settings) -> Begin:
    if mechanism == "OAUTHBEARER":
        from gateway.security.tokens import Tokens

        tokens = Tokens(settings)
        return lambda _: tokens
    if mechanism == "GSSAPI":
        try:
            from gateway.security.kerberos import Kerberos, read_keytab
        except ImportError:
            raise CannotStart("GSSAPI needs an extra: pip install 'headrace[kerberos]'.") from None
        keytab = read_keytab(settings.sasl_kerberos_keytab)
        return lambda _: Kerberos(keytab, settings)
    return Plain if mechanism == "PLAIN" else partial(Scram, mechanism=mechanism)
