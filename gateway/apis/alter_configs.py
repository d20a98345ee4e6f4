"""AlterConfigs: replaces all the settings that a topic or a broker was given."""

from gateway import config_changes
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import alter_configs as wire


async def alter_configs(request: wire.AlterConfigsRequest, exchange: Exchange) -> wire.AlterConfigsResponse:
    response = wire.AlterConfigsResponse()
    wishes = []
    for resource in request.resources:
        kind, name = resource.resource_type, resource.resource_name
        response.responses.append(wire.AlterConfigsResourceResponse(resource_type=kind, resource_name=name))
        edits = [(each.name, config_changes.SET, each.value) for each in resource.configs]
        wishes.append(config_changes.Wish(kind, name, edits, response.responses[-1]))
    await config_changes.alter(wishes, exchange, replace=True, validate_only=request.validate_only)
    return response


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.AlterConfigsRequest.read, alter_configs)
