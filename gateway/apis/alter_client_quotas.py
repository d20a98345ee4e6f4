"""AlterClientQuotas, within the client's own tenant."""

from gateway import access, admin
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import alter_client_quotas as wire
from gateway.session import Session
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.metadata_pb2 import MetadataRecord
from headrace_core.metadata.tenants import quota_removed, quota_set
from headrace_core.security.acls import Operation, Resource
from headrace_core.security.quotas import DEFAULT, Entity
from headrace_core.tasks import in_turns


async def alter_client_quotas(
    request: wire.AlterClientQuotasRequest, exchange: Exchange
) -> wire.AlterClientQuotasResponse:
    results = [wire.ResponseEntryData(error_message=None, entity=_echo(each.entity)) for each in request.entries]
    records: list[MetadataRecord] = []
    seen: set[Entity] = set()
    try:
        exchange.session.require(Operation.ALTER_CONFIGS, Resource.CLUSTER)
        async for entry, result in in_turns(zip(request.entries, results, strict=True), per_turn=100):
            try:
                if (entity := _entity_of(entry.entity)) in seen:
                    raise _invalid("The request names this entity twice.")
                seen.add(entity)
                records += _changes(entity, entry.ops, exchange.session)
            except Refusal as refusal:
                admin.report_refusal([result], refusal)
        if not request.validate_only:
            await access.alter(exchange, records, Operation.ALTER_CONFIGS)
    except Refusal as refusal:
        admin.report_refusal(results, refusal)
    return wire.AlterClientQuotasResponse(entries=results)


def _entity_of(parts: list[wire.RequestEntityData]) -> Entity:
    """It is never the whole tenant, whose limits are not its own to change."""
    names = {part.entity_type: part.entity_name or DEFAULT for part in parts}
    if not parts or len(names) < len(parts) or any(part.entity_name == "" for part in parts):
        raise _invalid("An entity names each of its kinds once, and with a name that is not empty.")
    return Entity.of(names)


def _changes(entity: Entity, operations: list[wire.OpData], session: Session) -> list[MetadataRecord]:
    if entity.ip is not None:
        session.require_operator(Operation.ALTER_CONFIGS)
    if len({each.key for each in operations}) < len(operations):
        raise _invalid("The request changes one quota twice.")
    for each in operations:
        if not each.remove:
            entity.check(each.key, each.value)
    return [
        quota_removed(session.tenant, entity, each.key)
        if each.remove
        else quota_set(session.tenant, entity, each.key, each.value)
        for each in operations
        if each.key in entity.keys
    ]


def _echo(parts: list[wire.RequestEntityData]) -> list[wire.ResponseEntityData]:
    return [wire.ResponseEntityData(entity_type=each.entity_type, entity_name=each.entity_name) for each in parts]


def _invalid(message: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_REQUEST, message)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.AlterClientQuotasRequest.read, alter_client_quotas)
