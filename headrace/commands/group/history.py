"""What `headrace group history` says. Kafka's protocol has no such call, so it asks the coordinator itself."""

from datetime import UTC, datetime

from headrace.cli.output import say
from headrace.cli.tables import Column, print_table
from headrace.clients.cluster import ClusterClient
from headrace.errors import CommandFailed
from headrace_core.coordinator.kinds import GROUPS
from headrace_core.enum_names import in_words
from headrace_core.generated.groups_pb2 import GroupCall, GroupReply, Plain, Rebalance, Trigger

_HEADINGS = (
    "Rebalance",
    Column("Started (UTC)", "started", "{:%Y-%m-%d %H:%M:%S}".format),
    Column("Took", "took_s", "{:.2f} s".format, absent="under way"),
    *("Trigger", "Member", "Members", "Moved"),
    Column("Client's reason", "reason"),
)


async def print_history(client: ClusterClient, group_id: str, with_moves: bool) -> None:
    rebalances = await _fetch(client, group_id)
    print_table("rebalances", _HEADINGS, map(_row, rebalances))
    if with_moves:
        say()
        moves = [
            (each.number, f"{move.topic}-{move.partition}", move.from_member or None, move.to_member or None)
            for each in rebalances
            for move in each.moves
        ]
        print_table("moves", ("Rebalance", "Partition", "From", "To"), moves)


async def _fetch(client: ClusterClient, group_id: str) -> list[Rebalance]:
    if GROUPS.topic(client.image) is None:
        raise CommandFailed(f"There is no group {group_id!r}.")
    call = GroupCall(tenant=client.caller.tenant, group_id=group_id, history=Plain())
    body = await client.ask_coordinators(
        GROUPS, lambda shards: shards.call(shards.shard_of(call.tenant, group_id), call.SerializeToString())
    )
    return list(GroupReply.FromString(body).rebalances)


def _row(rebalance: Rebalance) -> tuple[object, ...]:
    started = datetime.fromtimestamp(rebalance.started_ms / 1000, UTC)
    trigger = in_words(Trigger, rebalance.trigger)
    if not rebalance.HasField("duration_ms"):
        return rebalance.number, started, None, trigger, rebalance.member, None, None, rebalance.reason
    took, counts = rebalance.duration_ms / 1000, (rebalance.member_count, rebalance.move_count)
    return rebalance.number, started, took, trigger, rebalance.member, *counts, rebalance.reason
