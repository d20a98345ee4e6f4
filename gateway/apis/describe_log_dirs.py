"""DescribeLogDirs: the one directory of this port's broker."""

from collections import defaultdict

from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import describe_log_dirs as wire
from headrace_core.errors import ErrorCode, Unavailable
from headrace_core.security.acls import Operation


async def describe_log_dirs(request: wire.DescribeLogDirsRequest, exchange: Exchange) -> wire.DescribeLogDirsResponse:
    cluster, broker_id = exchange.session.cluster, exchange.session.broker_id
    if not exchange.session.may_operate(Operation.DESCRIBE):
        return wire.DescribeLogDirsResponse(error_code=ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    if exchange.session.is_agent and broker_id not in cluster.brokers:
        return wire.DescribeLogDirsResponse()
    if broker_id not in cluster.brokers:
        return wire.DescribeLogDirsResponse(error_code=ErrorCode.BROKER_NOT_AVAILABLE)
    node = cluster.view.image.nodes[broker_id]
    try:
        described = await cluster.brokers[broker_id].describe_replicas()
    except Unavailable:
        return wire.DescribeLogDirsResponse(error_code=ErrorCode.BROKER_NOT_AVAILABLE)

    lookup = Lookup(exchange.session, None)
    wanted = {(asked.topic, index) for asked in request.topics or [] for index in asked.partitions}
    by_topic = defaultdict(list)
    for replica in described.replicas:
        topic = lookup.topic("", replica.topic_id)
        if topic is not None and (request.topics is None or (topic.name, replica.partition) in wanted):
            by_topic[topic.name].append(
                wire.DescribeLogDirsPartition(partition_index=replica.partition, partition_size=replica.size_bytes)
            )
    result = wire.DescribeLogDirsResult(
        error_code=ErrorCode.KAFKA_STORAGE_ERROR if node.disk_failed else ErrorCode.NONE,
        log_dir=described.directory,
        topics=[wire.DescribeLogDirsTopic(name=name, partitions=partitions) for name, partitions in by_topic.items()],
        total_bytes=described.total_bytes,
        usable_bytes=described.free_bytes,
        is_cordoned=node.draining,
    )
    return wire.DescribeLogDirsResponse(results=[result])


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DescribeLogDirsRequest.read, describe_log_dirs)
