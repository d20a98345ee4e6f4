import copy
from random import Random

import pytest

from data_plane.log.origin import origin_of
from data_plane.replica import Replica
from tests.data_plane.log.fixtures import DIRECTORY, TOPIC_ID, open_log, open_store, orders, simulated
from tests.data_plane.transactional import Ledger, read_committed, replica_of
from tests.simulation.disk import SimulatedDisk

KEY = TOPIC_ID, 0


async def assert_reads_as_written(log, ledger, random):
    replica, offset = replica_of(log), random.randrange(log.start_offset, log.end_offset + 1)
    assert replica.stable_offset == max(ledger.stable_offset(log), log.start_offset)
    assert await read_committed(replica, offset, random.choice([1, 300, 1 << 20])) == ledger.visible(log, offset)


@pytest.mark.parametrize("seed", range(12))
@simulated
async def test_isolated_reads_are_right_through_restarts_truncations_and_trims(disk, seed):
    random, ledger = Random(seed), Ledger()
    store = await open_store(disk)
    for _ in range(8):
        log = orders(store, segment_bytes=1000)
        for _ in range(random.randint(1, 15)):
            ledger.act(log, random)
        if random.random() < 0.5:
            await log.checkpoint()
        if random.random() < 0.5:
            doomed, end_offset = copy.deepcopy(ledger), log.end_offset
            for _ in range(5):
                doomed.act(log, random)
            await store.truncate(KEY, end_offset)
        elif random.random() < 0.5:
            log.pruner.trim(random.randint(0, ledger.stable_offset(log)))
            await log.pruner.save()
        await assert_reads_as_written(orders(store), ledger, random)

        disk = disk.after_kill()
        if random.random() < 0.3:
            disk.remove(DIRECTORY / "checkpoint")
        store, disk.cached = await open_store(disk), random.random() < 0.5
        await assert_reads_as_written(orders(store), ledger, random)


@simulated
async def test_a_transaction_is_stable_only_once_its_marker_is_committed(disk):
    log, ledger = await open_log(disk), Ledger()
    ledger.write(log, -1, b"plain")
    ledger.write(log, 7, b"key")
    ledger.end(log, 7, commits=True)

    for replica in (Replica(KEY, log, 2), Replica(KEY, await open_log(disk.after_kill()), 2)):
        assert replica.stable_offset == 1
        replica.commit(3)
        assert replica.stable_offset == 3


@simulated
async def test_a_producers_last_marker_outlives_its_batch(disk):
    leader, ledger = await open_log(SimulatedDisk()), Ledger()
    ledger.end(leader, 7, commits=False)
    store = await open_store(disk)
    orders(store)

    await store.begin_anew(KEY, origin_of(leader.state, 1, 0))

    assert (await open_log(disk)).state.producers.by_id[7].coordinator_epoch == 3
