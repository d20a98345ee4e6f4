"""What `headrace cluster version` and `finalize` do."""

from headrace.cli.output import say
from headrace.cli.tables import Column, print_table
from headrace.clients.cluster import ClusterClient
from headrace.errors import CommandFailed
from headrace_core.controller_client import ask_for_versions
from headrace_core.generated.controller_pb2 import DescribeQuorumRequest, FinalizeVersionRequest
from headrace_core.metadata.versions import SUPPORTED, VERSIONS, describe
from headrace_core.rpc.methods import DESCRIBE_QUORUM, FINALIZE_VERSION


async def print_versions(client: ClusterClient) -> None:
    _, voters = await _survey_voters(client)
    finalized = client.image.cluster_version
    say(f"The cluster is at version {finalized}.\n", version=finalized)
    rows = [
        (f"voter {voter_id}", "down, or of version 1" if supported is None else "live", supported)
        for voter_id, supported in voters.items()
    ]
    rows += [
        (f"node {node.id}", "down" if node.fenced else "live", node.versions)
        for _, node in sorted(client.image.nodes.items())
    ]
    supports = Column("Supports", "supports", lambda numbers: describe(range(numbers[0], numbers[-1] + 1)))
    print_table("processes", ("Process", "State", supports), [(*row, each and list(each)) for *row, each in rows])
    newer = []
    for number in [each for each in SUPPORTED if each > finalized]:
        is_ready = all(supported is not None and number in supported for _, _, supported in rows)
        outlook = "can be finalized" if is_ready else "waits for every process to support it"
        say(f"\nVersion {number} {outlook}. It brings: {VERSIONS[number].brings}.")
        newer.append({"version": number, "can_be_finalized": is_ready, "brings": VERSIONS[number].brings})
    say(None, newer=newer)


async def finalize(client: ClusterClient, version: int | None) -> None:
    """By default, the newest that this release knows."""
    leader_id, voters = await _survey_voters(client)
    if voters[leader_id] is None:  # It would not know the call.
        raise CommandFailed(f"Voter {leader_id} knows only version 1, so upgrade it first.")
    await client.call(FINALIZE_VERSION, FinalizeVersionRequest(caller=client.caller, version=version or SUPPORTED[-1]))
    say(f"The cluster is at version {client.image.cluster_version}.", version=client.image.cluster_version)


async def _survey_voters(client: ClusterClient) -> tuple[int, dict[int, range | None]]:
    """The leader, and what each voter supports."""
    quorum = await client.call(DESCRIBE_QUORUM, DescribeQuorumRequest())
    return quorum.leader_id, await ask_for_versions(client.transport, {each.id: each.address for each in quorum.voters})
