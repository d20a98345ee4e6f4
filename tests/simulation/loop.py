"""An event loop on virtual time: when nothing is ready, the clock jumps to the next timer."""

import asyncio
import itertools
import selectors
from collections import deque
from contextvars import ContextVar

PROCESS = ContextVar("process", default=None)
"""Whose code is running. While a process has a `backlog` that is not None, it is paused."""


class Stuck(Exception):
    """Every task waits and no timer is set."""


class _JumpingSelector(selectors.SelectSelector):
    def __init__(self):
        super().__init__()
        self.now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise Stuck
        self.now += timeout
        return []


class _NumberedTask(asyncio.Task):
    """asyncio keeps tasks in sets, whose order would otherwise depend on addresses in memory."""

    def __init__(self, coroutine, number, **options):
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self._number


class _ReadyHandles(deque):
    """Takes the place of the loop's own queue, and holds back the callbacks of paused processes."""

    def __init__(self, loop):
        super().__init__()
        self._nothing = asyncio.Handle(print, (), loop)
        self._nothing.cancel()

    def popleft(self):
        handle = super().popleft()
        process = handle._context.get(PROCESS)
        if process is None or process.backlog is None:
            return handle
        process.backlog.append(handle)
        return self._nothing


class VirtualLoop(asyncio.SelectorEventLoop):
    """Deterministic: its sockets are simulated, and work for a thread runs on the loop after `thread_delay()` s."""

    def __init__(self, thread_delay=lambda: 0.0005):
        self._clock = _JumpingSelector()
        self._thread_delay = thread_delay
        super().__init__(self._clock)
        self._ready = _ReadyHandles(self)
        self.sockets = []
        numbers = itertools.count()
        self.set_task_factory(lambda loop, work, **options: _NumberedTask(work, next(numbers), loop=loop, **options))

    def resume(self, process):
        backlog, process.backlog = process.backlog or [], None
        self._ready.extend(backlog)

    def add_reader(self, descriptor, callback):
        self.sockets[descriptor].watch(callback)

    def remove_reader(self, descriptor):
        self.sockets[descriptor].watch(None)

    async def sock_accept(self, listener):
        return await listener.get()

    def time(self):
        return self._clock.now

    def now_ms(self):
        return 1_800_000_000_000 + int(self.time() * 1000)

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()

        def run():
            if future.cancelled():
                return
            try:
                future.set_result(function(*arguments))
            except Exception as error:  # noqa: BLE001 - handed to the waiter, as a thread pool does.
                future.set_exception(error)

        self.call_later(self._thread_delay(), run)
        return future


class InlineChild:
    """Runs a child process's program where it is called, on a simulated disk."""

    def __init__(self, disk, program):
        self.call = program(disk)

    def end(self):
        pass


def run(coroutine, **options):
    with asyncio.Runner(loop_factory=lambda: VirtualLoop(**options)) as runner:
        return runner.run(coroutine)
