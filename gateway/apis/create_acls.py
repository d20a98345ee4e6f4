"""CreateAcls."""

from gateway import access, admin
from gateway.acl_codes import OPERATIONS, PATTERNS, PERMISSIONS, RESOURCES, decode
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import create_acls as wire
from headrace_core.errors import Refusal
from headrace_core.metadata.tenants import acl_added
from headrace_core.security.acls import Acl, Operation, Resource
from headrace_core.tasks import in_turns


async def create_acls(request: wire.CreateAclsRequest, exchange: Exchange) -> wire.CreateAclsResponse:
    results, records = [wire.AclCreationResult() for _ in request.creations], []
    try:
        access.require_authorizer(exchange.session)
        exchange.session.require(Operation.ALTER, Resource.CLUSTER)
        async for creation, result in in_turns(zip(request.creations, results, strict=True), per_turn=100):
            try:
                records.append(acl_added(exchange.session.tenant, _acl_of(creation)))
            except Refusal as refusal:
                admin.report_refusal([result], refusal)
        await access.alter(exchange, records)
    except Refusal as refusal:
        admin.report_refusal(results, refusal)
    return wire.CreateAclsResponse(results=results)


def _acl_of(given: wire.AclCreation) -> Acl:
    acl = Acl(
        decode(RESOURCES, given.resource_type),
        given.resource_name,
        decode(PATTERNS, given.resource_pattern_type),
        given.principal,
        given.host,
        decode(OPERATIONS, given.operation),
        decode(PERMISSIONS, given.permission_type),
    )
    acl.check()
    return acl


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.CreateAclsRequest.read, create_acls)
