import argparse
import tempfile
from pathlib import Path

from benchmarks.quotas import idle, neighbours, shares

_PARTS = {"shares": shares.measure, "neighbours": neighbours.measure, "idle": idle.measure}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.quotas", description="Measures how well quotas hold.")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory(prefix="headrace-quotas-") as directory:
            for line in _PARTS[name](Path(directory), options.rounds):
                print(line, flush=True)
        print()


main()
