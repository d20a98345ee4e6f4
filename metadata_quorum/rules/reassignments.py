"""Moves replicas between brokers. A move ends by itself: see `partitions.settle`."""

from dataclasses import replace
from functools import cache

from headrace_core.configs import Configs
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import DrainRequest, DrainStep, Move, Outcome, ReassignRequest
from headrace_core.generated.metadata_pb2 import MetadataRecord, NodeForgotten
from headrace_core.metadata.image import MetadataImage, Node, Partition
from headrace_core.metadata.snapshots import node_condition
from metadata_quorum.rules.decision import Decision, attempt_each
from metadata_quorum.rules.draft import Draft
from metadata_quorum.rules.partitions import moved_to, without
from metadata_quorum.rules.placement import Load, Placement


def decide_reassign(image: MetadataImage, configs: Configs, request: ReassignRequest) -> Decision[list[Outcome]]:
    draft, placement = Draft(image, configs), Placement(image)
    load_of = cache(lambda topic_id: Load(image.topics[topic_id].partitions))

    def target_of(move: Move, partition: Partition) -> tuple[int, ...]:
        if partition.is_diskless:
            raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, "A diskless topic has no replicas.")
        if move.cancel:
            if not partition.is_moving:
                raise Refusal(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS, "The partition is not being moved.")
            return without(partition.replicas, partition.adding)
        confined = placement.of(image.topics[move.topic_id].tenant)
        if move.HasField("replication_factor"):
            return confined.resize(partition.target, move.replication_factor, load_of(move.topic_id))
        confined.check(move.replicas.broker_ids)
        if request.keep_replication_factor and len(move.replicas.broker_ids) != len(partition.target):
            raise Refusal(ErrorCode.INVALID_REPLICATION_FACTOR, "The move would change the replication factor.")
        return tuple(move.replicas.broker_ids)

    def start(move: Move) -> None:
        partition = draft.require(move.topic_id, move.partition)
        moving = moved_to(partition, target_of(move, partition), request.throttle_bytes_per_s)
        draft.put(move.topic_id, move.partition, moving)

    return Decision(draft.records, attempt_each(request.moves, start))


def decide_drain(image: MetadataImage, configs: Configs, request: DrainRequest) -> Decision[None]:
    node = image.nodes.get(request.node_id)
    if request.step == DrainStep.DRAIN_STEP_FORGET:
        return Decision([] if node is None else _forget(image, node), None)
    if node is None or not node.is_broker:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no broker {request.node_id}.")
    changed = replace(node, draining=request.step == DrainStep.DRAIN_STEP_START)
    records = [] if changed == node else [node_condition(changed)]
    if changed.draining:
        after = replace(image, nodes={**image.nodes, node.id: changed})
        records += _move_away(after, configs, node.id, request.throttle_bytes_per_s)
    return Decision(records, None)


def _move_away(image: MetadataImage, configs: Configs, broker: int, throttle: int) -> list[MetadataRecord]:
    draft, placement = Draft(image, configs), Placement(image)
    load_of = cache(lambda topic_id: Load(image.topics[topic_id].partitions))
    for topic, index, partition in image.all_partitions():
        target = partition.target
        if broker not in target:
            if broker in partition.removing:  # It is on its way already, and only the throttle may be new.
                draft.put(topic.id, index, moved_to(partition, target, throttle))
            continue
        try:
            *_, successor = placement.of(topic.tenant).resize(without(target, [broker]), len(target), load_of(topic.id))
        except Refusal:
            message = f"No broker is left to take {topic.name}-{index}, so add one or lower its replication factor."
            raise Refusal(ErrorCode.INVALID_REPLICATION_FACTOR, message) from None
        new_target = tuple(successor if each == broker else each for each in target)
        draft.put(topic.id, index, moved_to(partition, new_target, throttle))
    return draft.records


def _forget(image: MetadataImage, node: Node) -> list[MetadataRecord]:
    if held := sum(node.id in partition.replicas for _, _, partition in image.all_partitions()):
        raise Refusal(ErrorCode.INVALID_REQUEST, f"Broker {node.id} still has replicas ({held}), so drain it first.")
    if not node.fenced:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"Node {node.id} is running, so stop it first.")
    return [MetadataRecord(node_forgotten=NodeForgotten(node_id=node.id))]
