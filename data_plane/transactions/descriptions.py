"""Says which producers a partition knows, and which of them hold back its last stable offset."""

from data_plane.replicas import Replicas
from data_plane.transactions.rules import Writers
from headrace_core.errors import ErrorCode
from headrace_core.generated.data_plane_pb2 import ProducersQuery, ProducersResult


def describe_producers(replicas: Replicas, query: ProducersQuery) -> ProducersResult:
    replica = replicas.serving(query.topic_id, query.partition, query.leader_epoch)
    if replica is None:
        return ProducersResult(error_code=ErrorCode.NOT_LEADER_OR_FOLLOWER)
    return describe(replica.log.state, replica.high_watermark, replica.stable_offset)


def describe(log: Writers, high_watermark: int, stable_offset: int) -> ProducersResult:
    result = ProducersResult(high_watermark=high_watermark, stable_offset=stable_offset)
    for producer_id, producer in log.producers.by_id.items():
        result.producers.add(
            id=producer_id,
            epoch=producer.epoch,
            last_sequence=producer.last_sequence,
            last_timestamp=producer.last_timestamp,
            coordinator_epoch=producer.coordinator_epoch,
            open_offset=log.transactions.open.get(producer_id, -1),
        )
    return result
