"""Raises the cluster version, once no process could be left behind by it."""

from collections.abc import Mapping

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.snapshots import version_finalized
from headrace_core.metadata.versions import describe
from metadata_quorum.rules.decision import Decision


def decide_finalize(image: MetadataImage, version: int, voters: Mapping[int, range | None]) -> Decision[None]:
    """`voters` has what each one supports, or None if it did not say. A node that is down counts: it may return."""
    if version < image.cluster_version:
        raise _refusal(f"The cluster is at version {image.cluster_version}, and never goes back to an older one.")
    if version == image.cluster_version:
        return Decision([], None)
    for voter_id, supported in sorted(voters.items()):
        if supported is None:
            raise _refusal(f"Voter {voter_id} is down or knows only version 1, so start it on the new release first.")
        if version not in supported:
            raise _refusal(f"Voter {voter_id} supports only {describe(supported)}, so upgrade it first.")
    for _, node in sorted(image.nodes.items()):
        if version in node.versions:
            continue
        if node.fenced:
            raise _refusal(
                f"Node {node.id} is down and supported only {describe(node.versions)}, so start it on the new release "
                f"or, if it is gone for good, run `headrace cluster drain {node.id} --forget`."
            )
        raise _refusal(f"Node {node.id} supports only {describe(node.versions)}, so upgrade it first.")
    return Decision([version_finalized(version)], None)


def _refusal(message: str) -> Refusal:
    return Refusal(ErrorCode.UNSUPPORTED_VERSION, message)
