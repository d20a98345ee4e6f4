"""DescribeClientQuotas, within the client's own tenant."""

from collections.abc import Mapping
from itertools import groupby

from gateway import access
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import describe_client_quotas as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.security.acls import Operation
from headrace_core.security.quotas import DEFAULT, IP, KINDS

_EXACTLY, _THE_DEFAULT, _ANY = range(3)


async def describe_client_quotas(
    request: wire.DescribeClientQuotasRequest, exchange: Exchange
) -> wire.DescribeClientQuotasResponse:
    try:
        tenant = await access.fresh_tenant(exchange, Operation.DESCRIBE_CONFIGS)
        _check(request.components)
    except Refusal as refusal:
        return wire.DescribeClientQuotasResponse(error_code=refusal.code, error_message=refusal.message, entries=None)
    entries = [
        wire.EntryData(
            entity=[wire.EntityData(entity_type=kind, entity_name=name or None) for kind, name in entity.names.items()],
            values=[wire.ValueData(key=key, value=value) for _, key, value in quotas],
        )
        for entity, quotas in groupby(tenant.all_quotas(), lambda each: each[0])
        if entity.names and _matches(entity.names, request)
    ]
    return wire.DescribeClientQuotasResponse(entries=entries)


def _check(components: list[wire.ComponentData]) -> None:
    kinds = [each.entity_type for each in components]
    if any(kind and kind not in KINDS for kind in kinds):
        raise Refusal(ErrorCode.UNSUPPORTED_VERSION, "A quota is for a user, a client-id or an ip.")
    if "" in kinds or len(set(kinds)) < len(kinds) or (IP in kinds and len(kinds) > 1):
        raise Refusal(ErrorCode.INVALID_REQUEST, "A filter names a user, a client-id, both or an ip, each once.")
    for each in components:
        if not _EXACTLY <= each.match_type <= _ANY or (each.match is None) == (each.match_type == _EXACTLY):
            raise Refusal(ErrorCode.INVALID_REQUEST, "A filter has a name if, and only if, it is to match exactly.")


def _matches(names: Mapping[str, str], request: wire.DescribeClientQuotasRequest) -> bool:
    if request.strict and len(names) != len(request.components):
        return False
    return all(each.entity_type in names and _fits(names[each.entity_type], each) for each in request.components)


def _fits(name: str, component: wire.ComponentData) -> bool:
    if name == DEFAULT:
        return component.match_type in (_THE_DEFAULT, _ANY)
    return component.match_type == _ANY or name == component.match


API: Api = Api(
    wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DescribeClientQuotasRequest.read, describe_client_quotas
)
