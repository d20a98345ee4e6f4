"""Waiting for something that happens in another process."""

import time
from collections.abc import Callable

from headrace.testing.errors import ClusterError

_POLL_INTERVAL_S = 0.02


def wait_until(condition: Callable[[], object], what: str, timeout_s: float = 60) -> None:
    """Returns once `condition` is true. `what` completes the sentence "Waited for ..."."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise ClusterError(f"Waited {timeout_s:g} s in vain for {what}.")
        time.sleep(_POLL_INTERVAL_S)
