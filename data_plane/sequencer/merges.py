"""Which objects to copy into one, and where each batch then lies. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from data_plane.sequencer.catalog import Catalog
from data_plane.sequencer.extents import MAX_EXTENT_BYTES, Extent, StoredObject
from data_plane.sequencer.partition import SequencedPartition
from headrace_core.diskless.objects import HEAD

# So that the outcome is one write, and holds up the loop only briefly.
_MAX_OBJECTS = 256
_MAX_EXTENTS = 2000
_MAX_SOURCE_EXTENTS = 20_000  # Two sources are taken even if they exceed the limit above.
_MAX_RUN_MARKERS = 10_000


def choose_sources(objects: Iterable[StoredObject], full_bytes: int, until_ms: int, now_ms: int) -> list[StoredObject]:
    """The oldest that are less than half full. One alone is worth copying only if most of it has expired."""
    chosen: list[StoredObject] = []
    live_bytes = extent_count = 0
    small = (each for each in objects if 2 * each.live_bytes < full_bytes and len(each.extents) <= _MAX_SOURCE_EXTENTS)
    for stored in sorted((each for each in small if each.rests_until_ms <= now_ms), key=lambda each: each.key):
        live_bytes, extent_count = live_bytes + stored.live_bytes, extent_count + len(stored.extents)
        is_full = live_bytes > full_bytes or extent_count > _MAX_EXTENTS or len(chosen) == _MAX_OBJECTS
        if stored.key[0] > until_ms or (is_full and len(chosen) > 1):
            break
        chosen.append(stored)
    is_pointless = len(chosen) == 1 and 2 * (len(HEAD) + chosen[0].live_bytes) > chosen[0].size
    return [] if is_pointless else chosen


class Merge:
    """Extents that follow each other become one, which keeps the sequencer's state small."""

    def __init__(self, catalog: Catalog, sources: list[StoredObject], segment_ms_of: Callable[[bytes], int]) -> None:
        self.sources = {stored: list(stored.extents) for stored in sources}
        self._markers_left = _MAX_RUN_MARKERS
        by_partition = defaultdict(list)
        for extent in (each for extents in self.sources.values() for each in extents):
            by_partition[extent.partition].append(extent)
        self._runs = [
            run
            for key, extents in sorted(by_partition.items())
            for run in _runs_of(self._with_markers(catalog.partitions[key], extents), segment_ms_of(key[0]))
        ]

    def content(self, pieces: Mapping[Extent, bytes]) -> bytes:
        """`pieces` has the bytes of every extent of the sources."""
        return b"".join([HEAD, *(each.marker or pieces[each] for run in self._runs for each in run)])

    def apply(self, catalog: Catalog, merged: StoredObject) -> None:
        position = len(HEAD)
        for first, *others in self._runs:
            extent = replace(first, stored=merged, position=position, marker=b"")
            for each in others:
                extent = extent.extended_by(each)
            position += extent.size
            if (partition := catalog.partitions.get(extent.partition)) is not None:
                partition.relocate(extent)
        catalog.objects.discard_if_unused(merged)

    def _with_markers(self, partition: SequencedPartition, extents: list[Extent]) -> Iterator[Extent]:
        """Each in the order of the offsets, and after it the markers that follow it."""
        for extent in sorted(extents, key=lambda each: each.base_offset):
            yield extent
            for index in range(partition.index_of(extent.end_offset), len(partition.extents)):
                if not partition.extents[index].marker or self._markers_left == 0:
                    break
                self._markers_left -= 1
                yield partition.extents[index]


def _runs_of(extents: Iterable[Extent], segment_ms: int) -> list[list[Extent]]:
    """An extent expires as a whole, so like a segment it spans at most `segment.ms`."""
    runs: list[list[Extent]] = []
    size = 0
    for extent in extents:
        size += extent.size
        follows = bool(runs) and runs[-1][-1].end_offset == extent.base_offset and size <= MAX_EXTENT_BYTES
        if follows and runs[-1][0].committed_ms // segment_ms == extent.committed_ms // segment_ms:
            runs[-1].append(extent)
        else:
            runs.append([extent])
            size = extent.size
    return runs
