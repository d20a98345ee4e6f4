"""ListConfigResources: the topics and brokers, since nothing else has settings."""

from gateway.config_resources import BROKER, RESOURCE_TYPES, TOPIC
from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import list_config_resources as wire
from headrace_core.errors import ErrorCode
from headrace_core.security.acls import Operation, Resource


async def list_config_resources(
    request: wire.ListConfigResourcesRequest, exchange: Exchange
) -> wire.ListConfigResourcesResponse:
    if not exchange.session.may(Operation.DESCRIBE_CONFIGS, Resource.CLUSTER):
        return wire.ListConfigResourcesResponse(error_code=ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    if exchange.version == 0:  # It lists only the subscriptions to client metrics.
        return wire.ListConfigResourcesResponse()
    wanted = set(request.resource_types) or RESOURCE_TYPES
    if not wanted <= RESOURCE_TYPES:
        return wire.ListConfigResourcesResponse(error_code=ErrorCode.UNSUPPORTED_VERSION)
    lookup = Lookup(exchange.session, None)
    await lookup.settle_doubt()
    names = {
        BROKER: [str(node.id) for node in exchange.session.cluster.view.image.nodes.values() if node.is_broker],
        TOPIC: [topic.name for topic in lookup.all_topics()],
    }
    listed = [
        wire.ConfigResource(resource_name=name, resource_type=kind)
        for kind in names
        if kind in wanted
        for name in names[kind]
    ]
    return wire.ListConfigResourcesResponse(config_resources=listed)


API: Api = Api(
    wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.ListConfigResourcesRequest.read, list_config_resources
)
