import subprocess
import sys

# In a process of its own, whose heap no other test changes.
STORY = """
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


def test_old_cycles_are_freed_once_more_than_young_garbage_has_grown_the_heap():
    told = subprocess.run([sys.executable, "-c", STORY], capture_output=True, text=True, check=True).stdout

    assert told.split() == ["True", "True", "False"]
