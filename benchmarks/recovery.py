"""How long a client waits when a process fails: `python -m benchmarks.recovery`."""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.load import Load, Server
from benchmarks.samples import Spread
from benchmarks.testbed import Headrace, Topics
from benchmarks.variants import THREE_COPIES

_Measure = Callable[[Headrace, Load], float]


@dataclass(frozen=True)
class Scenario:
    description: str
    separate: bool
    measure: _Measure
    """Does the damage to a new cluster of three brokers, and returns the seconds that a client waited."""


def _create_after_controller_dies(cluster: Headrace, load: Load) -> float:
    topics = Topics(cluster.bootstrap)
    topics.create("before")
    leader = cluster.leading_controller()
    start = time.perf_counter()
    cluster.kill(leader.name)
    topics.create("after")
    return time.perf_counter() - start


def _writes_during(damage: Callable[[Headrace], object]) -> _Measure:
    def measure(cluster: Headrace, load: Load) -> float:
        server = Server("Headrace", cluster.bootstrap, cluster.pids, replication=THREE_COPIES)
        return load.longest_wait_s(server, lambda: damage(cluster))

    return measure


def _restart_in_turn(cluster: Headrace) -> None:
    for process in cluster.processes:
        cluster.terminate(process.name)
        cluster.restart(process.name)
        cluster.wait_until_healthy()


SCENARIOS = {
    "controller": Scenario(
        "Creating a topic after `kill -9` of the leading controller", True, _create_after_controller_dies
    ),
    "kill": Scenario(
        "Writing through `kill -9` of a leading broker", True, _writes_during(lambda it: it.kill("data-plane-1"))
    ),
    "pause": Scenario(
        "Writing through SIGSTOP of a leading broker", True, _writes_during(lambda it: it.pause("data-plane-1"))
    ),
    "kill-combined": Scenario(
        "Writing through `kill -9` of the process that leads the quorum too",
        False,
        _writes_during(lambda it: it.kill(it.leading_controller().name)),
    ),
    "rolling": Scenario("Writing through a rolling restart", False, _writes_during(_restart_in_turn)),
}


def _run_round(scenario: Scenario, load: Load) -> float:
    with (
        tempfile.TemporaryDirectory(prefix="headrace-recovery-") as directory,
        Headrace(Path(directory, "data"), brokers=3, separate=scenario.separate) as cluster,
    ):
        return scenario.measure(cluster, load)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.recovery", description="Measures recovery at a client.")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS), help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    options = parser.parse_args()
    print("| Scenario | Shape | Longest wait | Range |\n|---|---|---:|---:|")
    with Load() as load:
        for scenario in map(SCENARIOS.__getitem__, options.scenarios):
            wait = Spread.of([_run_round(scenario, load) for _ in range(options.rounds)])
            cells = scenario.description, "`--separate`" if scenario.separate else "combined", f"{wait.median:.2f} s"
            print(f"| {' | '.join(cells)} | {wait.low:.2f} to {wait.high:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
