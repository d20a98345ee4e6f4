"""Restores from stale backups. The judgement at the end of each run finds what is lost, repeated or stuck."""

import asyncio
import os
from functools import partial
from random import Random

import pytest

from headrace_core.coordinator.kinds import GROUPS, TRANSACTIONS
from headrace_core.generated.controller_pb2 import AddPartitionsRequest, AlterAccessRequest, SessionRequest, TopicGrowth
from headrace_core.metadata.image import NO_LEADER
from headrace_core.metadata.tenants import tenant_created
from headrace_core.roles import Role
from headrace_core.rpc.methods import ADD_PARTITIONS, ALTER_ACCESS
from tests.conftest import DISKLESS
from tests.history import Anomaly
from tests.simulation.applications import Applications
from tests.simulation.clients import Producer
from tests.simulation.cluster import combined, separate, simulate
from tests.simulation.disasters import finding, kill_all, lose_copies, lose_quorum, restore, strays_of, take_backup
from tests.simulation.groups import ConsumerMember, Group
from tests.simulation.nemesis import Nemesis
from tests.simulation.stage import PATIENT, perform, scripted
from tests.simulation.test_upgrades import finalize, restart
from tests.simulation.transaction_stage import FIRST, SECOND, perform_transactional
from tests.transactions import COMMIT, VERSION_2

SEEDS = int(os.environ.get("RESTORE_SEEDS", "2"))
with_and_without_copies = pytest.mark.parametrize("prepare", [lambda _: None, lose_copies], ids=["copies", "logs"])


async def write(cluster, topic, index=0):
    producer = Producer(cluster, f"producer-{len(cluster.history.sends)}", topic, index)
    await cluster.expect(producer.send(2), f"a write to {topic}-{index}")


async def grow(cluster, count):
    topic = cluster.topic("orders")
    growth = TopicGrowth(topic_id=topic.id, old_count=len(topic.partitions), new_count=count)
    await cluster.ask_controller(ADD_PARTITIONS, AddPartitionsRequest(topics=[growth]))


async def recover(cluster, backup, prepare=lambda _: None, without=()):
    await asyncio.sleep(1.1)  # The brokers save their copies.
    lose_quorum(cluster)
    prepare(cluster)
    await restore(cluster, backup, without)


def epochs_of(image):
    partitions = {(topic.id, index): each for topic, index, each in image.all_partitions()}
    return (
        {("node", node.id): node.epoch for node in image.nodes.values()}
        | {("leader", key): each.leader_epoch for key, each in partitions.items()}
        | {("partition", key): each.partition_epoch for key, each in partitions.items()}
        | {("shard", key): owner.epoch for key, owner in image.shard_owners.items()}
    )


@with_and_without_copies
@scripted(perform_transactional)
async def test_no_epoch_or_producer_id_is_handed_out_twice_and_open_transactions_go_on(stage, prepare):
    cluster = stage.cluster
    producer = await stage.transactor(VERSION_2)
    backup = take_backup(cluster)
    for node_id in [1, 2, 3, 201, 301, 302, 401, 402]:
        await stage.kill(node_id)
        await cluster.heal()
        await stage.open(producer, FIRST, SECOND, with_offset=True)
        await stage.finish(producer, COMMIT)
    await stage.open(producer, FIRST, SECOND, with_offset=True)
    before = cluster.image

    await recover(cluster, backup, prepare)

    await stage.finish(producer, COMMIT)
    assert await stage.stable_offset_of(producer) == 8
    assert (await stage.transactor(VERSION_2, "newcomer")).id >= before.next_producer_id
    after = epochs_of(cluster.image)
    assert [key for key, epoch in epochs_of(before).items() if after[key] <= epoch] == []


