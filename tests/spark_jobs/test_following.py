"""The log as a stream, and as it is read while controllers fail."""

import json
import os
import select
import signal
import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import pytest

from benchmarks.testbed import Headrace, wait_until
from spark_jobs.source import FORMAT
from tests.quorum import history
from tests.spark_jobs.running import command_of, rows
from tests.wire import Wire

pytestmark = pytest.mark.timeout(600)


@contextmanager
def following(cluster, out):
    command = command_of("audit", "--follow", "--interval", 0.2, "--dir", cluster.directory, "--out", out)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as audit:
        try:
            yield audit
        finally:
            if audit.poll() is None:
                os.killpg(audit.pid, signal.SIGKILL)


def next_summary(audit):
    return "".join(iter(lambda: "" if (line := audit.stdout.readline()).startswith("The report") else line, ""))


@pytest.mark.lengthy
def test_following_neither_repeats_nor_skips_across_a_crash_and_stops_at_a_rewritten_history(tmp_path):
    out = tmp_path / "out"
    with Headrace(tmp_path / "data") as cluster, Wire(cluster.bootstrap) as wire:
        with following(cluster, out):
            wait_until(lambda: (out / "checkpoint/commits/0").exists(), "the first batch", timeout_s=180)
            wire.create("during")
            wait_until(lambda: (out / "checkpoint/offsets/1").exists(), "the second batch to begin")
        wire.create("between")

        with following(cluster, out) as audit:
            assert "no findings" in next_summary(audit)
            wire.call("delete_topics", topics=[{"name": "during"}])
            assert "Topic during was deleted." in next_summary(audit)

            expected = [(entry.offset, index) for entry in history(cluster) for index in range(len(entry.records))]
            assert sorted((row["offset"], row["index"]) for row in rows(out / "records")) == expected
            wait_until(lambda: json.loads((out / "_audit.json").read_text())["head"]["offset"] == expected[-1][0], "it")

            cluster.kill_all()
            (cluster.directory / "node-1").rename(tmp_path / "former")
            cluster.start()

            assert "no longer holds the entry that an earlier audit saw" in next_summary(audit)
            assert audit.wait() == 1
    assert len(rows(out / "records-before-rewrite")) == len(expected)


def test_a_read_survives_the_loss_of_the_controller_that_serves_it(spark, tmp_path):
    """The read goes through a relay, which kills its voter once part of the log has passed."""
    throttled = {"leader.replication.throttled.replicas": ",".join(f"{each}:1" for each in range(3000))}
    with Headrace(tmp_path / "data", 3) as cluster, Wire(cluster.bootstrap) as wire:
        for number in range(30):
            wire.create(f"wide-{number}", 1, 3, throttled)
        expected = [entry.offset for entry in history(cluster)]
        addresses = {each.name: each.setting("internal.listener") for each in cluster.processes}
        killed = []

        def kill_once(name):
            if not killed:
                killed.append(name)
                cluster.kill(name)

        with ExitStack() as relays:
            voters = [relays.enter_context(relay(to, partial(kill_once, name))) for name, to in addresses.items()]
            options = {"voters": ",".join(voters), "secret": (cluster.directory / "secret").read_text()}
            log = spark.read.format(FORMAT).options(**options, partitions=1, end_offset=len(expected)).load()

            assert [row.offset for row in log.where("index = 0").select("offset").collect()] == expected
        assert killed
        cluster.kill_all()


@contextmanager
def relay(address, in_mid_read):
    host, port = address.split(":")

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection((host, int(port))) as voter:
                other, served_bytes = {self.request: voter, voter: self.request}, 0
                while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                    served_bytes += len(data) if source is voter else 0
                    if served_bytes > 64_000:  # Half a page, which has a connection to itself.
                        in_mid_read()
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer((host, 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"{host}:{server.server_address[1]}"
        server.shutdown()
