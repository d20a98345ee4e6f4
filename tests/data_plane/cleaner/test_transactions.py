from random import Random

import pytest

from data_plane.cleaner.offset_map import SLOT_BYTES
from tests.data_plane.cleaner.workbench import open_workbench
from tests.data_plane.log.fixtures import simulated, surviving_records
from tests.data_plane.log.test_crashes import before_each_change
from tests.data_plane.transactional import MARKER_KEY, Ledger, read_committed

TOPIC = {"delete_retention_ms": 0, "file_delete_delay_ms": 0, "segment_bytes": 700}


async def clean(workbench, table):
    table.replica.commit(table.log.end_offset)
    if table.log.state.segments[-1].size:
        table.log.roll()
    await table.log.checkpoint()
    await workbench.clean(rounds=4)


def last_values(records):
    return {key: value for key, value in {key: value for _, key, value in records}.items() if value is not None}


async def assert_holds_the_committed_table(table, ledger):
    found, visible = await read_committed(table.replica), ledger.visible(table.log)
    assert table.replica.stable_offset == ledger.stable_offset(table.log)
    assert set(found) <= set(visible)
    assert last_values(found) == last_values(visible)


@pytest.mark.parametrize("seed", range(6))
@simulated
async def test_every_crash_leaves_each_keys_last_committed_value_and_nothing_aborted(disk, seed):
    random, ledger = Random(seed), Ledger()
    map_bytes = random.choice([3 * SLOT_BYTES, 1 << 20])
    for _ in range(4):
        workbench = await open_workbench(disk, log_cleaner_dedupe_buffer_size=map_bytes)
        table, crashes = workbench.table(**TOPIC), []
        for _ in range(12):
            ledger.act(table.log, random)
        await table.log.sync()

        with before_each_change(lambda disk=disk, crashes=crashes: crashes.append(disk.after_power_cut(random))):
            await clean(workbench, table)

        await assert_holds_the_committed_table(table, ledger)
        for crashed in crashes:
            if random.random() < 0.2:  # Then all has to follow from the segments.
                crashed.remove(table.log.state.directory / "checkpoint")
            await assert_holds_the_committed_table((await open_workbench(crashed)).table(**TOPIC), ledger)
        disk = random.choice([disk, *crashes[-10:]]).after_kill()


async def table_with_history(disk):
    """Offset 0 is displaced, 2 aborted and 4 current. Each has its marker after it."""
    workbench, ledger = await open_workbench(disk), Ledger()
    table = workbench.table(**TOPIC)
    for commits in (True, False, True):
        ledger.write(table.log, 7, MARKER_KEY)
        ledger.end(table.log, 7, commits)
    return workbench, table, ledger


async def offsets_after_passes(workbench, table, ledger, passes):
    for _ in range(passes):
        ledger.write(table.log, -1, b"other")
        await clean(workbench, table)
    return [each.offset for each in await surviving_records(table.log) if each.key != b"other"]


@simulated
async def test_a_marker_goes_only_after_the_records_that_it_governs(disk):
    workbench, table, ledger = await table_with_history(disk)

    assert await offsets_after_passes(workbench, table, ledger, 1) == [1, 3, 4, 5]
    assert not table.log.state.transactions.aborted.entries
    assert await offsets_after_passes(workbench, table, ledger, 1) == [4, 5]


@simulated
async def test_a_spent_marker_stays_until_every_replica_has_cleaned_past_it(disk):
    workbench, table, ledger = await table_with_history(disk)
    table.replica.settled_offset = 2

    assert await offsets_after_passes(workbench, table, ledger, 3) == [3, 4, 5]


@simulated
async def test_a_record_of_an_open_transaction_displaces_nothing(disk):
    workbench, table, ledger = await table_with_history(disk)
    table.log.roll()
    ledger.write(table.log, 8, MARKER_KEY)

    assert {4, 6} <= set(await offsets_after_passes(workbench, table, ledger, 2))
    assert table.log.clean_offset == 6
