"""Forms the cluster, and registers, fences and unfences its nodes. No fenced broker ever leads a partition."""

from base64 import urlsafe_b64encode
from itertools import count

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import metadata_pb2 as records
from headrace_core.generated.metadata_pb2 import MetadataRecord, Registration
from headrace_core.metadata.image import MetadataImage
from headrace_core.roles import Role
from metadata_quorum.rules.decision import Decision
from metadata_quorum.rules.elections import elect_leaders


def decide_take_over(image: MetadataImage, random_id: bytes) -> Decision[None]:
    """A new leader forms the cluster, or else holds the elections that an unfinished decision may have left out."""
    if image.cluster_id:
        return Decision(elect_leaders(image, _live_brokers(image)), None)
    formed = records.ClusterFormed(cluster_id=urlsafe_b64encode(random_id).decode().rstrip("="))
    return Decision([MetadataRecord(cluster_formed=formed)], None)


def decide_register(image: MetadataImage, registration: Registration, held_epoch: int | None) -> Decision[int]:
    """Replies with the node's epoch. An earlier incarnation must have been fenced."""
    node_id = registration.node_id
    known = image.nodes.get(node_id)
    if known is not None and known.incarnation == registration.incarnation:
        return Decision([], known.epoch)
    if held_epoch is not None:
        raise Refusal(ErrorCode.STALE_BROKER_EPOCH, f"Another process has taken over as node {node_id}.")
    if known is not None and not known.fenced:
        raise Refusal(
            ErrorCode.DUPLICATE_BROKER_REGISTRATION,
            f"Node {node_id} is running already, at {known.address}; give each process a 'node.id' of its own.",
        )
    slot = 0 if known is None else known.slot
    if slot == 0 and Role.DATA_PLANE in registration.roles:
        taken = {node.slot for node in image.nodes.values()}
        slot = next(free for free in count(1) if free not in taken)
    registered = records.NodeRegistered(registration=registration, epoch=image.offset + 1, slot=slot)
    return Decision([MetadataRecord(node_registered=registered)], registered.epoch)


def decide_fence(image: MetadataImage, node_id: int, epoch: int) -> Decision[bool]:
    """Replies whether it fenced the node."""
    node = image.nodes[node_id]
    if node.epoch != epoch or node.fenced:
        return Decision([], False)
    elections = elect_leaders(image, _live_brokers(image) - {node_id})
    return Decision([*elections, MetadataRecord(node_fenced=records.NodeFenced(node_id=node_id))], True)


def decide_unfence(image: MetadataImage, node_id: int, epoch: int) -> Decision[bool]:
    """Replies whether it unfenced the node."""
    node = image.nodes[node_id]
    if node.epoch != epoch or not node.fenced:
        return Decision([], False)
    elections = elect_leaders(image, _live_brokers(image) | {node_id}) if node.is_broker else []
    return Decision([MetadataRecord(node_unfenced=records.NodeUnfenced(node_id=node_id)), *elections], True)


def _live_brokers(image: MetadataImage) -> set[int]:
    return {broker.id for broker in image.live_brokers()}
