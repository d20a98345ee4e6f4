"""The file in which a broker saves its high watermarks, and says whether it stopped cleanly."""

import asyncio
import logging
from functools import partial
from pathlib import Path

from data_plane.log import LogStore, PartitionLog
from data_plane.replicas import Replicas
from headrace_core.checked_file import load_checked, save_checked
from headrace_core.disk import Disk
from headrace_core.generated.data_plane_pb2 import SavedWatermark, SavedWatermarks
from headrace_core.metadata.image import PartitionKey
from headrace_core.tasks import finish_in_thread

FORMAT_VERSION = 1
_SAVE_INTERVAL_S = 5

_logger = logging.getLogger(__name__)


class Watermarks:
    """A saved watermark may be behind. Without the file they all start at 0, and the last stop counts as unclean."""

    def __init__(self, disk: Disk, path: Path) -> None:
        self._disk = disk
        self._path = path
        self._saved = SavedWatermarks.FromString(load_checked(disk, path, FORMAT_VERSION) or b"")
        self._unclaimed = {(each.topic_id, each.partition): each for each in self._saved.replicas}

    def clean_stop_epoch(self, store: LogStore) -> int | None:
        """None unless the last stop was clean and every log is as it was left."""
        if not self._saved.HasField("clean_stop_epoch"):
            return None
        for key, saved in self._unclaimed.items():
            log = store.find(key)
            if log is None or (log.start_offset, log.end_offset) != (saved.start_offset, saved.end_offset):
                _logger.error("Partition %s-%d has changed since this broker stopped.", key[0].hex(), key[1])
                return None
        return self._saved.clean_stop_epoch

    def take(self, key: PartitionKey, log: PartitionLog) -> int:
        """The high watermark that a recovered log starts with."""
        saved = self._unclaimed.pop(key, None)
        if saved is None:
            return 0
        _, vouched_offset = log.end_of_epoch(saved.committed_epoch)
        return min(saved.high_watermark, log.end_offset if vouched_offset < 0 else vouched_offset)

    async def keep_saved(self, replicas: Replicas) -> None:
        """Runs until it is cancelled."""
        saved_sum = 0
        while True:
            await asyncio.sleep(_SAVE_INTERVAL_S)
            present_sum = sum(replica.high_watermark for replica in replicas.by_key.values())
            if present_sum != saved_sum:
                saved_sum = present_sum
                await self.save(replicas, None)

    async def save(self, replicas: Replicas, clean_stop_epoch: int | None) -> None:
        saved = [
            SavedWatermark(
                topic_id=topic_id,
                partition=index,
                high_watermark=replica.high_watermark,
                committed_epoch=replica.log.epoch_at(replica.high_watermark - 1),
                start_offset=replica.log.start_offset,
                end_offset=replica.log.end_offset,
            )
            for (topic_id, index), replica in replicas.by_key.items()
            if replica.log.end_offset > 0
        ]
        content = SavedWatermarks(clean_stop_epoch=clean_stop_epoch, replicas=saved).SerializeToString()
        try:
            await finish_in_thread(partial(save_checked, self._disk, self._path, FORMAT_VERSION, content))
        except OSError as error:
            _logger.error("Cannot save %s: %s.", self._path, error.strerror)
