"""Scripted runs with two coordinators. Members check that no partition has two owners and no commit is lost."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from headrace_core.coordinator.kinds import GROUPS, shard_of
from headrace_core.generated.controller_pb2 import TailResponse
from headrace_core.generated.coordinator_pb2 import CoordinateRequest, ShardCall
from headrace_core.generated.groups_pb2 import FetchOffsets, GroupCall, GroupReply, Plain, Trigger
from tests.simulation.groups import ClassicMember, ConsumerMember, Group
from tests.simulation.stage import scripted
from tests.wire import error_of, request_of

both_protocols = pytest.mark.parametrize("kind", [ClassicMember, ConsumerMember])


@asynccontextmanager
async def group_of(stage, kind, *instance_ids):
    await stage.cluster.create("orders", [(1, 2, 3)] * 4)
    group = Group(stage.cluster, "readers", "orders")
    for number, instance_id in enumerate(instance_ids):
        kind(group, f"member-{number}", instance_id).start()
    await stage.until(lambda: group.is_settled and all(each.held for each in group.members))
    await stage.until(lambda: len(group.acknowledged) == 4 and min(group.acknowledged.values()) >= 0)
    yield group
    while group.members:
        group.members[0].crash()


def shard(stage):
    topic = GROUPS.topic(stage.cluster.image)
    return topic.id, shard_of(topic, "default", "readers")


def owner(stage):
    return stage.cluster.image.live_owner(shard(stage))


async def ask(stage, node, generation=-1, **request):
    link = await stage.cluster.transport.open(node.address, GROUPS.method)
    body = GroupCall(tenant="default", group_id="readers", generation=generation, **request).SerializeToString()
    link.send(CoordinateRequest(calls=[ShardCall(shard=shard(stage)[1], body=body)]))
    (reply,) = (await link.receive())[0].replies
    link.close()
    return reply


async def history(stage):
    return GroupReply.FromString((await ask(stage, owner(stage), history=Plain())).body).rebalances


def layout(group):
    return {each.name: (each.generation, sorted(each.held)) for each in group.members}


@scripted(coordinators=2)
async def test_a_new_coordinator_takes_back_nothing_that_a_member_has_yet_to_acknowledge(stage):
    """librdkafka drops an assignment that is replaced before it acts on it, and then has nothing to acknowledge."""

    async def share_of(member_id, epoch, **heartbeat):
        reply = await ask(stage, owner(stage), epoch, member={"member_id": member_id}, consumer_heartbeat=heartbeat)
        assert not reply.error_code
        return GroupReply.FromString(reply.body).assigned.share

    async with group_of(stage, ClassicMember, None):
        pass
    await asyncio.sleep(10)
    joining = {"topics": {"names": ["orders"]}, "rebalance_timeout_ms": 300_000, "owned": {}}
    everything = await share_of("first", 0, **joining)
    await stage.kill(owner(stage).id)
    await asyncio.sleep(1)
    await share_of("second", 0, **joining)

    assert await share_of("first", 2) == everything
    assert len((await share_of("first", 2, owned=everything)).topics[0].partitions) == 2


@both_protocols
@pytest.mark.parametrize("victim", ["coordinator", "leader of its partition"])
@scripted(coordinators=2)
async def test_a_crash_starts_no_rebalance_and_commits_go_on(stage, kind, victim):
    async with group_of(stage, kind, None, None) as group:
        before, timeline = layout(group), await history(stage)

        await stage.kill(
            owner(stage).id if victim == "coordinator" else stage.cluster.image.partition(*shard(stage)).leader
        )
        committed = sum(group.acknowledged.values())
        await asyncio.sleep(1)
        assert sum(group.acknowledged.values()) > committed
        await stage.cluster.heal()
        await asyncio.sleep(10)

        assert (layout(group), await history(stage)) == (before, timeline)


@scripted(coordinators=2)
async def test_a_deposed_owner_that_does_not_know_it_answers_no_fetch(stage):
    async with group_of(stage, ClassicMember, None):
        deposed = owner(stage)
        stage.hold(TailResponse, targets=[deposed.id])
        await stage.pause(deposed.id)
        await asyncio.sleep(2)
        stage.cluster[deposed.id].resume()

        assert (await ask(stage, deposed, fetch_offsets=FetchOffsets())).error_code in (15, 16)


@scripted(coordinators=2)
async def test_state_survives_compaction_and_a_restart_of_everything(stage):
    async with group_of(stage, ConsumerMember, None, None) as group:
        await asyncio.sleep(5)
    await asyncio.sleep(6)
    timeline = await history(stage)
    await stage.cluster.configure({"max.compaction.lag.ms": "1"}, GROUPS.topic_name)
    await stage.until(lambda: stage.cluster[1].replica(shard(stage)).log.clean_offset > 0)

    for machine in stage.cluster.machines.values():
        machine.kill()
    await stage.cluster.heal()
    await asyncio.sleep(1)

    fetched = GroupReply.FromString((await ask(stage, owner(stage), fetch_offsets=FetchOffsets())).body)
    assert all(each.offset >= group.acknowledged[each.partition] for each in fetched.offsets)
    assert (len(fetched.offsets), await history(stage)) == (4, timeline)


@both_protocols
@scripted(coordinators=1, settings={"group.history.max.rebalances": 2})
async def test_the_timeline_says_who_caused_a_rebalance_and_what_moved(stage, kind):
    async with group_of(stage, kind, "a") as group:
        second = kind(group, "second", "b").start()
        await stage.until(lambda: group.is_settled and second.held)
        taken = sorted(second.held)
        second.crash()
        await stage.until(lambda: group.is_settled)
        await asyncio.sleep(1)

        joined, expired = await history(stage)

    assert (joined.number, joined.trigger, joined.member, joined.member_count) == (
        2,
        Trigger.TRIGGER_MEMBER_JOINED,
        "b",
        2,
    )
    assert (expired.trigger, expired.member, expired.move_count) == (Trigger.TRIGGER_SESSION_EXPIRED, "b", 2)
    assert [(each.partition, each.from_member, each.to_member) for each in expired.moves] == [
        (n, "b", "a") for n in taken
    ]
    assert 0 < expired.duration_ms < 1000


@scripted(coordinators=1, settings={"group.initial.rebalance.delay.ms": 3000})
async def test_members_that_come_within_the_initial_delay_share_one_rebalance(stage):
    await stage.cluster.create("orders", [(1, 2, 3)] * 4)
    group = Group(stage.cluster, "readers", "orders")
    for number in range(3):
        ClassicMember(group, f"member-{number}").start()
        await asyncio.sleep(2)

    await stage.until(lambda: group.is_settled)

    assert {each.generation for each in group.members} == {1}
    while group.members:
        group.members[0].crash()


@both_protocols
@scripted(coordinators=1, settings={"group.max.size": 2, "group.consumer.max.size": 2})
async def test_a_full_group_takes_nobody_else(stage, kind):
    async with group_of(stage, kind, None, None) as group:
        before, third = layout(group), kind(group, "third").start()
        await asyncio.sleep(5)

        assert layout(group) == before | {"third": (third.generation, [])}
        assert not third.is_current


@scripted(coordinators=1)
async def test_a_member_that_beats_but_does_not_rejoin_is_removed_at_the_rebalance_timeout(stage):
    async with group_of(stage, ClassicMember, None) as group:
        (stuck,) = group.members
        stuck.crash()
        newcomer, began_at = ClassicMember(group, "newcomer").start(), asyncio.get_running_loop().time()

        error = "NONE"
        while error != "UNKNOWN_MEMBER_ID":
            error, _ = await stuck.call("heartbeat", member_id=stuck.member_id, generation_id=1)
            await asyncio.sleep(0.2)

        assert asyncio.get_running_loop().time() - began_at == pytest.approx(8.4, abs=0.5)
        await stage.until(lambda: len(newcomer.held) == 4)


@both_protocols
@scripted(coordinators=1, settings={"offsets.retention.minutes": 1, "offsets.retention.check.interval.ms": 1000})
async def test_offsets_expire_a_retention_after_the_last_member_has_gone(stage, kind):
    async with group_of(stage, kind, None) as group:
        (member,) = group.members

    async def offsets():
        _, fetched = await member.call("offset_fetch", groups=[{"group_id": "readers", "topics": None}])
        assert error_of(fetched.groups[0]) == "NONE"
        return len(fetched.groups[0].topics)

    await asyncio.sleep(62)
    assert await offsets() == 1
    await asyncio.sleep(4)
    assert (await offsets(), (await ask(stage, owner(stage), describe=Plain())).error_code) == (0, 69)


@scripted(coordinators=1)
async def test_a_refused_offset_fetch_is_one_that_librdkafka_repeats(stage):
    async with group_of(stage, ConsumerMember, None) as group:
        (member,) = group.members
        wanted = {"group_id": "readers", "topics": [{"name": "orders", "partition_indexes": [2]}]}
        _, stale = await member.call(
            "offset_fetch", groups=[wanted | {"member_id": member.member_id, "member_epoch": 99}]
        )
    await stage.kill(owner(stage).id)

    request = request_of("offset_fetch", groups=[wanted])
    (away,) = await member.exchange(stage.cluster.any_gateway(), "offset_fetch", [request], timeout_s=10)

    assert (error_of(stale.groups[0]), len(stale.groups[0].topics[0].partitions)) == ("STALE_MEMBER_EPOCH", 1)
    assert error_of(away.groups[0]) == "COORDINATOR_LOAD_IN_PROGRESS"
