"""Whether load alone makes three brokers lose a session or a replica: `python -m benchmarks.saturation`."""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.load import Load, Server
from benchmarks.testbed import Headrace
from benchmarks.variants import THREE_COPIES
from benchmarks.workloads import WORKLOADS

_WORKLOADS = ("bulk", "default", "chatty", "backlog")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.saturation", description="Saturates three brokers.")
    parser.add_argument("--minutes", type=float, default=10, help="default: 10")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-saturation-") as directory, Load() as load:
        with Headrace(Path(directory, "data"), brokers=3) as cluster:
            server = Server("Headrace", cluster.bootstrap, cluster.pids, cluster.directory, THREE_COPIES)
            deadline = time.monotonic() + options.minutes * 60
            names = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.cycle(_WORKLOADS))
            records = sum(load.run_round(WORKLOADS[name], server).records for name in names)
            log = cluster.log_text()
        fenced, lagged, elections = map(log.count, ("Fenced node", "replica lagging", "Leading the quorum"))
    print(f"Records: {records:,}; fenced: {fenced}; ISRs shrunk: {lagged}; new controllers: {elections - 1}.")
    sys.exit(bool(fenced))


if __name__ == "__main__":
    main()
