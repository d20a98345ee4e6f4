"""Forms the cluster, and follows its nodes as they come and go. No fenced broker ever leads or is in an ISR."""

from base64 import urlsafe_b64encode
from dataclasses import replace
from functools import partial
from itertools import count

from headrace_core.configs import Configs
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import metadata_pb2 as records
from headrace_core.generated.metadata_pb2 import MetadataRecord, Registration
from headrace_core.metadata.image import MetadataImage, Node
from headrace_core.metadata.snapshots import node_condition, version_finalized
from headrace_core.metadata.versions import FIRST, decode_range, explain_unsupported
from headrace_core.roles import Role
from metadata_quorum.rules.decision import Decision
from metadata_quorum.rules.draft import Draft
from metadata_quorum.rules.partitions import after_unclean_restart


def decide_take_over(image: MetadataImage, configs: Configs, random_id: bytes) -> Decision[None]:
    """A new leader forms the cluster, or else does what an unfinished decision or a new setting leaves to do."""
    if image.pending_restore is not None:  # The image is stale, and the restore's own decision comes first.
        return Decision([], None)
    if image.cluster_id:
        draft = Draft(image, configs)
        draft.change_all()
        return Decision(draft.records, None)
    formed = records.ClusterFormed(cluster_id=urlsafe_b64encode(random_id).decode().rstrip("="))
    version = configs.own.cluster_versions[-1]
    finalized = [version_finalized(version)] if version > FIRST else []
    return Decision([MetadataRecord(cluster_formed=formed), *finalized], None)


def decide_register(
    image: MetadataImage, configs: Configs, registration: Registration, held_epoch: int | None
) -> Decision[int]:
    """Replies with the node's epoch. An earlier incarnation must have been fenced."""
    node_id, supported = registration.node_id, decode_range(registration.versions)
    if image.cluster_version not in supported:
        raise Refusal(ErrorCode.UNSUPPORTED_VERSION, explain_unsupported(image.cluster_version, supported))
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
    registered = records.NodeRegistered(registration=registration, epoch=image.position + 1, slot=slot)
    draft = Draft(image, configs)
    if known is not None and not stopped_cleanly(known, registration):
        draft.change_all(partial(after_unclean_restart, broker=node_id))
    return Decision([*draft.records, MetadataRecord(node_registered=registered)], registered.epoch)


def stopped_cleanly(known: Node, registration: Registration) -> bool:
    return registration.HasField("clean_stop_epoch") and registration.clean_stop_epoch == known.epoch


def decide_fence(image: MetadataImage, configs: Configs, node_id: int, epoch: int, fenced: bool) -> Decision[bool]:
    """Fences or unfences. Replies whether that was a change."""
    node = image.nodes.get(node_id)
    if node is None or node.epoch != epoch or node.fenced == fenced:
        return Decision([], False)
    if fenced:
        record = MetadataRecord(node_fenced=records.NodeFenced(node_id=node_id))
    else:
        record = MetadataRecord(node_unfenced=records.NodeUnfenced(node_id=node_id, live_from=image.position + 1))
    return Decision(_with_consequences(image, configs, replace(node, fenced=fenced), record), True)


def decide_condition(
    image: MetadataImage, configs: Configs, node_id: int, epoch: int, stopping: bool, disk_failed: bool
) -> Decision[bool]:
    """Replies whether that was a change."""
    node = image.nodes.get(node_id)
    if node is None or node.epoch != epoch or (node.stopping, node.disk_failed) == (stopping, disk_failed):
        return Decision([], False)
    changed = replace(node, stopping=stopping, disk_failed=disk_failed)
    return Decision(_with_consequences(image, configs, changed, node_condition(changed)), True)


def _with_consequences(
    image: MetadataImage, configs: Configs, changed: Node, record: MetadataRecord
) -> list[MetadataRecord]:
    """A broker is relieved before it is marked, and marked before it is elected."""
    draft = Draft(image, configs, [changed])
    if changed.is_broker:
        draft.change_all()
    return [record, *draft.records] if changed.is_active else [*draft.records, record]
