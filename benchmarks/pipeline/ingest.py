"""The events that one gateway takes over HTTP."""

import contextlib
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.pipeline.events import event
from benchmarks.samples import Spread
from benchmarks.testbed import Headrace, TestbedError, Topics
from benchmarks.testbed.processes import cpu_seconds
from benchmarks.workloads import PARTITIONS
from gateway.http.bodies import JSON, LINES

_BATCH = 100
_CONNECTIONS = 8
_ROUND_S = 4
_ROUNDS = 5


def measure(directory: Path) -> Iterator[str]:
    events = [event(number) for number in range(_BATCH)]
    forms = {
        "JSON Lines": (LINES, "\n".join(map(json.dumps, events))),
        "JSON": (JSON, json.dumps({"records": [{"value": each} for each in events]})),
        "JSON with keys": (JSON, json.dumps({"records": [{"key": each["path"], "value": each} for each in events]})),
    }
    yield "| Body | Events a second | Range | CPU for each |\n|---|---:|---:|---:|"
    with Headrace(directory) as cluster:
        for number, (label, (content_type, body)) in enumerate(forms.items()):
            rounds = [_round(cluster, f"{number}-{turn}", content_type, body.encode()) for turn in range(_ROUNDS)]
            rate, cpu_s = (Spread.of(each) for each in zip(*rounds, strict=True))
            span = f"{rate.low:,.0f} to {rate.high:,.0f}"
            yield f"| {label} | {rate.median:,.0f} | {span} | {cpu_s.median * 1e6:.1f} µs |"


def _round(cluster: Headrace, topic: str, content_type: str, body: bytes) -> tuple[float, float]:
    """Events a second, and the server's CPU seconds for each."""
    (topics := Topics(cluster.bootstrap)).create(topic, PARTITIONS)
    post = partial(_keep_posting, cluster.http, topic, content_type, body)
    began_s, cpu_before_s = time.perf_counter(), cpu_seconds(cluster.pids)
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        count = _BATCH * sum(pool.map(post, [began_s + _ROUND_S] * _CONNECTIONS))
    figures = count / (time.perf_counter() - began_s), (cpu_seconds(cluster.pids) - cpu_before_s) / count
    if (stored := sum(topics.end_offsets(topic, PARTITIONS))) != count:
        raise TestbedError(f"{count} events were posted, and {stored} are stored.")
    topics.delete(topic)
    return figures


def _keep_posting(url: str, topic: str, content_type: str, body: bytes, until_s: float) -> int:
    count = 0
    with contextlib.closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        while time.perf_counter() < until_s:
            connection.request("POST", f"/topics/{topic}", body, {"Content-Type": content_type})
            connection.getresponse().read()
            count += 1
    return count
