"""A sequencer's work on the store, one errand at a time: it deletes garbage, merges, and sweeps for orphans.

An errand starts only once all that led to it is committed. So whatever it deletes is dead for every later owner too.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial

from data_plane.sequencer.catalog import Catalog
from data_plane.sequencer.extents import Extent, StoredObject
from data_plane.sequencer.merges import Merge, choose_sources
from headrace_core.configs import Configs
from headrace_core.coordinator.machine import Effects
from headrace_core.diskless import objects
from headrace_core.diskless.store import ObjectStore, StoreFailed
from headrace_core.tasks import for_each
from headrace_core.timing import in_thread

_DOWNLOADS_AT_ONCE = 4
_ROUNDS_OF_REST = 10

_Errand = Callable[[], Awaitable[None]]

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, catalog: Catalog, effects: Effects, store: ObjectStore, configs: Configs) -> None:
        self._catalog = catalog
        self._effects = effects
        self._store = store
        self._configs = configs
        self._settings = configs.own
        self._round: Iterator[_Errand] | None = None
        self._has_failed = False

    def start_round(self) -> None:
        if self._round is None:
            self._round, self._has_failed = self._errands(), False
            self._go_on()

    def _go_on(self) -> None:
        errand = None if self._round is None else next(self._round, None)
        if errand is None:
            self._round = None
        else:
            self._effects.send_errand(partial(self._attempt, errand), self._go_on)

    async def _attempt(self, errand: _Errand) -> None:
        try:
            await errand()
        except StoreFailed as failure:
            log.warning("The object store has failed the sequencer's upkeep: %s.", failure)
            self._has_failed = True

    def _errands(self) -> Iterator[_Errand]:
        """Each has ended when this resumes. What a merge frees waits a round, since a read may be after it."""
        catalog, settings, now_ms = self._catalog, self._settings, self._effects.now_ms()
        garbage, catalog.objects.garbage = catalog.objects.garbage, []
        if garbage:
            yield partial(self._store.delete, list(map(self._path_of, garbage)))
        if self._has_failed:
            catalog.objects.garbage += garbage
            return
        if now_ms - catalog.horizon_ms >= 2 * settings.diskless_orphan_age_ms:
            catalog.raise_horizon(now_ms - settings.diskless_orphan_age_ms)
            yield partial(self._sweep, catalog.horizon_ms, set(map(self._path_of, catalog.objects.live.values())))
        until_ms = now_ms - settings.diskless_merge_interval_ms
        while not self._has_failed and (
            sources := choose_sources(catalog.objects.live.values(), settings.diskless_flush_bytes, until_ms, now_ms)
        ):
            merge = Merge(catalog, sources, self._segment_ms_of)
            object_id = objects.new_id(max(now_ms, self._effects.now_ms()), catalog.horizon_ms, self._effects.random)
            merged = catalog.objects.get(object_id, 0)
            yield partial(self._copy, merge, merged)
            if not self._has_failed:
                merge.apply(catalog, merged)

    async def _sweep(self, horizon_ms: int, live: set[str]) -> None:
        """Finds what was uploaded and never committed, and the garbage that an earlier owner left."""
        async for paths in self._store.list(objects.folder_of(self._effects.shard)):
            old = [path for path in paths if (time_ms := objects.time_of(path)) is not None and time_ms <= horizon_ms]
            await self._store.delete([path for path in old if path not in live])

    async def _copy(self, merge: Merge, merged: StoredObject) -> None:
        pieces: dict[Extent, bytes] = {}

        async def cut_up(source: StoredObject) -> None:
            try:
                content = await objects.download(self._store, self._path_of(source))
                if len(content) != source.size:
                    raise StoreFailed(f"{self._path_of(source)} has {len(content)} bytes, not {source.size}")
                own = {each: bytes(content[each.position :][: each.size]) for each in merge.sources[source]}
                if not await in_thread(partial(_are_sound, own.values())):  # A copy could not be restored.
                    raise StoreFailed(f"{self._path_of(source)} is damaged")
            except StoreFailed:
                rest_ms = (_ROUNDS_OF_REST * self._settings.diskless_merge_interval_ms) << source.failed_reads
                source.failed_reads += 1
                source.rests_until_ms = self._effects.now_ms() + rest_ms
                raise
            pieces.update(own)

        await for_each(merge.sources, cut_up, _DOWNLOADS_AT_ONCE)
        content = merge.content(pieces)
        merged.size = len(content)
        await self._store.put(self._path_of(merged), content)

    def _segment_ms_of(self, topic_id: bytes) -> int:
        image = self._effects.image
        return self._configs.of_topic(image, image.topics[topic_id].overrides).segment_ms

    def _path_of(self, stored: StoredObject) -> str:
        return objects.path_of(self._effects.shard, stored.id)


def _are_sound(pieces: Iterable[bytes]) -> bool:
    return all(batch is not None for piece in pieces for batch in objects.sound_batches(piece))
