"""One shard under one epoch of ownership: it loads a machine, feeds it, and commits what it writes."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from random import Random

from google.protobuf.message import Message

from headrace_core.coordinator.journal import FENCE, Journal
from headrace_core.coordinator.machine import TRUST_MS, Call, Load, Machine
from headrace_core.environment import Environment
from headrace_core.errors import CannotStart, ErrorCode, Refusal
from headrace_core.generated.coordinator_pb2 import ShardReply
from headrace_core.metadata.image import Delta, MetadataImage, Topic
from headrace_core.metadata.view import MetadataView
from headrace_core.telemetry import spans

_FULL_BATCH_BYTES = 1 << 20
_MAX_BATCH_BYTES = 10 << 20
_MAX_BATCHES = 16
_MAX_ATTEMPTS = 32_767  # A producer's epoch has 16 bits.
_PAUSE_BETWEEN_ATTEMPTS_S = 0.5

log = logging.getLogger(__name__)


class _Round:
    """One batch, and what waits for it."""

    def __init__(self) -> None:
        self.records: dict[bytes, bytes | None] = {}
        self.size = 0
        self.is_sealed = False
        self.replies: list[tuple[Call, ShardReply]] = []
        self.errands: list[tuple[Callable[[], Awaitable[None]], Callable[[], None], str]] = []
        self.traceparent = ""  # Of a call that waits for it.


class Shard:
    """The machine runs ahead of what is committed, and nobody sees that, because every reply waits."""

    def __init__(
        self,
        topic: Topic,
        index: int,
        epoch: int,
        load: Load,
        open_journal: Callable[[int], Journal],
        view: MetadataView,
        environment: Environment,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.shard = topic.id, index
        self.epoch = epoch
        self._name = f"{topic.name}-{index}"
        self._load = load
        self._open_journal = open_journal
        self._view = view
        self._environment = environment
        self._tasks = tasks
        self._errands: dict[asyncio.Task[None], None] = {}  # A set that keeps its order.
        self._loop = asyncio.get_running_loop()
        self.machine: Machine | None = None
        self._is_closed = False
        self._confirmed_ms = -TRUST_MS - 1  # When the last write that succeeded began.
        self._traceparent = ""  # Of the call that the machine is handling.
        self._early: list[Call] = []  # Those that came while it was loading.
        self._unanswered: dict[Call, None] = {}
        self._rounds: deque[_Round] = deque()
        self._has_rounds = asyncio.Event()
        self._timers: dict[Hashable, tuple[int, asyncio.TimerHandle]] = {}

    async def run(self) -> None:
        """Runs until it is cancelled or deposed. `close` must follow."""
        for attempt in range(_MAX_ATTEMPTS):
            try:
                await self._serve(self._open_journal(attempt))
            except (Refusal, TimeoutError) as error:
                log.warning("Unloaded %s: %s", self._name, str(error) or "its partition does not answer.")
                if isinstance(error, Refusal) and error.code == ErrorCode.INVALID_PRODUCER_EPOCH:
                    return
            self._unload()
            await asyncio.sleep(_PAUSE_BETWEEN_ATTEMPTS_S)
        raise CannotStart(f"{self._name} has failed {_MAX_ATTEMPTS} times, so restart this process.")

    def close(self) -> None:
        self._is_closed = True
        self._unload()

    def submit(self, call: Call) -> None:
        if self._is_closed or len(self._rounds) > _MAX_BATCHES:
            refuse(call, ErrorCode.NOT_COORDINATOR)
        elif self.machine is None:
            self._early.append(call)
        else:
            self._unanswered[call] = None
            if self.clock_ms() - self._confirmed_ms > TRUST_MS:
                self.confirm_ownership()
            self._traceparent = call.traceparent
            try:
                self.machine.handle(call)
            except Refusal as refusal:
                self.reply(call, refusal)
            self._traceparent = ""
            self._seal_if_full()

    def note_metadata(self, delta: Delta) -> None:
        if self.machine is not None:
            self.machine.note_metadata(delta)
            self._seal_if_full()

    # The methods from here to `wake_at` are the machine's `Effects`.

    @property
    def image(self) -> MetadataImage:
        return self._view.image

    @property
    def random(self) -> Random:
        return self._environment.random

    def now_ms(self) -> int:
        return self._environment.now_ms()

    def clock_ms(self) -> int:
        return int(self._loop.time() * 1000)

    def write(self, key: bytes, value: bytes | None) -> None:
        size = len(key) + len(value or b"")
        if not self._rounds or self._rounds[-1].is_sealed or self._rounds[-1].size + size > _MAX_BATCH_BYTES:
            self._rounds.append(_Round())
            self._has_rounds.set()
        latest = self._rounds[-1]
        if key in latest.records:
            latest.size -= len(key) + len(latest.records[key] or b"")
        latest.records[key] = value
        latest.size += size

    def confirm_ownership(self) -> None:
        for key, value in FENCE.items():
            self.write(key, value)

    def reply(self, call: Call, outcome: Message | Refusal) -> None:
        if isinstance(outcome, Refusal):
            reply = ShardReply(call_id=call.id, error_code=outcome.code, error_message=outcome.message)
        else:
            reply = ShardReply(call_id=call.id, body=outcome.SerializeToString())
        if self._rounds:
            latest = self._rounds[-1]
            latest.replies.append((call, reply))
            latest.traceparent = latest.traceparent or call.traceparent
        else:
            self._release(call, reply)

    def send_errand(self, errand: Callable[[], Awaitable[None]], then: Callable[[], None]) -> None:
        if not self._rounds:
            self.confirm_ownership()
        self._rounds[-1].errands.append((errand, then, self._traceparent))

    def wake_at(self, clock_ms: int, key: Hashable) -> None:
        if (timer := self._timers.get(key)) is not None:
            if timer[0] <= clock_ms:
                return
            timer[1].cancel()
        self._timers[key] = clock_ms, self._loop.call_at((clock_ms + 1) / 1000, self._wake, key)

    async def _serve(self, journal: Journal) -> None:
        self.machine = self._load(self, await journal.read(await journal.write(FENCE, self.now_ms())))
        early, self._early = self._early, []
        for call in early:
            self.submit(call)
        while True:
            await self._has_rounds.wait()
            self._has_rounds.clear()
            while self._rounds:
                self._rounds[0].is_sealed, began_ms = True, self.clock_ms()
                await journal.write(self._rounds[0].records, self.now_ms(), self._rounds[0].traceparent)
                self._confirmed_ms = began_ms
                committed = self._rounds.popleft()
                for call, reply in committed.replies:
                    self._release(call, reply)
                for errand, then, traceparent in committed.errands:
                    task = self._tasks.create_task(self._run_errand(errand, then, traceparent))
                    task.add_done_callback(self._errands.pop)
                    self._errands[task] = None

    async def _run_errand(
        self, errand: Callable[[], Awaitable[None]], then: Callable[[], None], traceparent: str
    ) -> None:
        with spans.within(spans.begin_child("follow-up", traceparent, {})):
            await errand()
        then()
        self._seal_if_full()

    def _release(self, call: Call, reply: ShardReply) -> None:
        del self._unanswered[call]
        call.send(reply)

    def _wake(self, key: Hashable) -> None:
        del self._timers[key]
        if self.machine is not None:
            self.machine.wake(key)
            self._seal_if_full()

    def _seal_if_full(self) -> None:
        if self._rounds and self._rounds[-1].size >= _FULL_BATCH_BYTES:
            self._rounds[-1].is_sealed = True

    def _unload(self) -> None:
        for _, timer in self._timers.values():
            timer.cancel()
        for task in self._errands:
            task.cancel()
        for call in self._early:
            refuse(call, ErrorCode.NOT_COORDINATOR)
        for call in self._unanswered:
            refuse(call, ErrorCode.COORDINATOR_NOT_AVAILABLE)
        self.machine, self._early, self._unanswered, self._timers = None, [], {}, {}
        self._rounds = deque()


def refuse(call: Call, code: ErrorCode) -> None:
    call.send(ShardReply(call_id=call.id, error_code=code))
