"""The cluster under test, and the long-running Java programs that use it."""

import contextlib
import os
import subprocess
from pathlib import Path

from benchmarks.testbed import ApacheKafka, Headrace, TestbedError, wait_until
from benchmarks.testbed.java import QUICK_START, STREAMS, program_command

IS_APACHE_KAFKA = os.environ.get("ECOSYSTEM_SERVER") == "apache-kafka"
JVM_OPTIONS = (*QUICK_START, "-Xmx512m", "-Dlog4j2.level=WARN")

_SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.min.session.timeout.ms": 500,
    "auto.leader.rebalance.enable": "false",
}
_FOR_KAFKA = _SETTINGS | {"group.consumer.min.heartbeat.interval.ms": 200}
_FOR_KAFKA |= {"default.replication.factor": 3, "min.insync.replicas": 2}
_FOR_KAFKA |= {"offsets.topic.num.partitions": 3, "transaction.state.log.num.partitions": 3}


@contextlib.contextmanager
def three_brokers(directory):
    kind, settings = (ApacheKafka, _FOR_KAFKA) if IS_APACHE_KAFKA else (Headrace, _SETTINGS)
    with kind(directory / "data", brokers=3, settings=settings) as cluster:
        yield cluster
    assert "Traceback" not in cluster.log_text()


def streams_command(*arguments):
    source = Path(__file__).with_name("java") / "Totals.java"
    return program_command(source, *arguments, options=JVM_OPTIONS, jars=STREAMS)


def write_properties(path, properties):
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    return path


class Background:
    """Processes that run until they are killed, at the latest when the `with` block ends. They share one log."""

    def __init__(self, directory):
        self._log_file = directory / "programs.log"
        self._running = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in list(self._running):
            self.kill(process)
        print(self.log_text()[-20_000:])  # pytest shows it if the test has failed.

    def start(self, command):
        with self._log_file.open("ab") as log:
            self._running.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log))
        return self._running[-1]

    def kill(self, process):
        self._running.remove(process)
        process.kill()
        process.wait()

    def log_text(self):
        return self._log_file.read_text(errors="replace")

    def wait_until(self, condition, what):
        """Fails as soon as one of the processes ends by itself."""

        def holds():
            if any(process.poll() is not None for process in self._running):
                raise TestbedError(f"A program exited before {what}.")
            return condition()

        wait_until(holds, what, timeout_s=90)
