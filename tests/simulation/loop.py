"""An event loop on virtual time: when nothing is ready, the clock jumps to the next timer."""

import asyncio
import selectors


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


class VirtualLoop(asyncio.SelectorEventLoop):
    """Deterministic: it has no sockets, and work meant for a thread runs on the loop after `thread_delay()` seconds."""

    def __init__(self, thread_delay=lambda: 0.0005):
        self._clock = _JumpingSelector()
        self._thread_delay = thread_delay
        super().__init__(self._clock)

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


def run(coroutine, **options):
    with asyncio.Runner(loop_factory=lambda: VirtualLoop(**options)) as runner:
        return runner.run(coroutine)
