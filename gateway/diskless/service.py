"""The parts of one gateway that serve diskless topics, and the owner of their tasks."""

import asyncio
from collections.abc import Coroutine
from contextlib import closing
from typing import Any

from gateway.diskless.cache import Cache
from gateway.diskless.reader import Reader
from gateway.diskless.writer import Writer
from headrace_core.diskless.store import ObjectStore
from headrace_core.environment import Environment
from headrace_core.services import Services
from headrace_core.settings import Settings


class Diskless:
    def __init__(self, settings: Settings, environment: Environment, services: Services, store: ObjectStore) -> None:
        self.cache = Cache(settings, services, store, self._start)
        self.writer = Writer(settings, environment, services, store, self.cache, self._start)
        self.reader = Reader(services.sequencers, self.cache)
        self._tasks: asyncio.TaskGroup | None = None

    async def run(self) -> None:
        """Runs until it is cancelled."""
        with closing(self.cache):
            async with asyncio.TaskGroup() as self._tasks:
                try:
                    await asyncio.Event().wait()
                finally:
                    self._tasks = None

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Future[None]:
        if self._tasks is not None:
            return self._tasks.create_task(work)
        work.close()  # The process is stopping, and whoever would wait for it is being cancelled.
        return asyncio.get_running_loop().create_future()
