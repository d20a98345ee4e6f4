"""DescribeAcls."""

from itertools import groupby

from gateway import access
from gateway.acl_codes import CODES, matcher_of
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import describe_acls as wire
from headrace_core.errors import Refusal
from headrace_core.security.acls import Acl, Operation


async def describe_acls(request: wire.DescribeAclsRequest, exchange: Exchange) -> wire.DescribeAclsResponse:
    try:
        access.require_authorizer(exchange.session)
        tenant = await access.fresh_tenant(exchange, Operation.DESCRIBE)
        found = filter(matcher_of(request), tenant.all_acls())
    except Refusal as refusal:
        return wire.DescribeAclsResponse(error_code=refusal.code, error_message=refusal.message)
    resources = [
        wire.DescribeAclsResource(
            resource_type=CODES[resource],
            resource_name=name,
            pattern_type=CODES[pattern],
            acls=list(map(_describe, acls)),
        )
        for (resource, name, pattern), acls in groupby(found, lambda acl: (acl.resource, acl.name, acl.pattern))
    ]
    return wire.DescribeAclsResponse(resources=resources)


def _describe(acl: Acl) -> wire.AclDescription:
    return wire.AclDescription(
        principal=acl.principal, host=acl.host, operation=CODES[acl.operation], permission_type=CODES[acl.permission]
    )


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DescribeAclsRequest.read, describe_acls)
