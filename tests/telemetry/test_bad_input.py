"""What callers and odd `OTEL_*` variables must not be able to do to a process."""

import asyncio
import socket
import struct
from contextlib import ExitStack

import pytest
import uvloop

from benchmarks.testbed import Headrace, wait_until
from benchmarks.testbed.collector import Collector
from benchmarks.testbed.metrics import total
from headrace.server import monitoring
from headrace_core.net.addresses import split_address
from headrace_core.net.sockets import listen
from tests.members import GroupWire
from tests.telemetry.watching import PROMPT, get
from tests.wire import PartitionWire

_OPEN_FILES = 256
_ODD = {"OTEL_EXPORTER_OTLP_COMPRESSION": "none", "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer a%2Cb, zone=1,"}


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def cluster(collector, tmp_path_factory):
    directory, variables = tmp_path_factory.mktemp("abused") / "data", collector.variables() | PROMPT | _ODD
    settings = {"offsets.topic.num.partitions": 1}
    with Headrace(directory, settings=settings, open_files=_OPEN_FILES, variables=variables) as cluster:
        assert get(f"{cluster.processes[0].monitoring}/healthz")[0] == 200
        yield cluster
    assert "Traceback" not in cluster.log_text()


def call(cluster):
    return socket.create_connection(split_address(cluster.processes[0].monitoring.removeprefix("http://")), 30)


def test_idle_callers_starve_neither_the_logs_nor_a_probe(cluster, name):
    with PartitionWire.created(cluster.bootstrap, name) as partition, ExitStack() as idle:
        for _ in range(2 * _OPEN_FILES):
            idle.enter_context(call(cluster))

        assert get(f"{cluster.processes[0].monitoring}/readyz")[0] == 200
        partition.write(b"needs a new file")


def test_scrapes_whose_callers_have_left_are_not_made():
    reads = 0

    async def abandon_scrapes():
        may_answer = asyncio.Event()

        async def read():
            nonlocal reads
            reads += 1
            await may_answer.wait()
            return []

        with listen("127.0.0.1", 0) as listener:
            serving = asyncio.create_task(monitoring.serve(listener, lambda: None, read))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            for count in range(20):
                with socket.create_connection(listener.getsockname()) as caller:
                    caller.sendall(b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n")
                    await asyncio.to_thread(get, f"{url}/healthz")  # By then the scrape has been read.
                    caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", count % 2, 0))  # Resets.
            await asyncio.to_thread(get, f"{url}/healthz")
            may_answer.set()
            assert (await asyncio.to_thread(get, f"{url}/metrics"))[0] == 200
            serving.cancel()
            await asyncio.wait([serving])

    uvloop.run(abandon_scrapes())

    assert reads == 2  # The one that was under way, and the last.


@pytest.mark.parametrize(
    "rest",
    [
        b"Authorization: Bearer private\x01\r\n\r\n",
        b"Expect: private\xff\r\n\r\n",
        b"Content-Encoding: gzip\r\nContent-Length: 7\r\n\r\nprivate",
    ],
)
def test_a_malformed_request_is_answered_and_not_logged(cluster, rest):
    before = cluster.log_text()
    with call(cluster) as caller:
        caller.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n" + rest)
        assert caller.makefile("rb").read().startswith(b"HTTP/1.")

    assert "Traceback" not in cluster.log_text().removeprefix(before)


@pytest.mark.parametrize("offset", [-1, -(2**63)])
def test_a_negative_offset_has_no_lag(cluster, collector, name, offset):
    with PartitionWire.created(cluster.bootstrap, name), GroupWire(cluster.bootstrap, name) as group:
        assert group.commit(name, offset) == "NONE"

    assert total(cluster, "headrace_group_lag", group=name) is None
    collector.metrics.clear()
    wait_until(lambda: collector.metrics, "another export")


def test_a_variable_that_nothing_needs_does_not_fail_the_first_probe(tmp_path):
    with Headrace(tmp_path / "data", variables={"OTEL_METRICS_EXEMPLAR_FILTER": "unknown"}) as cluster:
        assert total(cluster, "headrace_ready") == 1
