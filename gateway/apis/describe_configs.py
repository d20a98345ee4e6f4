"""DescribeConfigs: a topic's settings as this port's broker has them, or a broker's."""

from collections.abc import Iterator

from gateway.config_entries import Entries, Entry, Kind
from gateway.config_resources import find_resource
from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import describe_configs as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import Topic
from headrace_core.security.acls import Operation
from headrace_core.tasks import in_turns


async def describe_configs(request: wire.DescribeConfigsRequest, exchange: Exchange) -> wire.DescribeConfigsResponse:
    lookup = Lookup(exchange.session, Operation.DESCRIBE_CONFIGS)
    await lookup.settle_doubt()  # A change that was made through another gateway shows at once.
    response = wire.DescribeConfigsResponse()
    async for resource in in_turns(_without_repeats(request.resources), per_turn=10):
        lookup.refresh()
        result = wire.DescribeConfigsResult(resource_type=resource.resource_type, resource_name=resource.resource_name)
        response.results.append(result)
        wanted = set(resource.configuration_keys or [])
        try:
            entries = _entries(resource, lookup, exchange)
            result.configs = [_describe(each, request) for each in entries if not wanted or each.name in wanted]
        except Refusal as refusal:
            result.error_code, result.error_message = refusal.code, refusal.message
            if refusal.code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION and not lookup.confirmed:
                result.error_code, result.error_message = ErrorCode.REQUEST_TIMED_OUT, "No controller answers."
    return response


def _without_repeats(resources: list[wire.DescribeConfigsResource]) -> list[wire.DescribeConfigsResource]:
    """A value can be a thousand times as large as the request for it. A resource without keys asks for all."""
    merged: dict[tuple[int, str], wire.DescribeConfigsResource] = {}
    for each in resources:
        first = merged.setdefault((each.resource_type, each.resource_name), each)
        if first is not each and first.configuration_keys and each.configuration_keys:
            first.configuration_keys += each.configuration_keys
        elif first is not each:
            first.configuration_keys = None
    return list(merged.values())


def _entries(resource: wire.DescribeConfigsResource, lookup: Lookup, exchange: Exchange) -> Iterator[Entry]:
    cluster = exchange.session.cluster
    found = find_resource(lookup, Operation.DESCRIBE_CONFIGS, resource.resource_type, resource.resource_name)
    if isinstance(found, Topic):
        return Entries(cluster.configs, cluster.view.image, lookup.broker_id).of_topic(found.overrides)
    return Entries(cluster.configs, cluster.view.image, found).of_broker()


def _describe(entry: Entry, request: wire.DescribeConfigsRequest) -> wire.DescribeConfigsResourceResult:
    layers = entry.layers if request.include_synonyms else []
    return wire.DescribeConfigsResourceResult(
        name=entry.name,
        value=entry.value,
        read_only=entry.is_read_only,
        config_source=entry.source,
        is_sensitive=entry.kind == Kind.PASSWORD,
        synonyms=[wire.DescribeConfigsSynonym(name=each.name, value=each.value, source=each.source) for each in layers],
        config_type=entry.kind,
        documentation=entry.field.description if request.include_documentation else None,
    )


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DescribeConfigsRequest.read, describe_configs)
