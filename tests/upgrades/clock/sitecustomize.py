"""Shifts the clock by which Headrace dates things, in a process that has this folder on its path.

`time.time` stays, because gRPC compares deadlines that come from it with the real clock.
"""

import os
import time

_SHIFT_NS = int(os.environ["CLOCK_SHIFT_NS"])
_real_time_ns = time.time_ns

time.time_ns = lambda: _real_time_ns() + _SHIFT_NS
