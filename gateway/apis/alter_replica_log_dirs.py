"""AlterReplicaLogDirs. A broker has one directory, so a replica is either there already or cannot go where asked.

The plans that Kafka's reassignment tool prints name each replica's directory, and it sends this to carry them out.
"""

from collections import defaultdict

from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import alter_replica_log_dirs as wire
from headrace_core.errors import ErrorCode, Unavailable
from headrace_core.security.acls import Operation

# Kafka names the copy that it makes after the partition, and refuses if that would be too long for a file's name.
_MAX_PARTITION_NAME_LENGTH = 215


async def alter_replica_log_dirs(
    request: wire.AlterReplicaLogDirsRequest, exchange: Exchange
) -> wire.AlterReplicaLogDirsResponse:
    lookup = Lookup(exchange.session, None)
    is_permitted = exchange.session.may_operate(Operation.ALTER)
    await lookup.settle_doubt()
    directory = await _directory_of(exchange, lookup.broker_id)
    lookup.refresh()
    paths = {
        (topic.name, index): each.path for each in request.dirs for topic in each.topics for index in topic.partitions
    }
    by_topic = defaultdict(list)
    for (name, index), path in paths.items():
        error = _error(lookup, name, index, path, directory) if is_permitted else ErrorCode.CLUSTER_AUTHORIZATION_FAILED
        by_topic[name].append(wire.AlterReplicaLogDirPartitionResult(partition_index=index, error_code=error))
    return wire.AlterReplicaLogDirsResponse(
        results=[
            wire.AlterReplicaLogDirTopicResult(topic_name=name, partitions=each) for name, each in by_topic.items()
        ]
    )


async def _directory_of(exchange: Exchange, broker_id: int) -> str | None:
    broker = exchange.session.cluster.brokers.get(broker_id)
    try:
        return None if broker is None else (await broker.describe_replicas()).directory
    except Unavailable:
        return None


def _error(lookup: Lookup, name: str, index: int, path: str, directory: str | None) -> ErrorCode:
    """The tool asks again for as long as the answer is REPLICA_NOT_AVAILABLE, and gives up on any other error."""
    if len(f"{name}-{index}") > _MAX_PARTITION_NAME_LENGTH:
        return ErrorCode.INVALID_TOPIC_EXCEPTION
    if directory is None:
        return ErrorCode.REPLICA_NOT_AVAILABLE
    if path != directory:
        return ErrorCode.LOG_DIR_NOT_FOUND
    topic = lookup.topic(name)
    if topic is None or not 0 <= index < len(topic.partitions):
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION if lookup.confirmed else ErrorCode.REPLICA_NOT_AVAILABLE
    return ErrorCode.NONE if lookup.broker_id in topic.partitions[index].replicas else ErrorCode.REPLICA_NOT_AVAILABLE


API: Api = Api(
    wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.AlterReplicaLogDirsRequest.read, alter_replica_log_dirs
)
