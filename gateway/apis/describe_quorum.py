"""DescribeQuorum. Its offsets are Raft indexes. Other processes tail any voter, so none is listed as an observer."""

from gateway import admin
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import describe_quorum as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import DescribeQuorumRequest, Voter
from headrace_core.metadata.names import METADATA_TOPIC
from headrace_core.net.addresses import split_address
from headrace_core.rpc.methods import DESCRIBE_QUORUM
from headrace_core.security.acls import Operation

_TIMEOUT_MS = 10_000


async def describe_quorum(request: wire.DescribeQuorumRequest, exchange: Exchange) -> wire.DescribeQuorumResponse:
    asked = [(topic.topic_name, each.partition_index) for topic in request.topics for each in topic.partitions]
    try:
        exchange.session.require_operator(Operation.DESCRIBE)
        if asked != [(METADATA_TOPIC, 0)]:
            return wire.DescribeQuorumResponse(error_message=None, topics=[_unknown(topic) for topic in request.topics])
        quorum = await admin.ask(exchange, DESCRIBE_QUORUM, DescribeQuorumRequest(), _TIMEOUT_MS)
    except Refusal as refusal:
        return wire.DescribeQuorumResponse(error_code=refusal.code, error_message=refusal.message)
    now_ms = exchange.session.cluster.now_ms()
    described = wire.ResponsePartitionData(
        error_message=None,
        leader_id=quorum.leader_id,
        leader_epoch=quorum.term,
        high_watermark=quorum.commit_index,
        current_voters=[_state(voter, quorum.commit_index, now_ms) for voter in quorum.voters],
    )
    topics = [wire.ResponseTopicData(topic_name=METADATA_TOPIC, partitions=[described])]
    return wire.DescribeQuorumResponse(
        error_message=None, topics=topics, nodes=[_node(voter) for voter in quorum.voters]
    )


def _state(voter: Voter, commit_index: int, now_ms: int) -> wire.ReplicaState:
    heard_ms = now_ms - voter.silent_ms if voter.last_index else -1
    return wire.ReplicaState(
        replica_id=voter.id,
        log_end_offset=voter.last_index or -1,
        last_fetch_timestamp=heard_ms,
        last_caught_up_timestamp=heard_ms if voter.last_index >= commit_index else -1,
    )


def _node(voter: Voter) -> wire.Node:
    host, port = split_address(voter.address)
    return wire.Node(node_id=voter.id, listeners=[wire.Listener(name="CONTROLLER", host=host, port=port)])


def _unknown(topic: wire.RequestTopicData) -> wire.ResponseTopicData:
    code, message = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"Ask for partition 0 of {METADATA_TOPIC}, alone."
    partitions = [
        wire.ResponsePartitionData(partition_index=each.partition_index, error_code=code, error_message=message)
        for each in topic.partitions
    ]
    return wire.ResponseTopicData(topic_name=topic.topic_name, partitions=partitions)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DescribeQuorumRequest.read, describe_quorum)
