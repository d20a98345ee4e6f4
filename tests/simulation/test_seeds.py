import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.seeds import run_seed

_ON_A_SLOWER_MACHINE = """
import runpy, time
for name in "monotonic", "perf_counter", "thread_time":
    setattr(time, name, lambda real=getattr(time, name): {} * real())
runpy.run_module("tests.simulation", run_name="__main__")
"""


@pytest.mark.parametrize("seed", range(30))
def test_a_random_run_shows_no_anomaly(seed):
    assert run_seed(seed).acknowledged > 0


def test_a_run_leaves_no_exception_being_handled():
    run_seed(1)

    assert sys.exception() is None  # `in_task_group` says how compiled code would leave one.


def replay(seed, hash_seed, slowness):
    command = [sys.executable, "-c", _ON_A_SLOWER_MACHINE.format(slowness), "--replay", str(seed)]
    variables = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    return subprocess.check_output(command, env=variables, cwd=Path(__file__).parents[2], stderr=subprocess.STDOUT)


def test_a_seed_replays_exactly_in_another_process_at_another_speed():
    assert replay(7, hash_seed=1, slowness=1) == replay(7, hash_seed=2, slowness=1000) != replay(8, 1, 1)
