"""Passes a client's request on to its group's coordinator. Everything here raises a `Refusal` if none answers."""

from gateway import coordinators
from gateway.exchange import Exchange
from gateway.quotas.groups import ask_within_limit
from headrace_core.coordinator.kinds import GROUPS
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.groups_pb2 import GroupCall, GroupDescription, GroupReply, Identity, Plain
from headrace_core.security.acls import Operation, Resource

UNTIL_REBALANCED_MS = 3_600_000
"""The other members' timeouts decide how long that takes. A client that gives up closes its connection."""


def identify(exchange: Exchange, member_id: str, instance_id: str | None) -> Identity:
    host = exchange.session.host
    return Identity(
        member_id=member_id, instance_id=instance_id or "", client_id=exchange.header.client_id, client_host=f"/{host}"
    )


def require_id(group_id: str) -> str:
    if not group_id:
        raise Refusal(ErrorCode.INVALID_GROUP_ID, "A group's id cannot be empty.")
    return group_id


async def ask(
    exchange: Exchange, call: GroupCall, wait_ms: int = 0, *, needs: Operation = Operation.READ
) -> GroupReply:
    if exchange.session.is_restricted:
        exchange.session.require(needs, Resource.GROUP, call.group_id)
    cluster, call.tenant = exchange.session.cluster, exchange.session.tenant
    if GROUPS.topic(cluster.view.image) is None:
        await coordinators.ensure_state_topic(exchange, GROUPS)
    if exchange.session.throttle.limits_groups:
        return await ask_within_limit(cluster, call, wait_ms)
    shard = cluster.groups.shard_of(exchange.session.tenant, call.group_id)
    return GroupReply.FromString(await cluster.groups.call(shard, call.SerializeToString(), wait_ms))


async def describe(exchange: Exchange, group_id: str, kind: str) -> GroupDescription:
    (described,) = (
        await ask(exchange, GroupCall(group_id=group_id, describe=Plain()), needs=Operation.DESCRIBE)
    ).groups
    if described.kind != kind:
        raise Refusal(ErrorCode.GROUP_ID_NOT_FOUND, f"The group uses the {described.kind} protocol.")
    return described
