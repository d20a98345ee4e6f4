"""For each rule of replication: a script that leans on it, and a patch that takes it away."""

import asyncio
from dataclasses import replace

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import AlterIsrRequest, TailResponse
from headrace_core.generated.data_plane_pb2 import EpochEnd
from headrace_core.metadata.image import NO_LEADER
from tests.simulation.registry import Registry
from tests.simulation.stage import PATIENT, perform
from tests.simulation.tables import TableReader

INVARIANTS = Registry(perform)
without = INVARIANTS.without


def _compare_only_ends(log, last_epoch, end_offset):
    return EpochEnd(epoch=last_epoch, end_offset=log.end_offset) if end_offset > log.end_offset else None


@without(
    "data_plane.leader.feed.find_divergence",
    _compare_only_ends,
    "replicas differ",
    PATIENT,
    backup={"tests.simulation.oracle.Oracle.check": lambda self: None},  # By chance, it may look before the judge does.
)
async def a_follower_truncates_to_where_the_epochs_part(stage):
    await stage.begin([1, 2])
    stage.hold_progress(1, 2)
    for leader, count in [(2, 2), (1, 4), (2, 1), (1, 1)]:  # Neither knows the other's last two epochs.
        await stage.hand_to(leader)
        await stage.write_uncommitted(count)


@without("data_plane.replicas.Replicas.leading", lambda self, *named: self.led.get(named[:2]), "phantom")
async def a_request_that_names_another_epoch_is_refused(stage):
    await stage.begin()
    await stage.hand_to(2)
    await stage.cluster.append_at_old_epoch()
    await asyncio.sleep(0.1)


@without("metadata_quorum.rules.isr.is_current", lambda change, partition: True, "unsafe replica")
async def an_isr_changes_only_against_the_current_partition_epoch(stage):
    await stage.begin()
    release_batches = await stage.leave_behind(3)
    calls = []
    release_first_call = stage.hold(AlterIsrRequest, only=lambda call: calls.append(call) or call is calls[0])
    release_batches()
    await stage.until(lambda: 3 in stage.partition.isr)
    await stage.leave_behind(3)
    release_first_call()
    await asyncio.sleep(0.1)


def _wait_only_for_members(self):
    for follower in self.followers:
        follower.holds_back = follower.is_in_sync = follower.broker_id in self.partition.isr


@without("data_plane.leader.isr.InSyncReplicas._recount", _wait_only_for_members, "unsafe replica")
async def the_high_watermark_waits_for_a_replica_that_may_have_joined(stage):
    await stage.begin()
    release_call = await stage.delay_rejoining(3)
    stage.hold_batches(3)
    asyncio.get_running_loop().call_later(0.5, release_call)
    await asyncio.gather(stage.write(), asyncio.sleep(1))


@without("headrace_core.metadata.image.Node.is_active", property(lambda node: node.is_broker), "unfit member")
async def a_fenced_broker_does_not_join(stage):
    await stage.begin()
    release_call = await stage.delay_rejoining(3)
    await stage.pause(3)
    release_call()
    await asyncio.sleep(0.1)


@without(
    "headrace_core.metadata.image.Node.is_active",
    property(lambda node: node.is_broker and not node.fenced),
    "unfit member",
)
async def a_stopping_broker_is_not_elected(stage):
    await stage.begin()
    stage.hold(TailResponse, targets=[2])  # It lingers, not knowing that it has been relieved.
    stage.cluster[2].process.stop_requested.set()
    await stage.until(lambda: stage.cluster.image.nodes[2].stopping)
    await stage.kill(1)
    assert stage.partition.leader == 3


@without(
    "metadata_quorum.rules.isr.may_join",
    lambda image, change: image.active_brokers().issuperset(change.joining),
    "unsafe replica",
)
async def a_replica_joins_only_under_the_broker_epoch_at_which_it_caught_up(stage):
    await stage.begin()
    release_call = await stage.delay_rejoining(3)
    stage.hold_batches(3)
    stage.cluster[3].wipe_logs()
    await stage.start(3)
    release_call()
    await asyncio.sleep(0.1)


def _commit_with_any_isr(self, stored_offset):
    return min([stored_offset, *(follower.stored_offset for follower in self.followers if follower.holds_back)])


@without("data_plane.leader.isr.InSyncReplicas.committable", _commit_with_any_isr, "unsafe replica")
async def nothing_is_committed_below_the_minimum_isr(stage):
    await stage.begin()
    await stage.pause(2)
    await stage.pause(3)
    await stage.write_uncommitted()
    await asyncio.sleep(1)
    assert await stage.once.send(1) == "NOT_ENOUGH_REPLICAS"
    assert (await stage.consumer.poll(), len(stage.consumer.records)) == (1, 1)


