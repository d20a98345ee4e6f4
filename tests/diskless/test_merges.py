"""Which objects are left out of a merge."""

import asyncio

from data_plane.sequencer.extents import StoredObject
from data_plane.sequencer.merges import choose_sources
from tests.simulation.diskless import sequencer
from tests.simulation.diskless_invariants import perform_diskless


async def write_an_object(stage):
    earlier = set(stage.cluster.store.objects)
    await stage.write()
    (path,) = set(stage.cluster.store.objects) - earlier
    return path


async def until_merged(stage, *paths):
    async with asyncio.timeout(600):
        while any(each in stage.cluster.store.objects for each in paths):  # noqa: ASYNC110 - time is virtual.
            await asyncio.sleep(1)


def test_a_damaged_object_is_not_merged_and_so_can_be_restored():
    async def script(stage):
        objects = stage.cluster.store.objects
        path = await write_an_object(stage)
        whole, objects[path] = objects[path], objects[path][:-1] + b"\1"

        await until_merged(stage, await write_an_object(stage), await write_an_object(stage))

        assert path in objects
        objects[path] = whole

    perform_diskless(script, {"diskless.merge.interval.ms": 5000})


def test_many_missing_objects_do_not_keep_others_from_being_merged():
    async def script(stage):
        objects = stage.cluster.store.objects
        missing = {path: objects.pop(path) for path in [await write_an_object(stage) for _ in range(50)]}

        await until_merged(stage, await write_an_object(stage), await write_an_object(stage))

        assert len(sequencer(stage.cluster).catalog.objects.live) == len(missing) + 1
        objects.update(missing)

    perform_diskless(script, {"diskless.merge.interval.ms": 5000, "diskless.flush.interval.ms": 1})


def test_an_object_with_too_many_extents_for_one_write_is_passed_over():
    crowded, *others = [
        StoredObject((time_ms, 0), 70 * count, 70 * count, dict.fromkeys(range(count)))
        for time_ms, count in enumerate([50_000, 10, 10])
    ]

    assert choose_sources([crowded, *others], 8 << 20, until_ms=10, now_ms=10) == others
