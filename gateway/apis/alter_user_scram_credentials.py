"""AlterUserScramCredentials. The client has salted the password, and only hashes of that go further."""

from collections import Counter

from gateway import access, admin
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import alter_user_scram_credentials as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.metadata_pb2 import MetadataRecord
from headrace_core.metadata.tenants import Tenant, credential_removed, credential_set
from headrace_core.security import scram
from headrace_core.security.acls import Operation
from headrace_core.tasks import in_turns

_Request = wire.AlterUserScramCredentialsRequest
_Response = wire.AlterUserScramCredentialsResponse
_Change = wire.ScramCredentialDeletion | wire.ScramCredentialUpsertion


async def alter_user_scram_credentials(request: _Request, exchange: Exchange) -> _Response:
    changes: list[_Change] = [*request.deletions, *request.upsertions]
    mentions, records = Counter(change.name for change in changes), []
    results = {name: wire.AlterUserScramCredentialsResult(user=name) for name in mentions}
    try:
        tenant = await access.fresh_tenant(exchange, Operation.ALTER)
        async for change in in_turns(changes, per_turn=100):
            try:
                if mentions[change.name] > 1:
                    raise Refusal(ErrorCode.DUPLICATE_RESOURCE, "One request makes one change to a user.")
                records.append(_record_of(change, exchange.session.tenant, tenant))
            except Refusal as refusal:
                admin.report_refusal([results[change.name]], refusal)
        await access.alter(exchange, records)
    except Refusal as refusal:
        admin.report_refusal(list(results.values()), refusal)
    return _Response(results=list(results.values()))


def _record_of(change: _Change, tenant_name: str, tenant: Tenant) -> MetadataRecord:
    scram.check_user_name(change.name)
    if (mechanism := access.SCRAM_MECHANISMS.get(change.mechanism)) is None:
        raise Refusal(ErrorCode.UNSUPPORTED_SASL_MECHANISM, f"There is no SCRAM mechanism {change.mechanism}.")
    if isinstance(change, wire.ScramCredentialUpsertion):
        credential = scram.from_salted(mechanism, change.iterations, bytes(change.salt), bytes(change.salted_password))
        return credential_set(tenant_name, change.name, credential)
    if (change.name, mechanism) not in tenant.credentials:
        raise Refusal(ErrorCode.RESOURCE_NOT_FOUND, f"The user has no password for {mechanism}.")
    return credential_removed(tenant_name, change.name, mechanism)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, _Request.read, alter_user_scram_credentials)