@without("metadata_quorum.rules.nodes.stopped_cleanly", lambda known, registration: True, "unsafe replica")
async def an_unclean_restart_ends_eligibility(stage):
    await stage.begin()
    await stage.kill(2)
    await stage.kill(3)
    assert stage.partition.eligible == (3,)
    stage.hold_batches(3)
    stage.cluster[3].wipe_logs()
    await stage.start(3)
    await asyncio.sleep(0.1)


@without("metadata_quorum.rules.partitions.effective_min_isr", lambda setting, partition: setting, "stuck")
async def the_minimum_isr_is_at_most_the_replication_factor(stage):
    await stage.begin([1], {"min.insync.replicas": "2"})
    await stage.kill(1)
    await stage.start(1)
    await stage.write()


@without(
    "metadata_quorum.rules.partitions.with_min_isr",
    lambda partition, min_isr: replace(partition, min_isr=min_isr),
    "unsafe replica",
)
async def a_new_minimum_isr_ends_eligibility(stage):
    await stage.begin()
    await stage.pause(2)
    await stage.pause(3)
    controller = stage.cluster[101]
    controller.kill()
    controller.settings["min.insync.replicas"] = 1
    controller.start()
    await stage.write()
    await asyncio.sleep(0.1)


@without("metadata_quorum.rules.elections.best_log", max, "unsafe replica")
async def after_a_crash_of_all_the_best_log_is_elected_not_the_last_leader(stage):
    await stage.begin()
    for broker in (1, 2, 3):
        await stage.kill(broker)
    stage.cluster[3].wipe_logs()
    await stage.start(1)
    await stage.start(3)
    await asyncio.sleep(5)
    assert stage.partition.leader == NO_LEADER
    await stage.start(2)
    await stage.until(lambda: stage.partition.leader == 2)


@without("data_plane.leader.isr.InSyncReplicas.committable", lambda self, stored: stored, "unsafe replica")
async def a_committed_record_outlives_the_disk_of_its_leader(stage):
    await stage.begin()
    asyncio.get_running_loop().call_later(0.5, stage.hold_batches(2, 3))
    await stage.write()
    stage.cluster[1].wipe_logs()
    await stage.kill(1)


@without("data_plane.leader.leadership.Leadership.knows_high_watermark", True, "reversal", PATIENT)
async def a_new_leader_reports_no_latest_offset_until_it_knows_the_high_watermark(stage):
    await stage.begin()
    stage.hold_watermarks()
    await stage.write()
    assert await stage.watcher.ask() == 2
    stage.hold_progress(3)
    await stage.kill(1)
    for _ in range(3):
        await stage.watcher.ask()


@without(
    "data_plane.leader.isr.InSyncReplicas._has_caught_up",
    lambda self, follower, high_watermark: follower.stored_offset >= high_watermark,
    "unsafe replica",
)
async def a_new_leader_takes_in_no_replica_that_is_short_of_its_epoch(stage):
    await stage.begin()
    stage.hold_watermarks()
    await stage.leave_behind(3)
    await stage.kill(1)
    await asyncio.sleep(1)


@without(
    "data_plane.leader.unanswered.unknown_outcome",
    lambda event: Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER),
    "refused write",
    PATIENT,
)
async def a_write_that_timed_out_is_not_reported_as_refused(stage):
    await stage.begin()
    stage.hold_progress(2, 3)
    await stage.once.send(1)


async def _read_through(stage, table, leader):
    await stage.until(lambda: leader in stage.partition.isr and not stage.partition.is_moving)
    await stage.hand_to(leader)
    records = await stage.cluster.expect(TableReader(table).read_all(), "a consumer to reach the end")
    table.check_outcome("a consumer", 0, records)


@without("data_plane.leader.isr.InSyncReplicas.settled", lambda self, clean_offset: clean_offset, "resurrected key")
async def a_replica_that_was_away_during_cleaning_brings_no_deleted_key_back(stage):
    table = await stage.begin_table()
    await stage.kill(3)
    await table.put((b"deleted", None))
    await stage.churn(table)
    assert stage.cluster.replica(1).log.clean_offset > 3
    await stage.start(3)
    await _read_through(stage, table, 3)


@without("data_plane.assignments.may_have_missed_tombstones", lambda log: False, "resurrected key")
async def nor_does_one_that_was_removed_and_added_again_while_it_was_away(stage):
    table = await stage.begin_table()
    await stage.kill(3)
    await stage.cluster.reassign([1, 2])
    await table.put((b"deleted", None))
    await stage.churn(table)
    await stage.cluster.reassign([1, 2, 3])
    await stage.start(3)
    await _read_through(stage, table, 3)


@without("data_plane.leader.isr.InSyncReplicas.lasting_start", lambda self, saved: saved, "undeleted")
async def a_trim_is_answered_only_once_every_replica_that_may_lead_has_saved_it(stage):
    table = await stage.begin_table()
    asyncio.get_running_loop().call_later(0.5, stage.hold_batches(2))
    await table.trim(1)
    stage.cluster.oracle.check()
