"""Groups the sends of a gateway's connections."""

from collections.abc import Callable
from typing import Final

_GROUP_SIZE: Final = 4


class Sends:
    """Sending after each small request takes a fifth more CPU, since it wakes a client in the midst of the work.

    But if all waited for the end of the loop's turn, the gateway and its clients would only take turns at being idle.
    """

    def __init__(self) -> None:
        self._waiting: list[Callable[[], None]] = []

    def add(self, send: Callable[[], None]) -> None:
        """The caller itself sends at the end of the turn, and then calls `forget`."""
        self._waiting.append(send)

    def make_if_enough(self) -> None:
        if len(self._waiting) >= _GROUP_SIZE:
            group, self._waiting = self._waiting, []
            for send in group:
                send()

    def forget(self) -> None:
        self._waiting.clear()
