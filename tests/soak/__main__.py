"""`make soak`: every kind of workload under faults for an hour, with memory, files and threads that must stay flat.

The fault test runs in acts. Each has topics of its own, which are judged and deleted at its end, so that no history
outgrows this process. The cluster and the other workloads go on through all acts.
"""

import argparse
import random
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from confluent_kafka.admin import AdminClient

from benchmarks.testbed import Topics
from benchmarks.testbed.program import Program
from tests.faults import chaos
from tests.faults.workers import CLIENTS
from tests.soak.gauges import Gauges

_ACT_S = 240
_WORKERS_SESSION_MS = 8000  # Their transactions time out a second later, and here they share the cores with much else.
# What would expire after days does so within the warm-up, so that whatever still grows is a leak.
_SETTINGS = {
    "log.retention.check.interval.ms": 5000,
    "log.segment.delete.delay.ms": 5000,
    "log.cleaner.backoff.ms": 5000,
    "producer.id.expiration.ms": 180_000,
    "transactional.id.expiration.ms": 180_000,
    "transaction.remove.expired.transaction.cleanup.interval.ms": 20_000,
    "offsets.retention.minutes": 3,
    "offsets.retention.check.interval.ms": 20_000,
}


def main():
    parser = argparse.ArgumentParser("python -m tests.soak", description="Runs every workload under random faults.")
    parser.add_argument("--minutes", type=float, default=60, help="default: 60")
    parser.add_argument("--separate", action="store_true", help="give each role processes of its own")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="it fixes the order of the faults")
    options = parser.parse_args()
    directory = Path(tempfile.mkdtemp(prefix="headrace-soak-"))
    _report(f"Seed {options.seed}. After a failure, the data, the log and samples.csv stay in {directory}.")
    with chaos.staged(directory / "data", options.separate, True, _SETTINGS) as stage:
        spared = _first_of_each_role(stage.cluster)
        _report(f"Never ended: {', '.join(sorted(spared))}.")
        http_addresses = [each.setting("http.listener") for each in stage.cluster.processes if "gateway" in each.roles]
        with Program("The crowd", [sys.executable, "-m", "tests.soak.crowd"]) as crowd:
            crowd.call("begin", bootstrap=stage.cluster.bootstrap, http_addresses=http_addresses)
            with Gauges(stage.cluster, directory / "samples.csv") as gauges:
                totals = _play_acts(stage, spared, [gauges.check, lambda: crowd.call("check")], options)
            courses = gauges.courses()
            _print_use(gauges, courses)
            totals.update(crowd.call("end"))
    print("No anomaly in", ", ".join(f"{count} {unit}" for unit, count in totals.items()) + ".")
    if not spared <= courses.keys() or not all(each and each.is_flat for own in courses.values() for each in own):
        sys.exit("Not every process that lasted is flat.")
    shutil.rmtree(directory)


def _report(line):
    print(time.strftime("%H:%M:%S"), line, flush=True)


def _first_of_each_role(cluster):
    """A process that starts again would hide its leak."""
    return set({role: each.name for each in reversed(cluster.processes) for role in each.roles}.values())


def _play_acts(stage, spared, checks, options):
    totals, dice = Counter(), random.Random(options.seed)
    deadline = time.monotonic() + options.minutes * 60
    while (left_s := deadline - time.monotonic()) > 0:
        totals["acts"] += 1
        number = totals["acts"]
        prefix, client = f"act{number}.", CLIENTS[number % len(CLIENTS)]
        wishes = {"prefix": prefix, "spared": spared, "session_ms": _WORKERS_SESSION_MS, "records_per_s": 60}
        result = chaos.play(stage, min(left_s, _ACT_S), [client], dice, _report, **wishes)
        totals["faults"] += result.faults.total()
        totals["writes of the fault test"] += sum(len(it.sends) for it in [result.history, *result.diskless_histories])
        totals["transactions of its pipelines"] += sum(len(each.noted("committed")) for each in result.pipelines)
        del result
        for check in checks:
            check()
        assert "Traceback" not in stage.cluster.log_text()
        _delete_topics(stage.cluster, prefix)
        _report(f"Act {number} shows no anomaly.")
    return totals


def _delete_topics(cluster, prefix):
    topics, admin = Topics(cluster.bootstrap), AdminClient({"bootstrap.servers": cluster.bootstrap})
    for name in admin.list_topics(timeout=30).topics:
        if name.startswith(prefix):
            topics.delete(name)


def _print_use(gauges, courses):
    print("The second, third and last quarter of the run, as medians, and for threads as the least:")
    for name, own in courses.items():
        for course in own:
            print(f"  {name:<22}", course or "too few samples")
    own_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"The servers took {gauges.cores:.2f} cores and at most {gauges.peak_disk_mib} MiB of disk.")
    print(f"This process took {time.process_time():.0f} s of CPU and at most {own_mib} MiB.")


if __name__ == "__main__":
    main()
