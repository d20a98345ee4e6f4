"""`make demo`: starts three brokers, writes records through the death of one, and audits what happened."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import Producer

HEADRACE = sys.executable, "-m", "headrace"


def main(out: Path) -> None:
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="headrace-demo-"))

        def start(*command: str) -> None:
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.terminate)
            if process.stdout is None or not process.stdout.readline():
                sys.exit("The cluster did not start.")

        def headrace(*arguments: str) -> None:
            print("\n$ headrace", *arguments, flush=True)
            subprocess.run([*HEADRACE, *arguments, "--dir", directory], check=True)

        start(*HEADRACE, "up", "--brokers", "3", "--port", "0", "--dir", directory, "--set", "logging.level=ERROR")
        cluster = json.loads(Path(directory, "cluster.json").read_text())
        headrace("topic", "create", "orders", "--partitions", "6")
        headrace("topic", "create", "scratch", "--partitions", "3", "--replication-factor", "1")
        producer = Producer({"bootstrap.servers": cluster["bootstrap"], "enable.idempotence": True, "log_level": 0})

        def write(seconds: float) -> None:
            outcomes: Counter[str] = Counter()
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                producer.produce("orders", b"paid", on_delivery=lambda error, _: outcomes.update([str(error or "ok")]))
                producer.poll(0.002)
            producer.flush()
            print(f"Wrote to orders for {seconds} s: {dict(outcomes)}", flush=True)

        write(3)
        victim = cluster["processes"][1]
        print(f"\nKilling {victim['name']}.")
        os.kill(victim["pid"], signal.SIGKILL)
        write(4)
        print(f"Starting {victim['name']} again.")
        start(*victim["command"])
        write(6)
        headrace("topic", "alter", "orders", "--config", "retention.ms=3600000")
        headrace("topic", "delete", "scratch", "--yes")
        headrace("why", "orders/1")
        headrace("audit", "--out", str(out))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
