"""Work that is repeated in the background, at a pace, and goes on through faults."""

import threading
import time

from confluent_kafka import KafkaException

from benchmarks.testbed import TestbedError
from tests.history import Anomaly

_PATIENCE_S = 120


class Chore:
    """A subclass has `step`, which returns how many `unit`s it did. One starts at most every `period_s`."""

    period_s: float
    unit: str

    def __init__(self):
        self.done = 0
        self._failure, self._checked_at = None, 0
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *details):
        self._is_over.set()
        try:
            if failure is None:
                self._thread.join(_PATIENCE_S)
                self._raise_failure()
                if self._thread.is_alive():
                    raise Anomaly("stuck", f"the last step of the {self.unit} does not end")
                self.judge()
        finally:
            self.close()

    def check(self):
        """It must have advanced since the last check."""
        self._raise_failure()
        if self.done == self._checked_at:
            raise Anomaly("stuck", f"the {self.unit} stay at {self.done}")
        self._checked_at = self.done

    def judge(self):
        """After the last step, with every fault healed."""

    def close(self):
        """Also after a failure, when a step may still be under way."""

    def _raise_failure(self):
        if self._failure:
            raise self._failure

    def _repeat(self):
        due = time.monotonic()
        try:
            while not self._is_over.wait(due - time.monotonic()):
                due = time.monotonic() + self.period_s
                self.done += self.step()
        except Exception as failure:  # noqa: BLE001 - the main thread raises it.
            self._failure = failure


def insist(call, *arguments, done_if=None):
    """Repeats an admin call while faults defeat it. The error code `done_if` means that an earlier try has worked."""
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return call(*arguments)
        except (KafkaException, TestbedError) as failure:
            if isinstance(failure, KafkaException) and failure.args[0].code() == done_if:
                return None
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)
