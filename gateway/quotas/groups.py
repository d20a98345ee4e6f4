"""The limit on a tenant's groups. They lie on many shards, so a gateway counts them before it lets one be created."""

from collections import Counter

from gateway.cluster import Cluster
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.groups_pb2 import GroupCall, GroupReply, Plain
from headrace_core.metadata.image import PartitionKey
from headrace_core.security.quotas import Key


async def ask_within_limit(cluster: Cluster, call: GroupCall, wait_ms: int) -> GroupReply:
    """Raises a `Refusal`."""
    shard, account = cluster.groups.shard_of(call.tenant, call.group_id), cluster.ledger.account_of(call.tenant)
    try:
        call.must_exist = True
        return await _ask(cluster, shard, call, wait_ms)
    except Refusal as refusal:
        if refusal.code != ErrorCode.POLICY_VIOLATION:
            raise
    earlier = set(account.new_groups)  # They count whether or not the listing shows them yet. Later ones count this.
    account.new_groups[call.group_id] += 1
    try:
        others = (earlier | await _list(cluster, call.tenant)) - {call.group_id}
        if len(others) >= (limit := cluster.view.image.tenants[call.tenant].limit(Key.GROUPS)):
            account.refusals[Key.GROUPS] += 1
            raise Refusal(ErrorCode.POLICY_VIOLATION, f"The tenant may have {limit:.0f} groups.")
        call.must_exist = False
        return await _ask(cluster, shard, call, wait_ms)
    finally:
        account.new_groups -= Counter([call.group_id])


async def _list(cluster: Cluster, tenant: str) -> set[str]:
    listing = GroupCall(tenant=tenant, list=Plain())
    replies = [await _ask(cluster, shard, listing, 0) for shard in cluster.groups.all_shards()]
    return {group.group_id for reply in replies for group in reply.groups}


async def _ask(cluster: Cluster, shard: PartitionKey, call: GroupCall, wait_ms: int) -> GroupReply:
    return GroupReply.FromString(await cluster.groups.call(shard, call.SerializeToString(), wait_ms))
