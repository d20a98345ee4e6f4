"""An object store that can be slow, down, or fail a call that it has carried out."""

import asyncio
import contextvars
from collections import Counter

from headrace_core.diskless.store import StoreFailed

TIMEOUT_S = 1


class SimulatedStore:
    def __init__(self, random):
        self.objects = {}
        self.calls = Counter()
        self.is_down = False
        self.loses_answers = False
        self.max_delay_s = 0.02
        self.failures_to_come = 0
        self._random = random

    def mend(self):
        self.is_down, self.loses_answers, self.max_delay_s = False, False, 0.02

    async def put(self, path, content):
        await self._call("put", lambda: self.objects.__setitem__(path, content))

    async def get(self, path):
        if (content := await self._call("get", lambda: self.objects.get(path))) is None:
            raise StoreFailed("there is no such object")
        return memoryview(content)

    async def delete(self, paths):
        for path in paths:
            await self._call("delete", lambda path=path: self.objects.pop(path, None))

    async def list(self, folder):
        yield await self._call("list", lambda: sorted(path for path in self.objects if path.startswith(f"{folder}/")))

    def read_metrics(self):
        return []

    async def _call(self, operation, effect):
        """It takes effect even if its caller has given up or died meanwhile."""
        self.calls[operation] += 1
        outcomes, delay_s = [], self._random.uniform(0, self.max_delay_s)
        is_refused, self.failures_to_come = self.is_down or self.failures_to_come > 0, max(0, self.failures_to_come - 1)
        if not is_refused:
            loop = asyncio.get_running_loop()
            loop.call_later(delay_s, lambda: outcomes.append(effect()), context=contextvars.Context())
        await asyncio.sleep(min(delay_s + 0.001, TIMEOUT_S))
        if not outcomes or (self.loses_answers and self._random.random() < 0.5):
            raise StoreFailed("it did not answer")
        return outcomes[0]
