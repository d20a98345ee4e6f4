"""Scripted runs. Each ends with the judgement of a random one: nothing lost or repeated, and identical replicas."""

import asyncio
import errno
from unittest.mock import patch

import pytest

from headrace_core.broker.interface import Read
from headrace_core.errors import ErrorCode
from headrace_core.generated.data_plane_pb2 import AppendResponse, OffsetQuery, ReplicateRequest, ReplicateResponse
from headrace_core.metadata.image import NO_LEADER
from tests.data_plane.log.fixtures import flip_bit
from tests.simulation.clients import Consumer
from tests.simulation.stage import scripted


def damage(stage, broker, position=-2):
    flip_bit(stage.cluster[broker].disk, stage.cluster[broker].segments(stage.cluster.topic("orders"), 0)[0], position)


@scripted()
async def test_a_retry_after_failover_is_stored_once(stage):
    await stage.begin()
    stage.hold(AppendResponse, sources=[1])  # The write commits, but its acknowledgement is lost.

    async def crash():
        await stage.until(lambda: stage.cluster.replica(1).high_watermark == 3)
        await stage.kill(1)

    await asyncio.gather(stage.write(1, 1), crash())

    assert stage.cluster.replica(2).log.end_offset == 3


@scripted(settings={"replica.lag.time.max.ms": 30_000})
async def test_a_batch_that_was_truncated_is_not_taken_for_a_duplicate(stage):
    await stage.begin()
    release_batches = stage.hold_batches(2, 3)

    async def truncate_and_lead_again():
        await stage.until(lambda: stage.cluster.replica(1).log.end_offset == 3)
        await stage.hand_to(2)
        await stage.until(lambda: (replica := stage.cluster.replica(1)) and replica.log.end_offset == 1)
        await stage.hand_to(1)
        release_batches()
        release_answers()

    release_answers = stage.hold(AppendResponse)
    await asyncio.gather(stage.write(1, 1), truncate_and_lead_again())

    assert stage.cluster.replica(1).high_watermark == 3


@scripted(settings={"replica.lag.time.max.ms": 30_000})
async def test_a_leader_that_wrote_nothing_takes_more_of_the_epoch_before_and_can_rebuild_others(stage):
    await stage.begin()
    await stage.kill(3)
    release_batches = stage.hold_batches(2)
    await stage.write_uncommitted()
    await stage.pause(1)
    await stage.pause(2)
    release_batches()
    stage.cluster[1].resume()
    await stage.until(lambda: stage.partition.leader == 1)
    stage.cluster[2].resume()
    await stage.until(lambda: 2 in stage.partition.isr)
    await stage.hand_to(2)

    stage.cluster[3].wipe_logs()
    await stage.cluster.heal()

    assert [stage.cluster.replica(2).log.epoch_at(offset) for offset in (0, 1)] == [0, 0]


@pytest.mark.parametrize("question", ["read", "timestamp"])
@scripted()
async def test_a_question_that_outlasts_its_epoch_is_refused(stage, question):
    await stage.begin()
    await stage.cluster[1].stop()  # So that the record is not among the recent ones.
    await stage.cluster.heal()
    await stage.hand_to(1)
    broker = stage.cluster[1].process.node.data_plane.broker
    place = {"topic_id": stage.cluster.topic("orders").id, "partition": 0, "leader_epoch": stage.partition.leader_epoch}
    read = Read(**place, offset=0, max_bytes=1000)
    stage.cluster[1].disk.cached = False
    loop = asyncio.get_running_loop()
    slow_disk = loop.create_future()

    with patch.object(loop, "run_in_executor", lambda _, work, *given: loop.create_task(after(slow_disk, work, given))):
        asking = broker.read([read], 0, 1, 1000) if question == "read" else None
        asking = loop.create_task(asking or broker.list_offsets([OffsetQuery(**place, timestamp_ms=0)]))
        await asyncio.sleep(0)
    await stage.hand_to(2)
    slow_disk.set_result(None)

    (answer,) = await asking or [read]
    assert answer.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER


async def after(event, work, arguments):
    await event
    return work(*arguments)


@scripted()
async def test_batches_on_the_wire_behind_a_refused_one_are_told_to_retry_and_a_lasting_gap_is_reported(stage):
    await stage.begin()
    first, second = stage.producer.new_batch(1), stage.producer.new_batch(1)
    await stage.pause(2)
    await stage.pause(3)
    assert await stage.producer.attempt([first]) == ["NOT_ENOUGH_REPLICAS"]
    await stage.cluster.heal()

    errors = await stage.producer.attempt([second] * 5)

    assert errors == ["NOT_LEADER_OR_FOLLOWER"] * 4 + ["OUT_OF_ORDER_SEQUENCE_NUMBER"]
    assert await stage.producer.attempt([first, second]) == ["NONE", "NONE"]


