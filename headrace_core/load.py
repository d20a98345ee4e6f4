"""How busy this process is. Gateways ask, to hold their tenants to the time that it has left."""

import asyncio
import statistics
import time

from headrace_core.generated.node_pb2 import MeasureLoadRequest, MeasureLoadResponse

_SAMPLES = 5
_SAMPLE_S = 0.005


async def measure_load(request: MeasureLoadRequest) -> MeasureLoadResponse:
    """A loop has no queue to count, but a timer is late by as long as the work ahead of it takes."""
    delays_s = []
    for _ in range(_SAMPLES):
        due_s = time.monotonic() + _SAMPLE_S
        await asyncio.sleep(_SAMPLE_S)
        delays_s.append(max(0.0, time.monotonic() - due_s))
    return MeasureLoadResponse(clock_s=time.monotonic(), busy_s=time.thread_time(), queue_s=statistics.median(delays_s))
