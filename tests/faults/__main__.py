"""`make faults`: the fault test, for as long as is asked."""

import argparse
import random
import shutil
import tempfile
import time
from pathlib import Path

from tests.faults import chaos


def main():
    parser = argparse.ArgumentParser("python -m tests.faults", description="Runs three brokers under random faults.")
    parser.add_argument("--minutes", type=float, default=5, help="default: 5")
    parser.add_argument("--separate", action="store_true", help="give each role processes of its own")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="it fixes the order of the faults")
    options = parser.parse_args()
    directory = Path(tempfile.mkdtemp(prefix="headrace-faults-"))
    print(f"Seed {options.seed}. After a failure, the data and the log stay in {directory}.", flush=True)
    history, faults = chaos.run(
        directory / "data",
        options.minutes * 60,
        separate=options.separate,
        seed=options.seed,
        report=lambda line: print(time.strftime("%H:%M:%S"), line, flush=True),
    )
    shutil.rmtree(directory)
    print(f"No anomaly in {len(history.sends)} writes under {faults.total()} faults: {dict(faults)}.")


if __name__ == "__main__":
    main()
