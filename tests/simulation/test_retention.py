"""Scripted runs about the start of a log, compaction across replicas, and settings that change."""

import asyncio

import pytest

from tests.data_plane.log.fixtures import flip_bit, surviving_records
from tests.simulation.clients import Producer
from tests.simulation.stage import scripted
from tests.simulation.tables import TableReader


def starts(stage):
    return [replica and replica.log.start_offset for replica in map(stage.cluster.replica, stage.partition.replicas)]


async def tombstones(stage, broker):
    return [each.key for each in await surviving_records(stage.cluster.replica(broker).log) if each.value is None]


@scripted()
async def test_a_trim_survives_a_power_cut_of_every_replica(stage):
    table = await stage.begin_table(configs={"flush.messages": "1"})

    await table.trim(1)
    for broker in (1, 2, 3):
        stage.cluster[broker].cut_power()
    await stage.cluster.heal()

    assert starts(stage) == [1, 1, 1]


@pytest.mark.parametrize("absence", ["killed", "slow"])
@scripted()
async def test_a_follower_behind_the_start_catches_up_and_still_knows_the_producer(stage, absence):
    table = await stage.begin_table()
    if absence == "killed":
        await stage.kill(3)
    else:
        stage.hold_batches(3)
    await table.put((b"a", b"1"), (b"b", b"1"))
    await table.put((b"a", b"2"), (b"b", b"2"))
    await table.trim(5)

    await stage.cluster.heal()
    await stage.hand_to(3)
    del table.written[4:]
    await table.put((b"a", b"2"), (b"b", b"2"))  # As a retry.

    assert (starts(stage), stage.cluster.replica(3).log.end_offset) == ([5, 5, 5], 6)


@scripted()
async def test_a_trim_that_only_one_follower_heard_of_spreads(stage):
    table = await stage.begin_table()
    release = stage.hold_batches(2)
    trimming = asyncio.create_task(table.trim(1))
    await stage.until(lambda: stage.cluster.replica(3).log.pruner.saved_start_offset == 1)
    trimming.cancel()

    await stage.kill(1)
    assert stage.partition.leader == 2
    release()

    await stage.until(lambda: stage.cluster.replica(2).log.start_offset == 1)


@scripted()
async def test_retention_empties_an_idle_log_on_every_replica_and_offsets_go_on(stage):
    table = await stage.begin_table(configs={"retention.ms": "5000"})

    await stage.until(lambda: not any(stage.cluster[n].log_bytes(stage.cluster.topic("orders"), 0) for n in (1, 2, 3)))
    for broker in (1, 2, 3):
        await stage.kill(broker)
    await stage.cluster.heal()

    await table.put((b"a", b"1"))
    assert starts(stage) == [2, 2, 2]


@scripted()
async def test_a_follower_whose_disk_is_full_applies_retention_by_itself(stage):
    table = await stage.begin_table(configs={"cleanup.policy": "delete", "retention.ms": "10000"})
    await stage.churn(table, rounds=3)
    stage.cluster[3].disk.full = True
    await stage.churn(table, rounds=1)

    await stage.until(lambda: stage.cluster.replica(3).log.state.first_offset >= 4)


@scripted()
async def test_a_trim_gets_followers_past_a_damaged_batch_on_the_last_replica(stage):
    table = await stage.begin_table([1], {"cleanup.policy": "delete", "segment.ms": "1000000"})
    flip_bit(stage.cluster[1].disk, stage.cluster[1].segments(stage.cluster.topic("orders"), 0)[0], -2)
    await table.put((b"a", b"1"))
    await stage.cluster.reassign([1, 2, 3])
    await asyncio.sleep(5)
    assert stage.partition.isr == (1,)

    await table.trim(2)

    await stage.until(lambda: len(stage.partition.isr) == 3 and stage.partition.leader_epoch > 0)


