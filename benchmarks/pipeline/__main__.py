import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.pipeline import ingest, loss, stickiness

_PARTS = "http", "sticky", "loss"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.pipeline", description="Measures the event pipeline.")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--minutes", type=float, default=10, help="Of the part that counts losses.")
    options = parser.parse_args()
    parts: dict[str, Callable[[Path], Iterator[str]]] = {
        "http": ingest.measure,
        "sticky": stickiness.measure,
        "loss": partial(loss.measure, options.minutes * 60),
    }
    with tempfile.TemporaryDirectory(prefix="headrace-pipeline-") as root:
        for name in options.parts:
            for line in parts[name](Path(root, name)):
                print(line, flush=True)
            print()


main()
