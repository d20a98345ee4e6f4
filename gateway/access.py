"""Reads and changes the users, ACLs and quotas of a client's own tenant. Everything here raises a `Refusal`."""

from collections.abc import Sequence

from gateway import admin
from gateway.exchange import Exchange
from gateway.session import Session
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import AlterAccessRequest
from headrace_core.generated.metadata_pb2 import MetadataRecord
from headrace_core.metadata.tenants import Tenant
from headrace_core.rpc.methods import ALTER_ACCESS
from headrace_core.security.acls import Operation, Resource

SCRAM_MECHANISMS = {1: "SCRAM-SHA-256", 2: "SCRAM-SHA-512"}


def require_authorizer(session: Session) -> None:
    if not session.cluster.checks_acls:
        raise Refusal(ErrorCode.SECURITY_DISABLED, "This gateway checks no ACLs: see 'authorizer.enable'.")


async def fresh_tenant(exchange: Exchange, operation: Operation) -> Tenant:
    session = exchange.session
    session.require(operation, Resource.CLUSTER)
    await admin.catch_up(exchange, admin.DEFAULT_TIMEOUT_MS)
    return session.cluster.view.image.tenants[session.tenant]


async def alter(exchange: Exchange, records: Sequence[MetadataRecord], needs: Operation = Operation.ALTER) -> None:
    exchange.session.require(needs, Resource.CLUSTER)
    request = AlterAccessRequest(caller=exchange.caller(), records=records)
    await admin.ask(exchange, ALTER_ACCESS, request, admin.DEFAULT_TIMEOUT_MS)
