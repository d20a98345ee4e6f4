"""Who a visitor of the console is. A login gives a ticket, so that the console keeps no password and no token."""

from hashlib import sha256

from gateway.cluster import Cluster
from gateway.security.authenticator import Authenticator
from gateway.security.identity import Identity, failure
from gateway.security.login import Login
from gateway.session import host_of
from headrace_core.dotted import INT64_MAX
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.console_pb2 import LogInRequest, LogInResponse, Ticket, Visitor
from headrace_core.metadata.image import MetadataImage


async def log_in(cluster: Cluster, authenticator: Authenticator, request: LogInRequest) -> LogInResponse:
    """Raises a `Refusal`."""
    mechanisms, scheme = authenticator.mechanisms_of_http, "bearer" if request.token else "basic"
    if not cluster.settings.listener_beside_http.has_sasl or scheme not in mechanisms:
        raise failure(f"this cluster takes no {'token' if request.token else 'password'}")
    login = Login(cluster, mechanisms)
    login.begin(scheme, with_bare_tokens=False)
    proof = f"n,,\x01auth=Bearer {request.token}\x01\x01" if request.token else f"\0{request.user}\0{request.password}"
    _, identity = await login.step(proof.encode())
    assert identity is not None  # Both mechanisms take one step.
    ticket = Ticket(tenant=identity.tenant, user=identity.user)
    if (credential := identity.credential) is not None:
        ticket.mechanism, ticket.credential_digest = credential.mechanism, sha256(credential.secret).digest()
    if login.lifetime_ms:
        ticket.expires_ms = min(cluster.now_ms() + login.lifetime_ms, INT64_MAX)
    return LogInResponse(ticket=ticket)


async def identify(cluster: Cluster, authenticator: Authenticator, visitor: Visitor) -> Identity | None:
    """None if the visitor must log in. Raises a `Refusal` if that would not help."""
    settings, ticket = cluster.settings, visitor.ticket
    if not settings.listener_beside_http.has_sasl:
        return _without_login(cluster, authenticator, visitor)
    if not ticket.tenant or (ticket.HasField("expires_ms") and ticket.expires_ms <= cluster.now_ms()):
        return None
    if _holder_of(ticket, cluster.view.image) is None:
        await cluster.freshness.catch_up()  # Another gateway may have given it.
    return _holder_of(ticket, cluster.view.image)


def _without_login(cluster: Cluster, authenticator: Authenticator, visitor: Visitor) -> Identity:
    settings = cluster.settings
    wish = settings.ssl_client_auth if settings.listener_beside_http.has_tls else "none"
    if wish == "required" and not visitor.certificate:
        raise Refusal(ErrorCode.CLUSTER_AUTHORIZATION_FAILED, "This cluster needs a client's certificate.")
    identity = authenticator.identify_by(
        b"" if wish == "none" else visitor.certificate, host_of(visitor.source_address)
    )
    if identity is None or not identity.holds_in(cluster.view.image):
        raise Refusal(ErrorCode.CLUSTER_AUTHORIZATION_FAILED, "No rule maps you to a user of a tenant that exists.")
    return identity


def _holder_of(ticket: Ticket, image: MetadataImage) -> Identity | None:
    if (tenant := image.tenants.get(ticket.tenant)) is None or tenant.is_deleted:
        return None
    credential = tenant.credentials.get((ticket.user, ticket.mechanism))
    digest = b"" if credential is None else sha256(credential.secret).digest()
    return Identity(ticket.tenant, ticket.user, credential) if digest == ticket.credential_digest else None
