"""`make simulate`: runs seeds until one fails."""

import argparse
import asyncio
import contextlib
import gc
import logging
import multiprocessing
import sys
import traceback

from tests.simulation.loop import PROCESS
from tests.simulation.seeds import run_seed


def prepare_worker():
    logging.disable()
    gc.freeze()
    gc.set_threshold(20_000)


def attempt(seed):
    try:
        return seed, run_seed(seed), None
    except Exception:  # noqa: BLE001 - reported with its seed.
        return seed, None, traceback.format_exc()


def stamp(record):
    process = PROCESS.get()
    record.node = "-" if process is None else process.machine.id
    record.now = 0
    with contextlib.suppress(RuntimeError):
        record.now = asyncio.get_running_loop().time()
    return process is None or process.is_alive


def replay(seed):
    logging.basicConfig(level=logging.INFO, format="%(now)8.3f node %(node)s: %(message)s")
    logging.getLogger().handlers[0].addFilter(stamp)
    print(run_seed(seed))


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description="Simulates clusters under faults.")
    parser.add_argument("--seeds", type=int, default=100, help="how many (default: 100)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--jobs", type=int, help="processes (default: one for each core)")
    parser.add_argument("--replay", type=int, metavar="SEED", help="run one seed, with the log of every node")
    options = parser.parse_args()
    if options.replay is not None:
        return replay(options.replay)
    acknowledged = committed = aborted = leader_epochs = 0
    with multiprocessing.Pool(options.jobs, prepare_worker) as pool:
        for seed, summary, failure in pool.imap(attempt, range(options.first, options.first + options.seeds)):
            if failure:
                sys.exit(f"{failure}Seed {seed} failed. To see it: make simulate ARGS='--replay {seed}'")
            acknowledged += summary.acknowledged
            committed += summary.committed
            aborted += summary.aborted
            leader_epochs += summary.leader_epochs
    print(
        f"No anomaly in {options.seeds} seeds: {acknowledged} acknowledged writes, "
        f"{committed} committed and {aborted} aborted transactions, {leader_epochs} leader epochs."
    )
    return None


if __name__ == "__main__":
    main()
