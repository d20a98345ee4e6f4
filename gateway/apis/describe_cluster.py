"""DescribeCluster."""

from gateway.authorized_operations import operations_on
from gateway.exchange import Api, Exchange
from gateway.picture import take_picture
from gateway.protocol.generated import describe_cluster as wire
from headrace_core.errors import ErrorCode
from headrace_core.security.acls import Resource

_BROKERS = 1
_CONTROLLERS = 2


async def describe_cluster(request: wire.DescribeClusterRequest, exchange: Exchange) -> wire.DescribeClusterResponse:
    if request.endpoint_type != _BROKERS:
        known = request.endpoint_type == _CONTROLLERS
        return wire.DescribeClusterResponse(
            error_code=ErrorCode.MISMATCHED_ENDPOINT_TYPE if known else ErrorCode.UNSUPPORTED_ENDPOINT_TYPE,
            error_message="This port stands for a broker, and describes only brokers.",
        )
    session = exchange.session
    await session.cluster.freshness.catch_up()
    picture = await take_picture(exchange, include_fenced=request.include_fenced_brokers)
    response = wire.DescribeClusterResponse(
        cluster_id=session.cluster.view.image.cluster_id_of(session.tenant),
        controller_id=picture.controller_id,
        brokers=[
            wire.DescribeClusterBroker(
                broker_id=each.broker.id,
                host=each.host,
                port=each.port,
                rack=each.broker.rack or None,
                is_fenced=each.broker.fenced,
            )
            for each in picture.listed
        ],
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = operations_on(session, Resource.CLUSTER)
    return response


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DescribeClusterRequest.read, describe_cluster)
