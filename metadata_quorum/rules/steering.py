"""What `operations` asks for: replicas and leaders in other places, and a slow broker relieved."""

from collections import Counter
from dataclasses import replace

from headrace_core.configs import Configs
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import Demotion, PlannedMove, Rearrangement, SteerRequest
from headrace_core.generated.metadata_pb2 import ActionNoted, MetadataRecord
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.snapshots import node_condition
from metadata_quorum.rules.decision import Decision, attempt_each, checked_size
from metadata_quorum.rules.draft import Draft
from metadata_quorum.rules.elections import can_return_to_preferred
from metadata_quorum.rules.partitions import among, moved_to, without
from metadata_quorum.rules.placement import Placement
from metadata_quorum.rules.reassignments import decide_drain


def decide_steer(image: MetadataImage, configs: Configs, request: SteerRequest) -> Decision[None]:
    spell = request.node_epoch, request.live_from
    if (acting := image.acting_operator()) is None or (acting.epoch, acting.live_from) != spell:
        raise Refusal(ErrorCode.STALE_BROKER_EPOCH, "Another instance of operations has taken over.")
    if request.HasField("drain"):
        return decide_drain(image, configs, request.drain)
    if request.HasField("demotion"):
        return Decision(_demote(image, configs, request.demotion), None)
    return Decision(_rearrange(image, configs, request.rearrangement), None)


def decide_note(image: MetadataImage, action: ActionNoted) -> Decision[None]:
    return Decision([checked_size(MetadataRecord(action_noted=action))], None)


def _rearrange(image: MetadataImage, configs: Configs, wish: Rearrangement) -> list[MetadataRecord]:
    """A move that the image has outdated is passed over, and the next plan starts from what is."""
    draft, placement, able = Draft(image, configs), Placement(image), image.undemoted_brokers()

    def start(move: PlannedMove) -> None:
        partition = draft.require(move.topic_id, move.partition)
        if partition.is_moving or partition.replicas != tuple(move.old_replicas):
            return
        if not len(partition.replicas) == len(move.new_replicas) == len(set(move.new_replicas)):
            return
        if added := without(move.new_replicas, partition.replicas):  # One that stays may be draining.
            placement.of(image.topics[move.topic_id].tenant).check(added)
        partition = moved_to(partition, tuple(move.new_replicas), wish.throttle_bytes_per_s)
        if can_return_to_preferred(partition, able):
            partition = replace(partition, leader=partition.replicas[0])
        draft.put(move.topic_id, move.partition, partition)

    attempt_each(wish.moves, start)
    return draft.records


def _demote(image: MetadataImage, configs: Configs, wish: Demotion) -> list[MetadataRecord]:
    """The order of replicas stays, so a broker that has recovered gets back just what it had."""
    if not image.is_active_under(wish.broker_id, wish.broker_epoch):
        return []
    node, draft = image.nodes[wish.broker_id], Draft(image, configs)
    others, inherited = image.undemoted_brokers() - {node.id}, Counter[int]()
    for topic, index, partition in image.all_partitions():
        if not wish.demoted and can_return_to_preferred(partition, {node.id}):
            draft.put(topic.id, index, replace(partition, leader=node.id))
        elif wish.demoted and partition.leader == node.id and (heirs := among(partition.isr, others)):
            inherited[heir := min(heirs, key=inherited.__getitem__)] += 1
            draft.put(topic.id, index, replace(partition, leader=heir))
    marks = [] if node.demoted == wish.demoted else [node_condition(replace(node, demoted=wish.demoted))]
    return [*marks, *draft.records]
