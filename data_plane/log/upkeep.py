"""The disk work that logs put off, and that one broker does for them all."""

import asyncio
from typing import Protocol

from data_plane.log.trash import Trash
from headrace_core.disk import Disk
from headrace_core.tasks import for_each, whenever

_SAVES_AT_ONCE = 4
_RETRY_S = 1.0


class Checkpointed(Protocol):
    async def checkpoint(self) -> None: ...


class Saved(Protocol):
    @property
    def needs_saving(self) -> bool: ...

    async def save(self) -> None: ...


class Upkeep:
    def __init__(self, disk: Disk) -> None:
        self.trash = Trash(disk)
        # Sets that keep their order.
        self._checkpoints_due: dict[Checkpointed, None] = {}
        self._saves_due: dict[Saved, None] = {}
        self._has_checkpoints_due = asyncio.Event()
        self._has_saves_due = asyncio.Event()

    def checkpoint_soon(self, log: Checkpointed) -> None:
        self._checkpoints_due[log] = None
        self._has_checkpoints_due.set()

    def save_soon(self, origin: Saved) -> None:
        self._saves_due[origin] = None
        self._has_saves_due.set()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.trash.run())
            tasks.create_task(whenever(self._has_checkpoints_due, self._take_checkpoints))
            tasks.create_task(whenever(self._has_saves_due, self._save))

    async def _take_checkpoints(self) -> None:
        """One at a time, which leaves the other threads to the syncs and reads for which clients wait."""
        while self._checkpoints_due:
            log = next(iter(self._checkpoints_due))
            del self._checkpoints_due[log]
            await log.checkpoint()

    async def _save(self) -> None:
        due, self._saves_due = list(self._saves_due), {}
        await for_each(due, lambda origin: origin.save(), _SAVES_AT_ONCE)
        for origin in due:
            if origin not in self._saves_due and origin.needs_saving:
                asyncio.get_running_loop().call_later(_RETRY_S, self.save_soon, origin)
