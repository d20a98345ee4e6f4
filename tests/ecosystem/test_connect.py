"""Two Kafka Connect workers copy a file into a topic and back out, and one takes over when the other is killed."""

import json
import urllib.error
import urllib.request

import pytest

from benchmarks.testbed import Topics
from benchmarks.testbed.java import CONNECT, java_command
from headrace.local.ports import pick_ports
from tests.ecosystem.servers import JVM_OPTIONS, Background, write_properties

pytestmark = pytest.mark.interop

CONFIG = {
    "group.id": "connect",
    "config.storage.topic": "connect-configs",
    "offset.storage.topic": "connect-offsets",
    "status.storage.topic": "connect-status",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    "exactly.once.source.support": "enabled",
    "consumer.isolation.level": "read_committed",
    "plugin.discovery": "service_load",
    "offset.flush.interval.ms": 200,
    "scheduled.rebalance.max.delay.ms": 0,
    "session.timeout.ms": 4000,
    "heartbeat.interval.ms": 200,
    "consumer.session.timeout.ms": 4000,
    "consumer.heartbeat.interval.ms": 200,
}
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Worker:
    def __init__(self, programs, server, directory):
        port = pick_ports(1)
        self.address = f"127.0.0.1:{port}"
        config = CONFIG | {"bootstrap.servers": server.bootstrap, "listeners": f"http://{self.address}"}
        file = write_properties(directory / f"worker-{port}.properties", config)
        main_class = "org.apache.kafka.connect.cli.ConnectDistributed"
        self.process = programs.start(java_command(main_class, file, options=JVM_OPTIONS, jars=CONNECT))

    def ask(self, path, method="GET", body=None):
        """None until the worker can do it: it refuses while it starts, and during a rebalance."""
        data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        try:
            with _HTTP.open(
                urllib.request.Request(f"http://{self.address}{path}", data, headers, method=method)
            ) as reply:
                return json.loads(reply.read() or "null") or {"status": reply.status}
        except urllib.error.URLError as refusal:
            print(method, path, refusal)
            return None

    def running_tasks(self):
        """Each connector's worker."""
        statuses = {name: self.ask(f"/connectors/{name}/status") or {} for name in ("source", "sink")}
        tasks = {name: task for name, status in statuses.items() for task in status.get("tasks", ())}
        assert [task for task in tasks.values() if task["state"] == "FAILED"] == []
        return {name: task["worker_id"] for name, task in tasks.items() if task["state"] == "RUNNING"}

    def offsets(self, connector):
        return [each["offset"] for each in self.ask(f"/connectors/{connector}/offsets")["offsets"]]


def test_a_file_is_copied_once_though_the_sources_worker_is_killed(server, tmp_path):
    source, sink, lines = tmp_path / "source.txt", tmp_path / "sink.txt", []
    source.touch()
    sink.touch()
    topics = Topics(server.bootstrap)
    connectors = {
        "source": {"connector.class": "FileStreamSource", "file": str(source), "topic": "lines"},
        "sink": {"connector.class": "FileStreamSink", "file": str(sink), "topics": "lines"},
    }
    connectors["source"] |= {"exactly.once.support": "required"}
    topics.create("lines", replication_factor=3)

    with Background(tmp_path) as programs:

        def do(worker, *request):
            programs.wait_until(lambda: worker.ask(*request), f"{worker.address} to accept {request}")

        def copy(worker, count):
            """Returns once the sink has committed all that it has written."""
            more = [f"line {number}\n" for number in range(len(lines), len(lines) + count)]
            lines.extend(more)
            with source.open("a") as file:
                file.writelines(more)
            programs.wait_until(lambda: sink.stat().st_size >= source.stat().st_size, "the copy")
            last = topics.read_committed("lines", 1)[0][-1].offset()
            programs.wait_until(lambda: any(each["kafka_offset"] > last for each in worker.offsets("sink")), "a commit")
            assert sink.read_text() == "".join(lines)

        workers = [Worker(programs, server, tmp_path) for _ in range(2)]
        for worker in workers:
            do(worker, "/health")
        for worker, (connector, config) in zip(workers, connectors.items(), strict=True):
            do(worker, f"/connectors/{connector}/config", "PUT", config)
        programs.wait_until(lambda: len(workers[0].running_tasks()) == 2, "both tasks")
        copy(workers[0], 1000)

        hosts = workers[0].running_tasks()
        survivor, victim = sorted(workers, key=lambda worker: worker.address == hosts["source"])
        programs.kill(victim.process)
        programs.wait_until(lambda: list(survivor.running_tasks().values()) == [survivor.address] * 2, "the takeover")
        copy(survivor, 1000)

        assert [f"{record.value().decode()}\n" for record in topics.read_committed("lines", 1)[0]] == lines
        assert survivor.offsets("source") == [{"position": source.stat().st_size}]
        do(survivor, "/connectors/sink/stop", "PUT")
        do(survivor, "/connectors/sink/offsets", "DELETE")
        assert survivor.offsets("sink") == []