@with_and_without_copies
@scripted(coordinators=1, txn_coordinators=1)
async def test_topics_partitions_and_groups_from_after_the_backup_return(stage, prepare):
    cluster = stage.cluster
    await stage.begin()
    backup = take_backup(cluster)
    await grow(cluster, 3)
    await cluster.create("later", [(3, 1), (2, 3)], {"retention.ms": "86400000"})
    for place in ("orders", 2), ("later", 1):
        await write(cluster, *place)
    group = Group(cluster, "readers", "later")
    ConsumerMember(group, "member").start()  # It checks that no commit is lost.
    await stage.until(lambda: min(group.acknowledged[0], group.acknowledged[1]) > 0)

    await recover(cluster, backup, prepare)

    committed = dict(group.acknowledged)
    await stage.until(lambda: all(group.acknowledged[index] > committed[index] for index in committed))
    group.members[0].crash()
    await stage.write()
    assert [len(cluster.topic(name).partitions) for name in ("orders", "later", GROUPS.topic_name)] == [3, 2, 2]
    retention_ms = dict(cluster.topic("later").overrides)["retention.ms"]
    if prepare is lose_copies:
        assert (retention_ms, finding(cluster, "Topics found only in logs")) == ("-1", [GROUPS.topic_name, "later"])
        assert finding(cluster, "Topics with partitions found only in logs") == ["orders"]
    else:
        assert (retention_ms, finding(cluster, "Topics created")) == ("86400000", [GROUPS.topic_name, "later"])


@with_and_without_copies
@pytest.mark.parametrize("writes_afterwards", [True, False])
@scripted(brokers=6)
async def test_a_partition_is_found_on_the_brokers_that_it_has_moved_to(stage, prepare, writes_afterwards):
    await stage.begin()
    backup = take_backup(stage.cluster)
    await stage.cluster.reassign([4, 5, 6])
    await stage.until(lambda: stage.partition.replicas == (4, 5, 6))
    if writes_afterwards:
        await stage.write()

    await recover(stage.cluster, backup, prepare)

    assert stage.partition.replicas == (4, 5, 6)


@with_and_without_copies
@scripted()
async def test_the_best_log_leads_whoever_led_in_the_backup(stage, prepare):
    await stage.begin()
    backup = take_backup(stage.cluster)
    await stage.kill(1)
    await stage.write()

    await recover(stage.cluster, backup, prepare)

    await stage.until(lambda: stage.partition.leader != NO_LEADER)
    assert stage.partition.leader == 2


async def a_brief_leader_is_left_with_the_latest_epoch(stage):
    """Broker 2 ends in a later epoch than the others, and lacks a record that they have committed since."""
    await stage.begin()
    backup = take_backup(stage.cluster)
    release = stage.hold_batches(2, 3)
    resent = stage.producer.new_batch(1)
    await stage.producer.attempt([resent])
    stage.hold_progress(1, 3)
    await stage.hand_to(2)
    await stage.write_uncommitted()
    await stage.kill(2)
    release()
    stage.cluster.network.heal()
    await stage.producer.back_off()
    assert await stage.producer.attempt([resent]) == ["NONE"]
    assert stage.cluster.replica(1).log.last_epoch == 0
    await recover(stage.cluster, backup)


def test_a_replica_that_was_out_of_sync_does_not_lead_for_its_later_epoch(monkeypatch):
    perform(a_brief_leader_is_left_with_the_latest_epoch, settings=PATIENT)

    monkeypatch.setattr("metadata_quorum.restore.partitions.trusted_holders", lambda known, logs: tuple(logs))
    with pytest.raises(Anomaly, match="unsafe replica"):
        perform(a_brief_leader_is_left_with_the_latest_epoch, settings=PATIENT)


@scripted()
async def test_retention_that_was_raised_since_the_backup_deletes_nothing(stage):
    cluster = stage.cluster
    await cluster.configure({"log.retention.ms": "5000"})
    await stage.begin()
    await cluster.create("own", [(1, 2, 3)], {"retention.ms": "5000"})
    backup = take_backup(cluster)
    await cluster.configure({"log.retention.ms": "-1"})
    await cluster.configure({"retention.ms": "-1"}, "own")
    await write(cluster, "own")

    await recover(cluster, backup)

    await asyncio.sleep(10)
    assert [cluster.replica(1, name).log.start_offset for name in ("orders", "own")] == [0, 0]


