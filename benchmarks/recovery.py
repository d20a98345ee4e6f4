"""How long a client waits when a process fails: `python -m benchmarks.recovery`."""

import argparse
import contextlib
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import AdminClient

from benchmarks.load import Load, Server
from benchmarks.samples import Spread
from benchmarks.testbed import Headrace, Topics
from benchmarks.variants import THREE_COPIES

_GROUP = "probe"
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


def _commits_through_kills_of(victims: Callable[[Headrace], Iterable[str]]) -> _Measure:
    """Each victim is back before the next dies."""

    def measure(cluster: Headrace, load: Load) -> float:
        server = Server("Headrace", cluster.bootstrap, cluster.pids, replication=THREE_COPIES)
        return load.longest_commit_wait_s(server, _GROUP, (_dead(cluster, name) for name in victims(cluster)))

    return measure


def _gateway_of_group(cluster: Headrace) -> Iterator[str]:
    """A generator, so that it asks only once the group exists. A gateway's ports follow the one that bootstraps."""
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap})
    port = admin.describe_consumer_groups([_GROUP], request_timeout=30)[_GROUP].result().coordinator.port
    del admin  # It would complain of the dead gateway.
    yield f"gateway-{sum(int(address.rpartition(':')[2]) <= port for address in cluster.bootstrap.split(','))}"


@contextlib.contextmanager
def _dead(cluster: Headrace, name: str) -> Iterator[None]:
    cluster.kill(name)
    yield
    cluster.restart(name)
    cluster.wait_until_healthy()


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
    "group-coordinator": Scenario(
        "Committing offsets through `kill -9` of each group coordinator in turn",
        True,
        _commits_through_kills_of(lambda _: ["group-coordinator-1", "group-coordinator-2"]),
    ),
    "gateway": Scenario(
        "Committing offsets through `kill -9` of the consumer's gateway",
        True,
        _commits_through_kills_of(_gateway_of_group),
    ),
    # After the first death the client may know only addresses of the second gateway, and then has to bootstrap again.
    "both-gateways": Scenario(
        "Committing offsets through `kill -9` of each gateway in turn",
        True,
        _commits_through_kills_of(lambda _: ["gateway-1", "gateway-2"]),
    ),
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