@scripted()
async def test_an_idle_partition_costs_no_bytes(stage):
    await stage.begin()
    await asyncio.sleep(1)
    seen = []
    stage.hold((ReplicateRequest, ReplicateResponse), only=seen.append)

    await asyncio.sleep(10)

    assert {message.ByteSize() for message in seen} == {0}
    assert stage.partition.isr == (1, 2, 3)


@scripted()
async def test_a_write_takes_one_message_each_way(stage):
    await stage.begin()
    seen = []
    stage.hold(ReplicateResponse, targets=[2], only=lambda message: message.deliveries and seen.append("batch"))
    stage.hold(ReplicateRequest, sources=[2], only=lambda message: seen.append("progress"))

    await stage.write()

    assert seen == ["batch", "progress"]


@scripted()
async def test_with_all_in_sync_and_eligible_replicas_down_the_partition_waits(stage):
    await stage.begin()
    await stage.leave_behind(3)
    await stage.pause(1)
    await stage.pause(2)

    await asyncio.sleep(30)
    assert (stage.partition.leader, set(stage.partition.eligible)) == (NO_LEADER, {1, 2})

    stage.cluster[1].resume()
    await stage.until(lambda: stage.partition.leader == 1)


@pytest.mark.parametrize("by", ["setting", "operator"])
@scripted()
async def test_an_unclean_election_gives_up_records_and_the_others_follow(stage, by):
    await stage.begin(configs={"unclean.leader.election.enable": str(by == "setting")})
    await stage.leave_behind(3)
    stage.cluster.history.sends.popitem()
    stage.cluster.oracle.is_on = False
    await stage.kill(1)
    await stage.kill(2)

    if by == "operator":
        await stage.cluster.elect(unclean=True)

    await stage.until(lambda: stage.partition.leader == 3)
    await stage.write_uncommitted(2)
    await stage.cluster.heal()
    assert [stage.cluster.replica(broker).log.epoch_at(1) for broker in (1, 2, 3)] == [stage.partition.leader_epoch] * 3


@scripted()
async def test_after_a_clean_stop_one_replica_serves_what_was_committed(stage):
    await stage.begin()
    for broker in (1, 2, 3):
        await stage.cluster[broker].stop()

    await stage.start(2)

    assert (await stage.consumer.poll(), len(stage.consumer.records)) == (1, 1)


@scripted()
async def test_a_stopping_leader_hands_over_while_it_still_runs(stage):
    await stage.begin()

    await stage.cluster[1].stop()

    assert (stage.partition.leader, stage.partition.isr, stage.cluster.image.nodes[1].stopping) == (2, (2, 3), True)


@scripted()
async def test_flush_settings_hold_on_every_replica(stage):
    await stage.begin(configs={"flush.messages": "1"})
    await stage.write(3, 3)

    for broker in (1, 2, 3):
        stage.cluster[broker].cut_power()

    for broker in (1, 2, 3):
        await stage.start(broker)
        assert stage.cluster.replica(broker).log.end_offset == 7


@scripted()
async def test_a_follower_whose_disk_is_full_leaves_the_isr_and_returns(stage):
    await stage.begin()
    stage.cluster[3].disk.full = True

    await stage.write()
    assert (stage.partition.isr, stage.cluster.image.nodes[3].disk_failed) == ((1, 2), True)


@scripted()
async def test_a_sole_replica_whose_disk_is_full_is_still_read(stage):
    await stage.begin([1])
    stage.cluster[1].disk.full = True

    assert await stage.once.send(1) == "KAFKA_STORAGE_ERROR"
    await stage.until(lambda: stage.cluster.image.nodes[1].disk_failed)
    assert await stage.consumer.poll() == 1

    stage.cluster[1].disk.full = False
    await stage.write()


@scripted()
async def test_a_replica_whose_sync_failed_is_rebuilt(stage, caplog):
    await stage.begin(configs={"flush.messages": "1"})
    stage.cluster[1].disk.failing_syncs = True

    await stage.write()
    assert stage.partition.leader == 2
    await asyncio.sleep(3)

    stage.cluster[1].disk.failing_syncs = False
    await stage.cluster.heal()
    assert caplog.text.count("Rebuilding orders-0") == 1


@scripted()
async def test_a_sync_that_lost_nothing_is_repeated_though_no_batch_follows(stage):
    await stage.begin([1, 2], {"flush.messages": "1", "segment.ms": "1"})
    await asyncio.sleep(1)

    with patch.object(stage.cluster[2].disk, "sync_directory", side_effect=OSError(errno.EMFILE, "Too many files")):
        await stage.write_uncommitted()
        await stage.until(lambda: stage.partition.isr == (1,))

    await stage.until(lambda: stage.partition.isr == (1, 2))