@pytest.mark.parametrize(
    ("prepare", "names", "strays"),
    [(kill_all, ["orders"], ["gone-0", "orders-0"]), (lose_copies, ["gone", "orders", "orders.restored"], [])],
    ids=["copies", "logs"],
)
@scripted()
async def test_logs_of_topics_that_were_deleted_or_replaced_since_are_kept(stage, prepare, names, strays):
    cluster, stage.is_judged = stage.cluster, False
    await stage.begin()
    await cluster.create("gone", [(1, 2, 3)])
    await write(cluster, "gone")
    await asyncio.sleep(1.1)
    backup = take_backup(cluster)
    await stage.kill(3)
    await cluster.delete("gone")
    await cluster.delete("orders")
    await cluster.create("orders", [(1, 2)])
    await write(cluster, "orders")
    successor_id = cluster.topic("orders").id

    await recover(cluster, backup, prepare)

    await stage.until(cluster.is_whole)
    assert [topic.name.partition("-")[0] for topic in cluster.image.sorted_topics()] == names
    assert cluster[1].replica((successor_id, 0)).log.end_offset == 2
    assert strays_of(cluster[3]) == strays
    assert sorted(finding(cluster, "Logs that belong to no replica")) == [f"{each} on broker 3" for each in strays]


@scripted()
async def test_logs_are_deleted_again_after_the_first_start_since_a_restore(stage):
    cluster, stage.is_judged = stage.cluster, False
    await stage.begin()
    await recover(cluster, take_backup(cluster))
    topic = cluster.topic("orders")
    await cluster[3].stop()
    await cluster.delete("orders")

    await stage.start(3)

    await stage.until(lambda: not cluster[3].segments(topic, 0))
    assert strays_of(cluster[3]) == []


@scripted()
async def test_a_restore_goes_on_without_a_broker_only_where_that_loses_nothing(stage):
    cluster = stage.cluster
    await stage.begin()
    await cluster.create("risky", [(3, 2)], {"min.insync.replicas": "1"})
    backup = take_backup(cluster)
    await stage.kill(2)
    await write(cluster, "risky")
    await stage.start(2)
    cluster[3].kill()

    await recover(cluster, backup, without=[3])

    await stage.write()
    assert (finding(cluster, "Brokers that did not"), finding(cluster, "Partitions that wait")) == (["3"], ["risky-0"])
    assert cluster.partition("risky").leader == NO_LEADER


@scripted()
async def test_a_late_broker_keeps_the_logs_that_nobody_knew_of(stage):
    cluster, stage.is_judged = stage.cluster, False
    await stage.begin()
    backup = take_backup(cluster)
    await cluster.create("lonely", [(3,)])
    await write(cluster, "lonely")
    await recover(cluster, backup, lose_copies, without=[3])

    await cluster.heal()

    assert strays_of(cluster[3]) == ["lonely-0"]


@scripted()
async def test_a_broker_that_runs_on_behind_a_partition_commits_nothing_and_then_stops(stage):
    cluster = stage.cluster
    await stage.begin()
    await asyncio.sleep(1.1)
    backup, zombie = take_backup(cluster), cluster[1].process
    lose_quorum(cluster)
    lift = cluster.network.block(lambda source, target, _: {source, target} == {1, 101})

    await restore(cluster, backup, without=[1])
    await stage.write()

    assert (zombie.is_alive, cluster.replica(1).high_watermark) == (True, 1)
    lift()
    await stage.until(lambda: not zombie.is_alive)


@pytest.mark.parametrize("is_stale", [True, False])
@scripted()
async def test_the_log_alone_stops_a_broker_that_runs_on(stage, is_stale):
    """Its image is either no part of the restored log, or leads straight into the restore."""
    cluster = stage.cluster
    await stage.begin()
    backup, zombie = take_backup(cluster), cluster[1].process
    if is_stale:
        await cluster.configure({"retention.ms": "-1"}, "orders")
    stage.hold(SessionRequest, sources=[1])

    await recover(cluster, backup, without=[1])

    await stage.until(lambda: not zombie.is_alive)


@scripted()
async def test_the_same_backup_can_be_restored_twice(stage):
    await stage.begin()
    backup = take_backup(stage.cluster)
    await recover(stage.cluster, backup)
    await stage.write()
    before = epochs_of(stage.cluster.image)

    await recover(stage.cluster, backup)

    await stage.write()
    assert all(epoch > before[key] for key, epoch in epochs_of(stage.cluster.image).items())


