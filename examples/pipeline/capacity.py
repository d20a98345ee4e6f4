"""A capacity hook for one machine: `capacity.py CLUSTER BROKERS` starts that fronting cluster, or with 0 stops it.

In a cloud this would resize a group of machines. It must be harmless to repeat.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

import psutil


def running(cluster: str) -> psutil.Process | None:
    try:
        process = psutil.Process(int(Path(f"{cluster}.pid").read_text()))
        return process if str(Path(cluster).absolute()) in process.cmdline() else None
    except (FileNotFoundError, psutil.Error):
        return None


def start(cluster: str, brokers: str) -> None:
    bootstrap = tomllib.loads(Path("pipeline.toml").read_text())["clusters"][cluster]["bootstrap"]
    options = ["--dir", str(Path(cluster).absolute()), "--brokers", brokers, "--port", bootstrap.rpartition(":")[2]]
    with Path(f"{cluster}.log").open("ab") as log:
        command = [sys.executable, "-m", "headrace", "up", *options, "--set", "fronting.enable=true"]
        up = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    Path(f"{cluster}.pid").write_text(str(up.pid))


def main() -> None:
    _, cluster, brokers = sys.argv
    if (process := running(cluster)) is None and brokers != "0":
        start(cluster, brokers)
    elif process is not None and brokers == "0":
        process.terminate()


if __name__ == "__main__":
    main()
