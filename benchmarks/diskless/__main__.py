import argparse
import tempfile
from pathlib import Path

from benchmarks.diskless import calls, speed, zones
from benchmarks.testbed.s3 import S3Server

_PARTS = {
    "latency": speed.measure_latency,
    "throughput": speed.measure_throughput,
    "puts": calls.count_puts,
    "gets": calls.count_gets,
    "zones": zones.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.diskless", description="Measures diskless topics.")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-diskless-") as root, S3Server(Path(root, "s3")) as store:
        speed.put_rate(store, at_once=2)  # Its first large writes take seconds.
        for name in options.parts:
            for line in _PARTS[name](Path(root, name), store):
                print(line, flush=True)
            print()


main()
