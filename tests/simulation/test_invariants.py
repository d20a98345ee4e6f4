import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from headrace_core.native import INTERPRETED_VARIABLE
from tests.simulation.removals import INVARIANTS


@pytest.fixture(scope="module")
def found_without():
    command = [sys.executable, "-m", "tests.simulation.removals"]
    variables = os.environ | {INTERPRETED_VARIABLE: "1"}
    return json.loads(subprocess.check_output(command, env=variables, cwd=Path(__file__).parents[2]))


@pytest.mark.parametrize("name", INVARIANTS)
def test_the_invariant_holds(name):
    INVARIANTS[name].perform()


@pytest.mark.parametrize("name", INVARIANTS)
def test_the_simulator_finds_its_removal(found_without, name):
    assert found_without[name] == INVARIANTS[name].anomaly
