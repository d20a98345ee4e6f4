"""DescribeUserScramCredentials."""

from collections import Counter

from gateway import access
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import describe_user_scram_credentials as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.tenants import Tenant
from headrace_core.security.acls import Operation

_Request = wire.DescribeUserScramCredentialsRequest
_Response = wire.DescribeUserScramCredentialsResponse
_Result = wire.DescribeUserScramCredentialsResult


async def describe_user_scram_credentials(request: _Request, exchange: Exchange) -> _Response:
    names = [each.name for each in request.users or []]
    try:
        tenant = await access.fresh_tenant(exchange, Operation.DESCRIBE)
    except Refusal as refusal:
        refused = [_Result(error_code=refusal.code, error_message=refusal.message) for _ in names]
        return _Response(error_code=refusal.code, error_message=refusal.message, results=refused)
    mentions = Counter(names or sorted({user for user, _ in tenant.credentials}))
    return _Response(results=[_describe(tenant, user, count) for user, count in mentions.items()])


def _describe(tenant: Tenant, user: str, mentions: int) -> _Result:
    if mentions > 1:
        return _Result(user=user, error_code=ErrorCode.DUPLICATE_RESOURCE, error_message="The request names it twice.")
    found = [
        wire.CredentialInfo(mechanism=code, iterations=credential.iterations)
        for code, mechanism in access.SCRAM_MECHANISMS.items()
        if (credential := tenant.credentials.get((user, mechanism))) is not None
    ]
    if not found:
        return _Result(user=user, error_code=ErrorCode.RESOURCE_NOT_FOUND, error_message="There is no such user.")
    return _Result(user=user, credential_infos=found)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, _Request.read, describe_user_scram_credentials)
