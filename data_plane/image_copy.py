"""A broker's copy of the metadata on its own disk. It serves only to bring a quorum up to date after a restore."""

import asyncio
import logging
from functools import partial
from pathlib import Path

from headrace_core.checked_file import load_checked, save_checked
from headrace_core.environment import Environment
from headrace_core.generated.metadata_pb2 import ImageCopy
from headrace_core.metadata.snapshots import take_snapshot
from headrace_core.metadata.view import MetadataView
from headrace_core.tasks import finish_in_thread

FORMAT_VERSION = 1
_MIN_PAUSE_S = 1
_PAUSE_PER_SAVING_TIME = 10  # A copy costs in proportion to the whole image, so a large one is saved less often.

log = logging.getLogger(__name__)


class ImageCopies:
    def __init__(self, path: Path, environment: Environment, view: MetadataView) -> None:
        self._path = path
        self._disk = environment.disk
        self._now_ms = environment.now_ms
        self._view = view
        self._saved_offset = -1
        self._is_failing = False

    async def load(self) -> ImageCopy:
        """Empty if there is none."""
        content = await finish_in_thread(partial(load_checked, self._disk, self._path, FORMAT_VERSION))
        return ImageCopy.FromString(content or b"")

    async def keep_saved(self, broker_epoch: int) -> None:
        """Runs until it is cancelled."""
        loop = asyncio.get_running_loop()
        while True:
            await self._view.until(lambda image: image.offset > self._saved_offset)
            began_at = loop.time()
            await self.save(broker_epoch)
            await asyncio.sleep(max(_MIN_PAUSE_S, _PAUSE_PER_SAVING_TIME * (loop.time() - began_at)))

    async def save(self, broker_epoch: int) -> None:
        image = self._view.image
        if image.offset == self._saved_offset or image.has_voided(broker_epoch):
            return
        copy = ImageCopy(time_ms=self._now_ms(), epoch_base=image.epoch_base, snapshot=await take_snapshot(image))
        try:
            await finish_in_thread(
                partial(save_checked, self._disk, self._path, FORMAT_VERSION, copy.SerializeToString())
            )
        except OSError as error:
            if not self._is_failing:
                log.error("Cannot save %s: %s.", self._path, error.strerror)
            self._is_failing = True
        else:
            self._saved_offset, self._is_failing = image.offset, False
