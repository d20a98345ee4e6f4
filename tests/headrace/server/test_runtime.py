import platform
import subprocess
import sys

import pytest

# Each in a process of its own, whose heap no other test changes.
CYCLES = """
import gc, sys, weakref
from headrace.server.runtime import Sweeper

class Partition:
    def __init__(self):
        self.cycle = self

gc.disable()
partition = Partition()
is_there = weakref.ref(partition)
gc.collect()
sweeper = Sweeper()
del partition

sweeper.sweep_if_grown()
print(bool(is_there()))
for _ in range(sys.getallocatedblocks() // 4):
    Partition()
sweeper.sweep_if_grown()
print(bool(is_there()))
kept = [object() for _ in range(sys.getallocatedblocks() // 4)]
sweeper.sweep_if_grown()
print(bool(is_there()))
"""


THREADS = """
import asyncio, psutil
from headrace.server import runtime
from headrace_core.net.pool import BufferPool
from headrace_core.settings import Settings

async def main():
    runtime.prepare(Settings.model_construct())
    runtime._SPARE_MEMORY_KEPT_S = 0
    before = psutil.Process().memory_info().rss
    await asyncio.to_thread(lambda: len(b"x" * (24 << 20)))
    returning = asyncio.create_task(runtime.return_spare_memory(BufferPool()))
    for _ in range(3):
        await asyncio.sleep(0)
    print((psutil.Process().memory_info().rss - before) >> 20)

asyncio.run(main())
"""


def tell(story):
    return subprocess.run([sys.executable, "-c", story], capture_output=True, text=True, check=True).stdout


def test_old_cycles_are_freed_once_more_than_young_garbage_has_grown_the_heap():
    assert tell(CYCLES).split() == ["True", "True", "False"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators are left as they are.")
def test_memory_that_a_thread_has_freed_goes_back_to_the_system():
    assert int(tell(THREADS)) < 12
