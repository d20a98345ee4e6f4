"""Fetches what the container tests need, and runs them beside a Docker engine. Other arguments go to pytest."""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.testbed import TestbedError
from benchmarks.testbed.docker_engine import docker_engine
from benchmarks.testbed.processes import run
from benchmarks.testbed.stand_ins import PYTHON_VERSION, python_archive
from benchmarks.testbed.telemetry_servers import jaeger_path, prometheus_path

_ROOT = Path(__file__).parents[2]
# Ryuk, which cleans up after testcontainers, is an image from a registry.
_TESTCONTAINERS = ["TESTCONTAINERS_RYUK_DISABLED=true", "TESTCONTAINERS_HOST_OVERRIDE=127.0.0.1"]


def build_wheels():
    """Of the package and all that it needs. The compiler's output stays in `build`, so a repeat is quick."""
    wheels = _ROOT / "docker" / "wheels"
    for stale in [*wheels.glob("*.whl"), *_ROOT.glob("build/lib.*/**/*.py")]:
        stale.unlink()
    print("Building the wheels, which takes minutes if a hot module has changed.", file=sys.stderr)
    pip = [sys.executable, "-m", "pip", "wheel", "--use-pep517", "--no-build-isolation", "--wheel-dir", wheels]
    run([*pip, "--constraint", _ROOT / "requirements.txt", _ROOT], timeout_s=1800)


def build_spark_wheels():
    context = _ROOT / "docker" / "spark"
    pip = [sys.executable, "-m", "pip", "wheel", "--use-pep517", "--find-links", context / "wheels"]
    run([*pip, "--wheel-dir", context / "wheels", "--requirement", context / "requirements.txt"], timeout_s=1800)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    extras = {"containers": [], "jaeger": [jaeger_path], "audit_image": [build_spark_wheels]}
    parser.add_argument("--marker", choices=extras, default="containers", help="of the tests to run")
    parser.add_argument("--fetch-only", action="store_true", help="get the engine and the stand-ins, and stop")
    options, for_pytest = parser.parse_known_args()
    if sys.version_info[:2] != PYTHON_VERSION:
        sys.exit("The wheels must fit the stand-in image, so this needs Python {}.{}.".format(*PYTHON_VERSION))
    with docker_engine() as engine:
        # The tests may run where no registry can be reached.
        with ThreadPoolExecutor() as pool:
            steps = [python_archive, prometheus_path, *extras[options.marker]]
            list(pool.map(lambda step: step(), steps if options.fetch_only else [build_wheels, *steps]))
        if options.fetch_only:
            return 0
        pytest = [sys.executable, "-m", "pytest", "-m", options.marker, *for_pytest]
        return subprocess.run(engine.command(*_TESTCONTAINERS, *pytest), cwd=_ROOT / "tests/containers").returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TestbedError as error:
        sys.exit(str(error))
