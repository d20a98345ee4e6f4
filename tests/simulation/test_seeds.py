import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.seeds import run_seed


@pytest.mark.parametrize("seed", range(30))
def test_a_random_run_shows_no_anomaly(seed):
    assert run_seed(seed).acknowledged > 0


def test_a_seed_replays_exactly_in_another_process():
    def replay(seed, hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--replay", str(seed)]
        variables = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output(command, env=variables, cwd=Path(__file__).parents[2], stderr=subprocess.STDOUT)

    assert replay(7, "1") == replay(7, "2") != replay(8, "1")
