"""What `headrace group history` says. Kafka's protocol has no such call, so it asks the coordinator itself."""

from datetime import UTC, datetime

from headrace.cluster_client import ClusterClient
from headrace.options import CommandFailed
from headrace.tables import print_table
from headrace_core.coordinator.kinds import GROUPS
from headrace_core.generated.groups_pb2 import GroupCall, GroupReply, Plain, Rebalance, Trigger


async def print_history(client: ClusterClient, group_id: str, with_moves: bool) -> None:
    rebalances = await _fetch(client, group_id)
    headings = "Rebalance", "Started (UTC)", "Took", "Trigger", "Member", "Members", "Moved", "Client's reason"
    print_table(headings, map(_row, rebalances))
    if with_moves:
        print()
        moves = [
            (each.number, f"{move.topic}-{move.partition}", move.from_member, move.to_member)
            for each in rebalances
            for move in each.moves
        ]
        print_table(("Rebalance", "Partition", "From", "To"), moves)


async def _fetch(client: ClusterClient, group_id: str) -> list[Rebalance]:
    if GROUPS.topic(client.image) is None:
        raise CommandFailed(f"There is no group {group_id!r}.")
    call = GroupCall(tenant=client.caller.tenant, group_id=group_id, history=Plain())
    body = await client.ask_coordinators(
        GROUPS, lambda shards: shards.call(shards.shard_of(call.tenant, group_id), call.SerializeToString())
    )
    return list(GroupReply.FromString(body).rebalances)


def _row(rebalance: Rebalance) -> tuple[object, ...]:
    started = datetime.fromtimestamp(rebalance.started_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M:%S")
    trigger = Trigger.Name(rebalance.trigger).removeprefix("TRIGGER_").replace("_", " ").lower()
    if not rebalance.HasField("duration_ms"):
        return rebalance.number, started, "under way", trigger, rebalance.member, None, None, rebalance.reason
    took, counts = f"{rebalance.duration_ms / 1000:.2f} s", (rebalance.member_count, rebalance.move_count)
    return rebalance.number, started, took, trigger, rebalance.member, *counts, rebalance.reason
