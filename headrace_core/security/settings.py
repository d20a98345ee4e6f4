"""The settings that say how a process proves who it is, and whom it admits. They change only with a restart."""

import ssl
from typing import Annotated, Literal

from pydantic import Field

from headrace_core.dotted import INT32_MAX, INT64_MAX, DottedModel, parsed_by, split_list
from headrace_core.listeners import PLAINTEXT, Listener
from headrace_core.security.name_rules import kerberos_rules, plain_rules

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI")
_VERIFY_MODES = {"none": ssl.CERT_NONE, "requested": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}


def _check_mechanisms(text: str) -> None:
    if not text or not set(split_list(text)) <= set(MECHANISMS):
        raise ValueError(f"it is a list of {', '.join(MECHANISMS)}")


def _check_super_users(text: str) -> None:
    if not all(each.strip().startswith("User:") for each in text.split(";") if each.strip()):
        raise ValueError("it is a list of User:NAME, with semicolons")


class SecuritySettings(DottedModel):
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="That of each listener which is neither in the map below nor named after a protocol."
    )
    listener_security_protocol_map: str = Field("", description="`NAME:PROTOCOL,...`, for some of the `listeners`.")
    security_inter_broker_protocol: Literal["PLAINTEXT", "SSL"] = Field(
        "PLAINTEXT", description="`SSL` is mutual TLS between all processes."
    )

    ssl_certificate_location: str = Field("", description="A PEM file with the certificate, and any intermediate ones.")
    ssl_key_location: str = Field("", description="A PEM file with its key, unless that is in the same file.")
    ssl_ca_location: str = Field("", description="A PEM file with the authorities that sign peers' certificates.")
    internal_ssl_certificate_location: str = Field("", description="One for use between processes, if that differs.")
    internal_ssl_key_location: str = Field("", description="The key of that one.")
    internal_ssl_ca_location: str = Field("", description="The authorities of other processes, if those differ.")
    ssl_client_auth: Literal["none", "requested", "required"] = Field(
        "none", description="Whether an `SSL` listener asks for the client's certificate."
    )
    ssl_principal_mapping_rules: Annotated[str, parsed_by(plain_rules)] = Field(
        "DEFAULT", description="They turn a certificate's subject into a user's name."
    )
    anonymous_principal_mapping_rules: Annotated[str, parsed_by(plain_rules)] = Field(
        "DEFAULT", description="They turn the IP address of a client that does not authenticate into a user's name."
    )

    sasl_enabled_mechanisms: Annotated[str, parsed_by(_check_mechanisms)] = Field(
        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", description="Any of these, `OAUTHBEARER` and `GSSAPI`."
    )
    connections_max_reauth_ms: Annotated[int, Field(ge=0, le=INT64_MAX)] = Field(
        0, description="A SASL client must authenticate again this often. 0: only when its token expires."
    )
    connection_failed_authentication_delay_ms: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        100, description="How long a client waits to hear that it has failed."
    )
    sasl_oauthbearer_jwks_endpoint_url: str = Field(
        "", description="The issuer's keys, at `https:`, `http:` or `file:`."
    )
    sasl_oauthbearer_jwks_endpoint_refresh_ms: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        3_600_000, description="How long those keys are kept. A token with an unknown key renews them sooner."
    )
    sasl_oauthbearer_expected_issuer: str = Field("", description="What a token's `iss` must be.")
    sasl_oauthbearer_expected_audience: str = Field("", description="A list, one of which a token's `aud` must have.")
    sasl_oauthbearer_sub_claim_name: str = Field("sub", description="The claim that names the user.")
    sasl_oauthbearer_tenant_claim_name: str = Field("", description="The claim that names the tenant, if one does.")
    sasl_oauthbearer_clock_skew_seconds: Annotated[int, Field(ge=0, le=INT32_MAX)] = Field(
        30, description="How far the issuer's clock may be from this one."
    )
    sasl_kerberos_keytab: str = Field("", description="The file with the keys of the service's Kerberos names.")
    sasl_kerberos_principal_to_local_rules: Annotated[str, parsed_by(kerberos_rules)] = Field(
        "DEFAULT", description="They turn a Kerberos name into a user's name."
    )

    authorizer_enable: Literal["auto", "true", "false"] = Field(
        "auto", description="Whether ACLs decide. `auto`: if any listener of the gateway authenticates."
    )
    super_users: Annotated[str, parsed_by(_check_super_users)] = Field(
        "", description="`User:NAME;...` of the default tenant, whom no ACL restricts."
    )
    allow_everyone_if_no_acl_found: bool = Field(False, description="Open a resource to all until an ACL covers it.")

    @property
    def certificate_files(self) -> tuple[str, str, str]:
        """As `Certificates` takes them."""
        return self.ssl_certificate_location, self.ssl_key_location, self.ssl_ca_location

    @property
    def internal_certificate_files(self) -> tuple[str, str, str] | None:
        """None if processes talk in the clear."""
        if self.security_inter_broker_protocol != "SSL":
            return None
        authorities = self.internal_ssl_ca_location or self.ssl_ca_location
        if self.internal_ssl_certificate_location:
            return self.internal_ssl_certificate_location, self.internal_ssl_key_location, authorities
        return self.ssl_certificate_location, self.ssl_key_location, authorities

    def verify_mode_of(self, listener: Listener) -> ssl.VerifyMode:
        """Whether a listener with TLS asks for the client's certificate."""
        return ssl.CERT_NONE if listener.has_sasl else _VERIFY_MODES[self.ssl_client_auth]

    def authenticates(self, listener: Listener) -> bool:
        return listener.has_sasl or (listener.has_tls and self.ssl_client_auth != "none")

    def _check_security(self, listeners: list[Listener]) -> None:
        def require(name: str, purpose: str) -> None:
            if not getattr(self, name.replace(".", "_")):
                raise ValueError(f"{purpose} needs {name!r}.")

        if (files := self.internal_certificate_files) is not None and not (files[0] and files[2]):
            raise ValueError("TLS between processes needs 'ssl.certificate.location' and 'ssl.ca.location'.")
        if files is None and (self.internal_ssl_certificate_location or self.internal_ssl_ca_location):
            raise ValueError("'internal.ssl.*' has no effect unless 'security.inter.broker.protocol' is SSL.")
        if self.security_protocol != PLAINTEXT and all(each.protocol != self.security_protocol for each in listeners):
            raise ValueError("'security.protocol' holds for none of the 'listeners', since their names say otherwise.")
        if any(each.has_tls for each in listeners):
            require("ssl.certificate.location", "A listener with TLS")
        if self.ssl_client_auth != "none":
            require("ssl.ca.location", "Asking for clients' certificates")
            if all(each.protocol != "SSL" for each in listeners):
                raise ValueError(
                    "'ssl.client.auth' holds only for a listener with the protocol SSL, and there is none."
                )
        if "OAUTHBEARER" in self.sasl_enabled_mechanisms:
            for name in "jwks.endpoint.url", "expected.issuer", "expected.audience":
                require(f"sasl.oauthbearer.{name}", "OAUTHBEARER")
        if "GSSAPI" in self.sasl_enabled_mechanisms:
            require("sasl.kerberos.keytab", "GSSAPI")
