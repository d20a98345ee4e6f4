"""For each rule of the coordinators' runtime and of groups: a script that leans on it, and a patch to take it away."""

import asyncio
from collections import deque

from data_plane.producers import Producers
from group_coordinator.consumer.membership import ConsumerMembership
from headrace_core.coordinator.kinds import GROUPS
from headrace_core.coordinator.shard import Shard
from headrace_core.generated.controller_pb2 import TailResponse
from headrace_core.generated.groups_pb2 import FetchOffsets, GroupCall, GroupReply
from tests.simulation.groups import ConsumerMember, Group
from tests.simulation.registry import Registry, require
from tests.simulation.transaction_stage import FIRST, perform_transactional
from tests.transactions import COMMIT, VERSION_2

INVARIANTS = Registry(perform_transactional)
without = INVARIANTS.without


async def _commit(stage, node_id, offset):
    """Returns whether it was acknowledged."""
    call = GroupCall(tenant="default", group_id="readers", generation=-1)
    call.commit.offsets.add(topic_id=stage.cluster.topic("orders").id, offset=offset)
    return not (await stage.ask(GROUPS, node_id, call)).error_code


async def _fetch(stage, node_id):
    """Returns None if it is refused."""
    call = GroupCall(tenant="default", group_id="readers", generation=-1, fetch_offsets=FetchOffsets())
    reply = await stage.ask(GROUPS, node_id, call)
    return None if reply.error_code else GroupReply.FromString(reply.body).offsets[0].offset


async def _depose_unawares(stage):
    """Returns the node that has the offset 1, while the new owner has 2."""
    await stage.set_up()
    deposed = stage.owner(GROUPS)
    assert await _commit(stage, deposed, 1)
    stage.hold(TailResponse, targets=[deposed])
    await stage.pause(deposed)
    await asyncio.sleep(0.1)
    assert await _commit(stage, stage.owner(GROUPS), 2)
    stage.cluster[deposed].resume()
    return deposed


def _check_without_the_fence(self, batch, check=Producers.check):
    self.highest_fences = False
    return check(self, batch)


@without("data_plane.producers.Producers.check", _check_without_the_fence, "lost commit")
async def the_partition_refuses_a_deposed_owner(stage):
    acknowledged = 3 if await _commit(stage, await _depose_unawares(stage), 3) else 2
    require(await _fetch(stage, stage.owner(GROUPS)) == acknowledged, "lost commit", "a deposed owner took it")


@without("headrace_core.coordinator.shard.Shard.confirm_ownership", lambda self: None, "stale offset")
async def an_offset_fetch_confirms_ownership(stage):
    """The patch also takes away the confirmation that any call gets after a long silence."""
    require(await _fetch(stage, await _depose_unawares(stage)) is None, "stale offset", "a deposed owner answered")


def _reply_at_once(self, call, outcome, reply=Shard.reply):
    uncommitted, self._rounds = self._rounds, deque()
    reply(self, call, outcome)
    self._rounds = uncommitted


@without("headrace_core.coordinator.shard.Shard.reply", _reply_at_once, "lost write")
async def a_reply_waits_for_its_commit(stage):
    producer = await stage.transactor(VERSION_2)
    await stage.open(producer, FIRST)
    await asyncio.sleep(0.1)
    held, _ = stage.hold_appends(3)
    ending = asyncio.create_task(producer.end(COMMIT))
    await stage.until(lambda: held)
    await stage.kill_owner()
    await ending
    await stage.replace(producer)


def _take_all_for_free(self, member, owned, reconcile=ConsumerMembership._reconcile):
    self._held.clear()
    reconcile(self, member, owned)


@without("group_coordinator.consumer.membership.ConsumerMembership._reconcile", _take_all_for_free, "two owners")
async def a_partition_is_handed_over_only_after_it_is_revoked(stage):
    await stage.set_up()
    group = Group(stage.cluster, "readers", "orders")
    first, second = group.members = [ConsumerMember(group, name) for name in ("first", "second")]
    for member in (first, second, second, first, second, first, second):
        await member.step()
    assert (len(first.held), len(second.held)) == (1, 1)