@with_and_without_copies
def test_one_controller_becomes_three_others_over_brokers_that_the_backup_never_saw(prepare):
    async def story(cluster):
        backup = take_backup(cluster)
        cluster.reshape(separate(3, controllers=1))
        await cluster.heal()
        await cluster.create("orders", [(3, 2, 1)])
        await write(cluster, "orders")
        await asyncio.sleep(1.1)
        lose_quorum(cluster)
        kill_all(cluster)
        prepare(cluster)
        cluster.reshape(separate(3, controllers=0) | {n: [Role.CONTROLLER] for n in (111, 112, 113)})
        await restore(cluster, backup)
        await cluster.heal()
        cluster[111].kill()
        await cluster.create("later", [(1, 2, 3)])
        return await cluster.judge()

    assert len(simulate(story, separate(1, controllers=1))["orders", 0]) == 2


@scripted(settings={"cluster.version.max": 1})
async def test_a_backup_from_before_an_upgrade_is_raised_to_version_2(stage):
    await stage.begin()
    backup = take_backup(stage.cluster)
    for machine in stage.cluster.machines.values():
        machine.settings["cluster.version.max"] = 2

    await recover(stage.cluster, backup, kill_all)

    assert (backup.image.cluster_version, stage.cluster.image.cluster_version) == (1, 2)


@scripted(settings={"cluster.version.max": 2})
async def test_a_version_that_was_finalized_after_the_backup_returns_with_what_it_brought(stage):
    await stage.begin()
    cluster, backup = stage.cluster, take_backup(stage.cluster)
    for node_id in cluster.machines:
        await restart(cluster, node_id, 3)
    assert await finalize(cluster, 3) is None
    await cluster.ask_controller(ALTER_ACCESS, AlterAccessRequest(records=[tenant_created("acme", "id")]))
    await asyncio.sleep(60)

    await recover(cluster, backup, kill_all)

    assert (cluster.image.cluster_version, cluster.image.cluster_id_of("acme")) == (3, "id")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_restore_amid_faults_and_traffic_loses_nothing(seed):
    random = Random(seed)

    async def repeat(step, is_over):
        while not is_over.is_set():
            await step()
            await asyncio.sleep(random.expovariate(2))

    async def crash_one(cluster):
        await asyncio.sleep(random.uniform(0, 1.5))
        random.choice(list(cluster.machines.values())).kill()

    async def story(cluster):
        early_backup, is_over = take_backup(cluster), asyncio.Event()
        await cluster.create("orders", [random.sample([each.id for each in cluster.brokers], 3)])
        applications, producer = Applications(cluster, Random(random.random())), Producer(cluster, "p", "orders", 0)
        steps = [partial(producer.send, 1, 2), *await applications.begin({})]
        clients = asyncio.gather(*(repeat(step, is_over) for step in steps))
        await cluster.until(
            lambda: GROUPS.topic(cluster.image) and TRANSACTIONS.topic(cluster.image), "the state topics"
        )
        backup = random.choice([early_backup, take_backup(cluster)])
        faults = asyncio.create_task(Nemesis(cluster, Random(random.random())).run(5))
        await asyncio.sleep(random.uniform(1, 5))
        faults.cancel()  # Its damage stays.
        await asyncio.wait([faults])
        lose_quorum(cluster)
        random.choice([kill_all, lambda _: None])(cluster)
        cluster.mend()
        await asyncio.gather(restore(cluster, backup), crash_one(cluster))
        await cluster.heal()
        is_over.set()
        await cluster.expect(clients, "the clients to finish")
        await cluster.expect(applications.commit_one_each(), "a commit after the restore")
        await cluster.judge()

    shape = random.choice([combined, partial(separate, coordinators=2, txn_coordinators=2)])(random.choice([3, 4]))
    simulate(story, shape, seed)


@scripted()
async def test_diskless_topics_go_on_whether_or_not_the_backup_has_them(stage):
    cluster = stage.cluster
    await cluster.create("earlier", [()], DISKLESS)
    backup = take_backup(cluster)
    await cluster.create("later", [()], DISKLESS)
    for topic in "earlier", "later":
        await write(cluster, topic)

    await recover(cluster, backup)

    for topic in "earlier", "later":
        await write(cluster, topic)
