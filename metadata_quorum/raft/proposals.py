"""The commands that a leader has taken in one term and not yet applied."""

import asyncio
from collections import deque
from collections.abc import Callable

from metadata_quorum.raft.limits import BATCH_BYTES, BATCH_ENTRIES


class NotLeader(Exception):
    """This voter does not lead the term of a proposal, or no longer does. The command may still commit."""


class Proposals:
    def __init__(self) -> None:
        self._waiting: deque[tuple[bytes, asyncio.Future[None]]] = deque()
        self._submitted: dict[int, asyncio.Future[None]] = {}

    @property
    def any_waiting(self) -> bool:
        return bool(self._waiting)

    def add(self, command: bytes, outcome: asyncio.Future[None]) -> None:
        self._waiting.append((command, outcome))

    def submit_batch(self, submit: Callable[[bytes], int]) -> None:
        """Passes on the oldest commands, cancelled or not. `submit` returns each one's index."""
        size = count = 0
        while self._waiting and size < BATCH_BYTES and count < BATCH_ENTRIES:
            command, outcome = self._waiting.popleft()
            self._submitted[submit(command)] = outcome
            size += len(command)
            count += 1

    def resolve(self, index: int) -> None:
        outcome = self._submitted.pop(index, None)
        if outcome is not None and not outcome.cancelled():
            outcome.set_result(None)

    def abandon(self) -> None:
        for outcome in [*self._submitted.values(), *(outcome for _, outcome in self._waiting)]:
            if not outcome.cancelled():
                outcome.set_exception(NotLeader("leadership was lost before the command was applied"))
        self._submitted.clear()
        self._waiting.clear()
