"""DeleteAcls. Filters become ACLs here, so that a repeated call can never delete a newer one."""

from gateway import access, admin
from gateway.acl_codes import CODES, matcher_of
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import delete_acls as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.tenants import acl_removed
from headrace_core.security.acls import Acl, Operation
from headrace_core.tasks import in_turns

_MAX_MATCHES = 100_000  # Over all filters, each of which lists its own.


async def delete_acls(request: wire.DeleteAclsRequest, exchange: Exchange) -> wire.DeleteAclsResponse:
    results = [wire.DeleteAclsFilterResult() for _ in request.filters]
    matches: list[Acl] = []
    try:
        access.require_authorizer(exchange.session)
        acls = (await access.fresh_tenant(exchange, Operation.ALTER)).all_acls()
        async for given, result in in_turns(zip(request.filters, results, strict=True), per_turn=1):
            try:
                found = list(filter(matcher_of(given), acls))
            except Refusal as refusal:
                admin.report_refusal([result], refusal)
                continue
            result.matching_acls = list(map(_describe, found))
            matches += found
            if len(matches) > _MAX_MATCHES:
                raise Refusal(
                    ErrorCode.INVALID_REQUEST, f"The filters of a request have at most {_MAX_MATCHES} matches."
                )
        await access.alter(exchange, [acl_removed(exchange.session.tenant, acl) for acl in dict.fromkeys(matches)])
    except Refusal as refusal:
        results = [wire.DeleteAclsFilterResult() for _ in request.filters]
        admin.report_refusal(results, refusal)
    return wire.DeleteAclsResponse(filter_results=results)


def _describe(acl: Acl) -> wire.DeleteAclsMatchingAcl:
    return wire.DeleteAclsMatchingAcl(
        resource_type=CODES[acl.resource],
        resource_name=acl.name,
        pattern_type=CODES[acl.pattern],
        principal=acl.principal,
        host=acl.host,
        operation=CODES[acl.operation],
        permission_type=CODES[acl.permission],
    )


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DeleteAclsRequest.read, delete_acls)
