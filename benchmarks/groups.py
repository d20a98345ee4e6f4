"""How many commits one coordinator takes, and how soon a large group settles: `python -m benchmarks.groups`."""

import argparse
import statistics
import tempfile
import uuid
from pathlib import Path

from benchmarks.testbed import Headrace, JavaProgram, Topics

_SETTINGS = {"group.initial.rebalance.delay.ms": 0, "group.consumer.heartbeat.interval.ms": 500}
_COMMITTERS = 200
_COMMIT_S = 5
_WARM_UP_ROUNDS = 2
_MEMBERS, _PARTITIONS = 200, 2000


def _report(what: str, figures: list[float], style: str) -> None:
    measured = figures[_WARM_UP_ROUNDS:]
    low, median, high = (format(each, style) for each in (min(measured), statistics.median(measured), max(measured)))
    print(f"| {what} | {median} | {low} to {high} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.groups", description="Measures the group coordinator.")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--separate", action="store_true", help="give the coordinator a process of its own")
    options = parser.parse_args()
    rounds = range(_WARM_UP_ROUNDS + options.rounds)
    with (
        tempfile.TemporaryDirectory(prefix="headrace-groups-") as root,
        Headrace(Path(root, "data"), separate=options.separate, settings=_SETTINGS) as cluster,
        JavaProgram(Path(__file__).with_name("java") / "Groups.java", ["-Dlog4j2.level=WARN"]) as java,
    ):
        Topics(cluster.bootstrap).create("wide", _PARTITIONS)

        def measure(method: str, **arguments: object) -> float:
            place = {"bootstrap": cluster.bootstrap, "topic": "wide", "group": uuid.uuid4().hex}
            return float(java.call(method, **place, **arguments)["figure"])

        print("| | Median | Range |\n|---|---:|---:|")
        _report("Commits a second", [measure("commit", members=_COMMITTERS, seconds=_COMMIT_S) for _ in rounds], ",.0f")
        for protocol in ("classic", "consumer"):
            figures = [measure("settle", members=_MEMBERS, partitions=_PARTITIONS, protocol=protocol) for _ in rounds]
            _report(f"Seconds from the last join until settled, {protocol} protocol", figures, ".2f")


if __name__ == "__main__":
    main()
