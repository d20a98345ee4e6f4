import argparse
import tempfile
from pathlib import Path

from benchmarks.load import Load
from benchmarks.steadiness import abuse, backlogs

_PARTS = {
    "abuse": abuse.measure,
    "cold": backlogs.measure_cold_reads,
    "tail": backlogs.measure_tail_reads,
    "long": backlogs.measure_long_log,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.steadiness", description="Measures a cluster under strain.")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    options = parser.parse_args()
    with Load() as load:
        for name in options.parts:
            with tempfile.TemporaryDirectory(prefix="headrace-steadiness-") as root:
                for line in _PARTS[name](load, Path(root)):
                    print(line, flush=True)
            print()


main()
