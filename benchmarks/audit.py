"""How long an audit of a long history takes, and a controller's start: `python -m benchmarks.audit`."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from random import Random

import psutil

from benchmarks.chronicle import VOTER_ID, Chronicle
from benchmarks.testbed import TestbedError
from benchmarks.testbed.processes import run
from headrace.local.ports import HOST, pick_ports

_BROKERS, _TOPICS, _PARTITIONS = 6, 60, 10
_LAGS_PER_RESTART = 20
_HEADRACE = sys.executable, "-m", "headrace"


def write_history(directory: Path, records: int) -> None:
    """Brokers are killed and return, replicas lag, settings change, and topics are replaced."""
    chronicle, random = Chronicle(directory, f"{HOST}:{pick_ports(1)}", ["a", "b", "c"] * (_BROKERS // 3)), Random(0)
    names = [f"topic-{number}" for number in range(_TOPICS)]
    for name in names:
        chronicle.create(name, _PARTITIONS)
    while chronicle.record_count < records:
        chronicle.kill(broker_id := random.randint(1, _BROKERS))
        chronicle.start(broker_id)
        for _ in range(_LAGS_PER_RESTART):
            chronicle.lag(random.choice(names), random.randrange(_PARTITIONS))
        chronicle.configure(random.choice(names), "retention.ms", str(random.randrange(10**6, 10**9)))
        chronicle.delete(name := random.choice(names))
        chronicle.create(name, _PARTITIONS)
    chronicle.finish()


def _measure(history: Path, out: Path) -> str:
    address = f"{HOST}:{pick_ports(3)}"
    quorum = [f"--set=controller.quorum.voters={VOTER_ID}@{address}", "--set=cluster.secret=benchmark"]
    own = [f"--set=node.id={VOTER_ID}", f"--set=internal.listener={address}", f"--set=log.dirs={history}"]
    began_s = time.monotonic()
    with ExitStack() as stack:
        command = [*_HEADRACE, "run", "controller", *quorum, *own, "--set=logging.level=WARNING"]
        controller = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(controller.terminate)
        if controller.stdout is None or not controller.stdout.readline():
            raise TestbedError("The controller did not start.")
        start_s, megabytes = time.monotonic() - began_s, psutil.Process(controller.pid).memory_info().rss / 1e6
        began_s = time.monotonic()
        summary = run([*_HEADRACE, "audit", *quorum, "--out", out], timeout_s=3600).splitlines()[0]
        return f"{time.monotonic() - began_s:.0f} s | {start_s:.1f} s | {megabytes:.0f} MB | {summary}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.audit", description="Measures the audit.")
    parser.add_argument(
        "--records", type=int, nargs="+", default=[1_000_000, 10_000_000], help="default: 1 and 10 million"
    )
    parser.add_argument("--dir", type=Path, help="where histories are kept for the next run (default: nowhere)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-audit-") as root:
        print("| Records | Audit | Controller's start | Its memory | Outcome |\n|---:|---:|---:|---:|---|")
        for records in options.records:
            history = (options.dir or Path(root)) / f"history-{records}"
            if not history.exists():
                write_history(history, records)
            print(f"| {records:,} | {_measure(history, Path(root, f'audit-{records}'))} |", flush=True)


if __name__ == "__main__":
    main()
