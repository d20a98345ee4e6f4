"""Decides when the responses of a gateway's connections leave."""

import asyncio
from collections.abc import Callable
from typing import Final

_GROUP_SIZE: Final = 4


class Sender:
    """One connection. `resume` may start further requests, so it is only called from the loop."""

    def __init__(self, send: Callable[[], None], resume: Callable[[], None]) -> None:
        self.send: Final = send
        self.resume: Final = resume
        self.is_due = False


class Sends:
    """Responses leave at the end of the loop's turn, or sooner once several connections have some.

    Sending after each small request takes a fifth more CPU, since it wakes a client in the midst of the work.
    But if all waited for the end of the turn, the gateway and its clients would only take turns at being idle.
    """

    def __init__(self) -> None:
        self._loop: Final = asyncio.get_running_loop()
        self._due: list[Sender] = []
        self._sent_early = 0
        self._on_end_of_turn: Final[Callable[[], None]] = self._end_turn

    def add(self, sender: Sender) -> None:
        if not sender.is_due:
            if not self._due:
                self._loop.call_soon(self._on_end_of_turn)
            sender.is_due = True
            self._due.append(sender)

    def make_if_enough(self) -> None:
        if len(self._due) - self._sent_early >= _GROUP_SIZE:
            group, self._sent_early = self._due[self._sent_early :], len(self._due)
            for sender in group:
                sender.send()

    def _end_turn(self) -> None:
        due, self._due, self._sent_early = self._due, [], 0
        for sender in due:
            sender.is_due = False
            sender.send()  # Also one that was sent early, which may have more by now.
        for sender in due:
            sender.resume()