@pytest.mark.parametrize("broker", [1, 2], ids=["leader", "follower"])
@scripted()
async def test_a_log_whose_files_vanish_is_rebuilt_and_its_broker_goes_on(stage, caplog, broker):
    await stage.begin(configs={"segment.ms": "1"})
    await asyncio.sleep(1)
    stage.cluster[broker].disk.remove(stage.cluster[broker].segments(stage.cluster.topic("orders"), 0)[0].parent)

    await stage.write()
    await stage.cluster.heal()

    assert "Rebuilding orders-0" in caplog.text
    assert "The disk has failed" not in caplog.text


@scripted()
async def test_a_broker_whose_disk_is_gone_still_describes_itself(stage):
    await stage.begin()
    broker = stage.cluster[1].process.node.data_plane.broker

    with patch.object(stage.cluster[1].disk, "space", side_effect=OSError(errno.EIO, "Input/output error")):
        assert (await broker.describe_replicas()).total_bytes == -1

    await stage.until(lambda: stage.partition.leader == 2)


@scripted()
async def test_a_leader_that_finds_damage_in_a_cold_read_hands_over_and_is_rebuilt(stage, caplog):
    await stage.begin(configs={"segment.ms": "1"})
    await stage.cluster[1].stop()
    damage(stage, 1)
    await stage.cluster.heal()
    await stage.hand_to(1)
    stage.cluster[1].disk.cached = False

    await stage.cluster.expect(stage.consumer.read_up_to(1), "a read")

    assert stage.partition.leader == 2
    assert "does not match its CRC" in caplog.text


@pytest.mark.parametrize("position", [-2, 15], ids=["record", "epoch"])
@scripted()
async def test_damage_that_a_follower_meets_is_not_copied(stage, caplog, position):
    await stage.begin()
    await stage.kill(3)
    await stage.write(1)
    first_batch_bytes = len(stage.cluster[3].log_bytes(stage.cluster.topic("orders"), 0))
    await stage.hand_to(2)
    await stage.hand_to(1)
    await stage.write(1)
    damage(stage, 1, position if position < 0 else position + 2 * first_batch_bytes)

    await stage.cluster.heal()

    assert "Refused what broker 1 sent" in caplog.text
    assert "Rebuilding orders-0" in caplog.text


@scripted()
async def test_the_last_good_replica_is_never_discarded(stage):
    await stage.begin([1, 2])
    await stage.kill(2)
    stage.cluster.replica(1).log.note_damage(0)

    await asyncio.sleep(10)

    assert (stage.partition.leader, stage.cluster.replica(1).log.end_offset) == (1, 1)
    stage.is_judged = False


@scripted(brokers=4)
async def test_a_throttled_move_takes_its_time_and_removes_the_old_log(stage):
    await stage.begin()
    for _ in range(20):
        await stage.write(50, 50, 50)
    size, started_at = stage.cluster.replica(1).log.size_bytes, asyncio.get_running_loop().time()

    await stage.cluster.reassign([4, 2, 3], throttle=size // 10)
    await stage.write()
    assert (stage.partition.adding, stage.partition.removing) == ((4,), (1,))
    await stage.until(lambda: stage.partition.replicas == (4, 2, 3))

    assert asyncio.get_running_loop().time() - started_at == pytest.approx(10, abs=0.5)
    await stage.until(lambda: not stage.cluster[1].segments(stage.cluster.topic("orders"), 0))


@scripted()
async def test_a_replica_joins_though_the_leader_commits_alone_and_never_rests(stage):
    await stage.begin([1], {"min.insync.replicas": "1"})
    stage.hold_batches(2)
    await stage.cluster.reassign([1, 2])
    stage.cluster.network.heal()
    slow = stage.cluster.network.delay_s
    stage.cluster.network.delay_s = lambda: slow() + 0.01
    writers = [type(stage.producer)(stage.cluster, f"writer-{number}", "orders", 0) for number in range(8)]

    async def write_until_joined(writer):
        while stage.partition.is_moving:
            await writer.send(1)

    await stage.cluster.expect(asyncio.gather(*map(write_until_joined, writers)), "the replica to join")
    assert stage.partition.isr == (1, 2)


@scripted()
async def test_a_consumer_reads_from_its_own_zone_only_what_is_committed(stage):
    await stage.begin()
    consumer = Consumer(stage.cluster, "near", "orders", 0, rack=stage.cluster[2].settings["broker.rack"])
    await consumer.read_up_to(1)
    stage.hold_progress(3)
    await stage.write_uncommitted()
    stage.cluster.network.cut([1], [201])

    assert (await consumer.poll(), stage.cluster.replica(2).log.end_offset) == (1, 2)

    await stage.cluster.expect(consumer.read_up_to(2), "the follower to learn of the commit")


@scripted(settings={"auto.leader.rebalance.enable": True})
async def test_leadership_returns_to_the_preferred_replica(stage):
    await stage.begin()
    await stage.kill(1)
    assert stage.partition.leader == 2

    await stage.start(1)

    await stage.until(lambda: stage.partition.leader == 1)
