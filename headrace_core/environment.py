"""Everything outside a service that a simulation must be able to replace, apart from the transport.

Timers, elapsed time and threads come from the running event loop, which a simulation replaces as a whole.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from headrace_core.children import Child, ChildProcess, Program
from headrace_core.clocks import system_time_ms
from headrace_core.disk import Disk, LocalDisk
from headrace_core.diskless.settings import DisklessSettings
from headrace_core.diskless.store import ObjectStore, open_store


@dataclass(frozen=True)
class Environment:
    now_ms: Callable[[], int] = system_time_ms
    """Wall-clock time since the Unix epoch. It can jump, so it never measures a timeout."""
    random: Random = field(default_factory=Random)
    """For ids and jitter, never for secrets."""
    disk: Disk = field(default_factory=LocalDisk)
    start_child: Callable[[Program], Child] = ChildProcess
    open_store: Callable[[DisklessSettings], ObjectStore] = open_store
    weigh_s: Callable[[float], float] = float
    """What the time that work has really taken counts as, wherever that decides which work comes next."""
