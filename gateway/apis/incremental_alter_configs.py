"""IncrementalAlterConfigs: changes some settings of a topic or a broker, and leaves the others."""

from gateway import config_changes
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import incremental_alter_configs as wire


async def incremental_alter_configs(
    request: wire.IncrementalAlterConfigsRequest, exchange: Exchange
) -> wire.IncrementalAlterConfigsResponse:
    response = wire.IncrementalAlterConfigsResponse()
    wishes = []
    for resource in request.resources:
        kind, name = resource.resource_type, resource.resource_name
        response.responses.append(wire.AlterConfigsResourceResponse(resource_type=kind, resource_name=name))
        edits = [(each.name, each.config_operation, each.value) for each in resource.configs]
        wishes.append(config_changes.Wish(kind, name, edits, response.responses[-1]))
    await config_changes.alter(wishes, exchange, replace=False, validate_only=request.validate_only)
    return response


API: Api = Api(
    wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.IncrementalAlterConfigsRequest.read, incremental_alter_configs
)
