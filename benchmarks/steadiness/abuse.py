"""Clients that hold on to whatever they can get."""

import contextlib
import resource
import selectors
import socket
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

import psutil

from benchmarks.load import Load, Server
from benchmarks.steadiness.bystander import Bystander
from benchmarks.testbed import Headrace
from benchmarks.workloads import PARTITIONS, WORKLOADS
from headrace_core.records.batch import NO_TIMESTAMP, Batch
from headrace_core.records.walk import encode_record

_MB = 1_000_000
_PRODUCE, _FETCH, _API_VERSIONS = 0, 1, 18
_LEAD_S = 2
_RESET_AT_CLOSE = struct.pack("ii", 1, 0)
_SHORT_LIVED = {"retention.bytes": "50000000", "segment.bytes": "50000000", "file.delete.delay.ms": "0"}


def measure(load: Load, directory: Path) -> Iterator[str]:
    _, most_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_open_files, most_open_files))
    abuses = {
        "Nothing": (0, b"", False),
        "5,000 idle connections": (5000, _request(_API_VERSIONS, 0, b""), False),
        "200 consumers that ask for 12 MB and never read": (200, _fetch("backlog"), False),
        "2,000 requests that stop after 1 MB": (2000, (100 * _MB).to_bytes(4) + bytes(_MB), False),
        "30 requests that stop after 99 MB": (30, (100 * _MB).to_bytes(4) + bytes(99 * _MB), False),
        "200 producers of 1 MB that wait for no answer": (200, _produce("flood"), True),
    }
    yield "| Beside | Shape | Its p99 | Most memory of a process |\n|---|---|---:|---:|"
    for shape, separate in ("up", False), ("--separate", True):
        with Headrace(directory / shape, 1, separate, {"log.retention.check.interval.ms": 500}) as cluster:
            server = Server("Headrace", cluster.bootstrap, cluster.pids)
            server.topics.create("backlog", PARTITIONS)
            server.topics.create("flood", config=_SHORT_LIVED)
            load.measure(WORKLOADS["bulk"].scaled(0.05), server, "backlog")
            bystander = Bystander(load, server)
            for label, abuse in abuses.items():
                with _watching_memory(cluster.pids) as sizes, _sending(cluster.bootstrap, *abuse):
                    p99_ms = bystander.p99_ms()
                yield f"| {label} | `{shape}` | {p99_ms:.1f} ms | {max(sizes) / _MB:.0f} MB |"


@contextlib.contextmanager
def _sending(bootstrap: str, connections: int, content: bytes, is_endless: bool) -> Iterator[None]:
    """Each connection sends it as fast as the server takes it, and perhaps again and again. None reads."""
    host, _, port = bootstrap.rpartition(":")
    is_over, whole = threading.Event(), memoryview(content)

    def send() -> None:
        while not is_over.is_set():
            for key, _ in unsent.select(0.1):
                peer = cast(socket.socket, key.fileobj)
                try:
                    rest = key.data[peer.send(key.data, socket.MSG_DONTWAIT) :] or (is_endless and whole)
                except ConnectionError:  # It has been closed as stalled.
                    rest = None
                if rest:
                    unsent.modify(peer, selectors.EVENT_WRITE, rest)
                else:
                    unsent.unregister(peer)

    with contextlib.ExitStack() as stack:
        unsent = stack.enter_context(selectors.DefaultSelector())
        for _ in range(connections):
            peer = stack.enter_context(socket.create_connection((host, int(port))))
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_AT_CLOSE)
            unsent.register(peer, selectors.EVENT_WRITE, whole)
        sending = stack.enter_context(ThreadPoolExecutor(1)).submit(send)
        stack.callback(is_over.set)
        time.sleep(_LEAD_S)
        yield
    sending.result()


@contextlib.contextmanager
def _watching_memory(pids: Sequence[int]) -> Iterator[list[int]]:
    is_over, processes, sizes = threading.Event(), [psutil.Process(each) for each in pids], list[int]()

    def watch() -> None:
        while not is_over.wait(0.05):
            sizes.extend(each.memory_info().rss for each in processes)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield sizes
    finally:
        is_over.set()
        thread.join()


def _request(key: int, version: int, body: bytes) -> bytes:
    return struct.pack(">ihhih", 10 + len(body), key, version, 0, -1) + body


def _one_topic(name: str, partitions: Sequence[bytes]) -> bytes:
    return struct.pack(">ih", 1, len(name)) + name.encode() + len(partitions).to_bytes(4) + b"".join(partitions)


def _fetch(topic: str) -> bytes:
    partitions = [struct.pack(">iqi", index, 0, _MB) for index in range(PARTITIONS)]
    return _request(_FETCH, 4, struct.pack(">iiiib", -1, 0, 1, 50 * _MB, 0) + _one_topic(topic, partitions))


def _produce(topic: str) -> bytes:
    batch = bytes(Batch.plain([encode_record(0, None, bytes(_MB))], NO_TIMESTAMP).data.view)
    return _request(
        _PRODUCE, 3, struct.pack(">hhi", -1, 1, 30_000) + _one_topic(topic, [struct.pack(">ii", 0, len(batch)) + batch])
    )