@pytest.mark.parametrize("deaths", [(1, 2, 3), (2, 3, 1)], ids=["out of sync", "standing for the best log"])
@scripted()
async def test_a_leader_that_has_lost_its_first_segment_makes_nobody_delete_theirs(stage, deaths):
    table = await stage.begin_table(configs={"cleanup.policy": "delete"})
    await stage.churn(table, rounds=3)
    for broker in deaths:
        await stage.kill(broker)
    stage.cluster[1].disk.remove(stage.cluster[1].segments(stage.cluster.topic("orders"), 0)[0])
    await asyncio.sleep(1)

    await stage.cluster.heal()
    await asyncio.sleep(5)

    assert starts(stage) == [0, 0, 0]


@scripted()
async def test_after_an_unclean_election_a_follower_gets_back_what_the_lost_records_displaced(stage):
    stage.cluster.oracle.is_on = False
    table = await stage.begin_table([1, 2], {"min.insync.replicas": "1", "unclean.leader.election.enable": "true"})
    await stage.kill(2)
    await stage.churn(table)
    await stage.kill(1)

    await stage.start(2)
    await stage.until(lambda: stage.partition.leader == 2)

    del table.written[2:]


@scripted()
async def test_a_tombstone_goes_everywhere_once_the_absent_replica_has_cleaned_though_nobody_writes(stage):
    table = await stage.begin_table()
    await stage.kill(3)
    await table.put((b"deleted", None))
    await stage.churn(table)
    assert await tombstones(stage, 1) == [b"deleted"]

    await stage.start(3)
    await asyncio.sleep(5)

    assert [await tombstones(stage, broker) for broker in (1, 2, 3)] == [[], [], []]


@scripted(brokers=4)
async def test_a_new_replica_copies_a_cleaned_log_with_its_epochs_and_producers(stage):
    table = await stage.begin_table()
    for leader in (2, 3):
        await stage.churn(table, rounds=6)
        await stage.hand_to(leader)

    await stage.cluster.reassign([4, 2, 3])
    await stage.until(lambda: not stage.partition.is_moving)
    await stage.hand_to(4)
    await table.put((b"a", b"1"))

    old, new = stage.cluster.replica(2).log, stage.cluster.replica(4).log
    assert list(map(old.epoch_at, range(15))) == list(map(new.epoch_at, range(15)))
    assert len(await TableReader(table).read_all()) < 6


@scripted()
async def test_a_new_minimum_isr_applies_at_once(stage):
    await stage.begin()
    await stage.kill(3)

    await stage.cluster.configure({"min.insync.replicas": "3"})
    await asyncio.sleep(0.1)
    assert await stage.once.send(1) == "NOT_ENOUGH_REPLICAS"

    await stage.cluster.configure({"min.insync.replicas": "2"}, "orders")
    await asyncio.sleep(0.1)
    assert await stage.once.send(1) == "NONE"


@scripted()
async def test_switching_unclean_election_on_gives_a_waiting_partition_a_leader(stage):
    stage.is_judged = stage.cluster.oracle.is_on = False
    await stage.begin([1, 2], {"min.insync.replicas": "1"})
    await stage.kill(2)
    await stage.kill(1)
    await stage.start(2)
    await asyncio.sleep(2)
    assert stage.partition.leader == -1

    await stage.cluster.configure({"unclean.leader.election.enable": "true"}, "orders")

    await stage.until(lambda: stage.partition.leader == 2)


@pytest.mark.parametrize(
    ("side", "listed", "seconds"), [("leader", "0:1", 10), ("follower", "*", 10), ("leader", "0:2", 0)]
)
@scripted()
async def test_a_listed_replica_catches_up_at_the_throttled_rate(stage, side, listed, seconds):
    await stage.begin()
    await stage.kill(3)
    writer = Producer(stage.cluster, "bulk", "orders", 0)
    for _ in range(20):
        await writer.send(50, 50, 50)
    rate = stage.cluster.replica(1).log.size_bytes // 10
    await stage.cluster.configure({f"{side}.replication.throttled.rate": str(rate)})
    await stage.cluster.configure({f"{side}.replication.throttled.replicas": listed}, "orders")

    await stage.start(3)
    started_at = asyncio.get_running_loop().time()
    await stage.until(lambda: 3 in stage.partition.isr)

    assert asyncio.get_running_loop().time() - started_at == pytest.approx(seconds, abs=0.6)
