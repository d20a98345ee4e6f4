"""WriteTxnMarkers, as an operator's forced abort. Only a coordinator commits, and ours have another way in."""

from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import write_txn_markers as wire
from headrace_core.broker.writes import Write
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import TransactionTag
from headrace_core.records.markers import build_marker
from headrace_core.security.acls import Operation, Resource


async def write_txn_markers(request: wire.WriteTxnMarkersRequest, exchange: Exchange) -> wire.WriteTxnMarkersResponse:
    lookup, response = Lookup(exchange.session, None), wire.WriteTxnMarkersResponse()
    await lookup.settle_doubt()
    for marker in request.markers:
        response.markers.append(answered := wire.WritableTxnMarkerResult(producer_id=marker.producer_id))
        for topic in marker.topics:
            results = [
                wire.WritableTxnMarkerPartitionResult(
                    partition_index=index, error_code=await _abort(marker, topic.name, index, lookup, exchange)
                )
                for index in topic.partition_indexes
            ]
            answered.topics.append(wire.WritableTxnMarkerTopicResult(name=topic.name, partitions=results))
    return response


async def _abort(
    marker: wire.WritableTxnMarker, name: str, index: int, lookup: Lookup, exchange: Exchange
) -> ErrorCode:
    if not any(exchange.session.may(each, Resource.CLUSTER) for each in (Operation.ALTER, Operation.CLUSTER_ACTION)):
        return ErrorCode.CLUSTER_AUTHORIZATION_FAILED
    if marker.transaction_result or marker.producer_id < 0 or marker.producer_epoch < 0:
        return ErrorCode.INVALID_REQUEST
    lookup.refresh()
    cluster, topic = exchange.session.cluster, lookup.topic(name)
    if (error := lookup.error(topic, index)) is not None or topic is None:
        return error or ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    now_ms = cluster.now_ms()
    batch = build_marker(marker.producer_id, marker.producer_epoch, False, marker.coordinator_epoch, now_ms)
    tag = TransactionTag(is_version_2=marker.transaction_version >= 2)
    write = Write((topic.id, index), topic.partitions[index].leader_epoch, batch, tag)
    lookup.broker.append(write)
    outcome = await write.outcome
    return outcome.code if isinstance(outcome, Refusal) else ErrorCode.NONE


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.WriteTxnMarkersRequest.read, write_txn_markers)
