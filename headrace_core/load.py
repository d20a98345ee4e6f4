"""How busy this process is. Gateways ask, to hold tenants to the time that it has left, and so does the monitor."""

import asyncio
import statistics
import time
from collections import deque

from headrace_core.generated.node_pb2 import MeasureLoadRequest, MeasureLoadResponse
from headrace_core.telemetry.distribution import Distribution

_PULSES_PER_S = 4
_SAMPLES = 5
_SAMPLE_S = 0.005


class LoopLoad:
    """A loop has no queue to count, but a timer is late by as long as the work ahead of it takes."""

    def __init__(self) -> None:
        self.delays = Distribution()
        self._latest_s = deque([0.0], _PULSES_PER_S)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            self._latest_s.append(await _lateness_s(1 / _PULSES_PER_S))
            self.delays.add(self._latest_s[-1])

    async def measure(self, request: MeasureLoadRequest) -> MeasureLoadResponse:
        delays_s = [0.0] if request.is_quick else [await _lateness_s(_SAMPLE_S) for _ in range(_SAMPLES)]
        return MeasureLoadResponse(
            clock_s=time.monotonic(),
            busy_s=time.thread_time(),
            queue_s=statistics.median(delays_s),
            stall_s=max(self._latest_s),
        )


async def _lateness_s(delay_s: float) -> float:
    due_s = time.monotonic() + delay_s
    await asyncio.sleep(delay_s)
    return max(0.0, time.monotonic() - due_s)
