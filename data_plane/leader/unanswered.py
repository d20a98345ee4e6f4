"""Appends that are in the log and wait for their answer."""

from typing import Final

from data_plane.log import Appended
from headrace_core.broker.interface import Append
from headrace_core.errors import ErrorCode, Refusal


class _Waiting:
    def __init__(self, append: Append, appended: Appended, deadline_ms: int) -> None:
        self.append: Final = append
        self.appended: Final = appended
        self.deadline_ms: Final = deadline_ms


class Unanswered:
    """They succeed in the order of their arrival. One that does not may still commit, so it is never refused."""

    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []

    @property
    def is_empty(self) -> bool:
        return len(self._waiting) == 0

    def add(self, append: Append, appended: Appended, deadline_ms: int) -> None:
        self._waiting.append(_Waiting(append, appended, deadline_ms))

    def succeed_up_to(self, offset: int, log_start_offset: int) -> None:
        count = 0
        for waiting in self._waiting:
            if waiting.appended.end_offset > offset:
                break
            waiting.append.succeed(waiting.appended.base_offset, waiting.appended.append_time_ms, log_start_offset)
            count += 1
        if count > 0:
            self._waiting = self._waiting[count:]

    def expire(self, now_ms: int) -> None:
        overdue = [waiting for waiting in self._waiting if waiting.deadline_ms < now_ms]
        self._waiting = [waiting for waiting in self._waiting if waiting.deadline_ms >= now_ms]
        for waiting in overdue:
            waiting.append.fail(unknown_outcome("The replicas did not confirm it in time"))

    def abandon(self, event: str) -> None:
        abandoned, self._waiting = self._waiting, []
        for waiting in abandoned:
            waiting.append.fail(unknown_outcome(event))


def unknown_outcome(event: str) -> Refusal:
    return Refusal(ErrorCode.REQUEST_TIMED_OUT, f"{event}, so the batch may or may not be kept.")
