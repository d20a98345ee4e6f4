"""`make faults`: the fault test, for as long as is asked."""

import argparse
import random
import shutil
import tempfile
import time
from pathlib import Path

from tests.faults import chaos
from tests.faults.workers import CLIENTS

_CHOICES = {client: [client] for client in CLIENTS} | {"both": CLIENTS, "none": []}


def main():
    parser = argparse.ArgumentParser("python -m tests.faults", description="Runs three brokers under random faults.")
    parser.add_argument("--minutes", type=float, default=5, help="default: 5")
    parser.add_argument("--separate", action="store_true", help="give each role processes of its own")
    parser.add_argument("--diskless", action="store_true", help="add diskless topics, on an S3 server that fails too")
    parser.add_argument(
        "--client", choices=_CHOICES, default="both", help="of the transactional workers (default: both)"
    )
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="it fixes the order of the faults")
    options = parser.parse_args()
    directory = Path(tempfile.mkdtemp(prefix="headrace-faults-"))
    print(f"Seed {options.seed}. After a failure, the data and the log stay in {directory}.", flush=True)
    result = chaos.run(
        directory / "data",
        options.minutes * 60,
        separate=options.separate,
        diskless=options.diskless,
        clients=_CHOICES[options.client],
        seed=options.seed,
        report=lambda line: print(time.strftime("%H:%M:%S"), line, flush=True),
    )
    faults = result.faults
    print(f"No anomaly in {len(result.history.sends)} writes under {faults.total()} faults: {dict(faults)}.")
    for history in result.diskless_histories:
        print(f"Diskless: {len(history.sends)} writes, and {len(history.atomic_requests)} requests checked for a tear.")
    for pipeline in result.pipelines:
        print(pipeline.summary())
    for role, counts in sorted(result.faults_by_role.items()):
        print(f"Faults of {role}: {dict(sorted(counts.items()))}.")
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
