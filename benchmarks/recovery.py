"""How long a client waits when a process fails: `python -m benchmarks.recovery`."""

import argparse
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.samples import Spread
from benchmarks.testbed import Headrace, Topics


@dataclass(frozen=True)
class Scenario:
    description: str
    separate: bool
    measure: Callable[[Headrace], float]
    """Does the damage to a new cluster of three brokers, and returns the seconds that a client waited."""


def _create_after_controller_dies(cluster: Headrace) -> float:
    topics = Topics(cluster.bootstrap)
    topics.create("before")
    leader = cluster.leading_controller()
    start = time.perf_counter()
    cluster.kill(leader.name)
    topics.create("after")
    return time.perf_counter() - start


SCENARIOS = {
    "controller": Scenario(
        "A topic is created and served after `kill -9` of the leading controller", True, _create_after_controller_dies
    ),
}


def _run_round(scenario: Scenario, parent: Path) -> float:
    with Headrace(parent / uuid.uuid4().hex, brokers=3, separate=scenario.separate) as cluster:
        return scenario.measure(cluster)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.recovery", description="Measures recovery at a client.")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS), help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    options = parser.parse_args()
    print("| Scenario | Median | Range |\n|---|---:|---:|")
    for name in options.scenarios:
        with tempfile.TemporaryDirectory(prefix="headrace-recovery-") as directory:
            spread = Spread.of([_run_round(SCENARIOS[name], Path(directory)) for _ in range(options.rounds)])
        print(f"| {SCENARIOS[name].description} | {spread.median:.2f} s | {spread.low:.2f} to {spread.high:.2f} s |")


if __name__ == "__main__":
    main()
