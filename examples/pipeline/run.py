"""Runs a whole pipeline in a new directory, sends events into it, fails over, and prints what has reached the sinks.

python examples/pipeline/run.py DIRECTORY
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet

from headrace.events import EventProducer
from headrace.local.ports import pick_ports
from headrace.testing.waiting import wait_until

_HERE = Path(__file__).absolute().parent
_HEADRACE = [sys.executable, "-m", "headrace"]
_BY_CURL = """\
{"path": "/cart", "status": 200}
{"path": "/pay", "status": 503}
{"path": "/health", "status": 200}
{"path": "/pay", "status": "unknown"}
"""


def prepare(directory: Path) -> dict[str, int]:
    """Copies the example there, on ports that are free. Returns each cluster's first."""
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copy(_HERE / "capacity.py", directory)
    first, text = pick_ports(36), (_HERE / "pipeline.toml").read_text()
    for old, new in {9192: first, 9196: first + 4, 9200: first + 8, 9292: first + 12, 9392: first + 24}.items():
        text = text.replace(f":{old}", f":{new}")
    (directory / "pipeline.toml").write_text(text.replace('"python"', json.dumps(sys.executable)))
    return {"front": first, "spare": first + 12, "consumer": first + 24}


def headrace(*arguments: str) -> None:
    print("\n$ headrace", *arguments, flush=True)
    subprocess.run([*_HEADRACE, *arguments], check=True)


@contextlib.contextmanager
def in_background(log: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    print("$ headrace", *arguments, "&", flush=True)
    with (
        Path(log).open("ab") as output,
        subprocess.Popen([*_HEADRACE, *arguments], stdout=output, stderr=output) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def has_said(process: subprocess.Popen[bytes], log: str, text: str, times: int = 1) -> bool:
    if process.poll() is not None:
        sys.exit(Path(log).read_text())
    return Path(log).read_text().count(text) >= times


def archived() -> list[dict[str, object]]:
    has_files = any(Path("archive").glob("batch=*/*.parquet"))
    return pyarrow.parquet.read_table("archive", columns=["path", "status"]).to_pylist() if has_files else []


def consumed(topic: str) -> list[str]:
    return subprocess.check_output([*_HEADRACE, "topic", "consume", topic, "--dir", "consumer"], text=True).splitlines()


def send_events() -> None:
    url = json.loads(Path("front/cluster.json").read_text())["http"] + "/topics/requests"
    print(f"\n$ curl {url} ...", flush=True)
    subprocess.run(["curl", "-sS", url, "-H", "Content-Type: application/jsonl", "--data-binary", _BY_CURL], check=True)
    with EventProducer("state") as events:
        events.send("requests", {"path": "/search", "status": 500})
        events.flush()
        print()
        headrace("failover", "front")
        wait_until(lambda: events.cluster_of("requests") == "spare", "the producer to follow")
        events.send("requests", {"path": "/standby", "status": 502})
    print(events.counts())


def main() -> None:
    directory = Path(sys.argv[1]).absolute()
    ports = prepare(directory)
    os.chdir(directory)
    with contextlib.ExitStack() as running:
        for name, *options in ("front", "--brokers", "3", "--set", "fronting.enable=true"), ("consumer",):
            log = f"{name}.log"
            up = running.enter_context(in_background(log, "up", "--dir", name, "--port", str(ports[name]), *options))
            wait_until(partial(has_said, up, log, "ready"), f"the cluster {name}")
        running.callback(subprocess.run, [sys.executable, "capacity.py", "spare", "0"])
        headrace("pipeline", "apply")
        router = running.enter_context(in_background("router.log", "pipeline", "route", *sys.argv[2:]))
        wait_until(partial(has_said, router, "router.log", "runs.", times=2), "the router", 300)
        send_events()
        wait_until(lambda: len(archived()) == 4 and len(consumed("errors")) == 3, "the events to be routed", 120)
        headrace("pipeline", "status")
        for title, lines in (
            ("errors", consumed("errors")),
            ("dead-letters", consumed("dead-letters")),
            ("archive/", archived()),
        ):
            print(f"\nIn {title}:", *lines, sep="\n")


if __name__ == "__main__":
    main()
