"""A cluster of Apache Kafka's combined broker and controller nodes."""

import base64
import contextlib
import socket
import subprocess
import time
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.java import QUICK_START, java_command
from benchmarks.testbed.processes import run
from benchmarks.testbed.topics import client_config
from benchmarks.testbed.waiting import wait_until

_HOST = "127.0.0.1"
_JVM_OPTIONS = ("-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-Dlog4j2.level=WARN")


@dataclass(frozen=True)
class _Node:
    node_id: int
    directory: Path
    client_address: str
    controller_address: str

    @property
    def properties_file(self) -> Path:
        return self.directory / "server.properties"

    @property
    def log_file(self) -> Path:
        return self.directory / "server.log"


class ApacheKafka:
    """Runs for the length of a `with` block, in a directory that it has not used before."""

    def __init__(
        self, directory: Path, brokers: int = 1, settings: Mapping[str, object] | None = None, keys: Path | None = None
    ) -> None:
        """With `keys`, a folder that `headrace certs` has written, its clients use TLS."""
        self.start_up_s = 0.0
        """From the launch of the formatted nodes until all answer."""
        self._keys = keys
        self.directory = directory.absolute()
        self._brokers = brokers
        self._settings = settings or {}
        self._nodes: list[_Node] = []
        self._jvms: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self._kill()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._kill()

    @property
    def bootstrap(self) -> str:
        return ",".join(node.client_address for node in self._nodes)

    @property
    def pids(self) -> list[int]:
        return [jvm.pid for jvm in self._jvms]

    def log_text(self) -> str:
        return "".join(node.log_file.read_text(errors="replace") for node in self._nodes)

    def _start(self) -> None:
        addresses = iter(_free_addresses(2 * self._brokers))
        self._nodes = [
            _Node(node_id, self.directory / f"node-{node_id}", next(addresses), next(addresses))
            for node_id in range(1, self._brokers + 1)
        ]
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda node: self._format(node, cluster_id), self._nodes))
        launched_s = time.monotonic()
        for node in self._nodes:
            with node.log_file.open("wb") as log:
                command = java_command("kafka.Kafka", node.properties_file, options=_JVM_OPTIONS)
                self._jvms.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log))
        # Refused connections are expected meanwhile, so the client is told to log nothing.
        config = client_config(self.bootstrap, authority=self._keys and self._keys / "ca.pem")
        admin = AdminClient(config | {"log_level": 0, "reconnect.backoff.ms": 20, "reconnect.backoff.max.ms": 20})
        wait_until(lambda: self._lists_every_broker(admin), "Apache Kafka to start", timeout_s=120)
        self.start_up_s = time.monotonic() - launched_s

    def _format(self, node: _Node, cluster_id: str) -> None:
        node.directory.mkdir(parents=True)
        node.properties_file.write_text("".join(f"{key}={value}\n" for key, value in self._properties(node).items()))
        arguments = ("format", f"--cluster-id={cluster_id}", f"--config={node.properties_file}")
        run(java_command("kafka.tools.StorageTool", *arguments, options=QUICK_START))

    def _properties(self, node: _Node) -> dict[str, object]:
        factor, min_isr = min(self._brokers, 3), min(self._brokers, 2)
        return {
            "process.roles": "broker,controller",
            "node.id": node.node_id,
            "log.dirs": node.directory / "data",
            "listeners": f"PLAINTEXT://{node.client_address},CONTROLLER://{node.controller_address}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{peer.node_id}@{peer.controller_address}" for peer in self._nodes),
            "offsets.topic.replication.factor": factor,
            "transaction.state.log.replication.factor": factor,
            "transaction.state.log.min.isr": min_isr,
            "share.coordinator.state.topic.replication.factor": factor,
            "share.coordinator.state.topic.min.isr": min_isr,
            # By default a deleted topic keeps its disk for a minute. The delay is also the period of the task that
            # deletes, so zero would cost Kafka CPU.
            "log.segment.delete.delay.ms": 200,
            "log.initial.task.delay.ms": 200,
            **(_tls_properties(self._keys) if self._keys else {}),
            **self._settings,
        }

    def _lists_every_broker(self, admin: AdminClient) -> bool:
        if any(jvm.poll() is not None for jvm in self._jvms):
            raise TestbedError(f"Apache Kafka exited while starting:\n{self.log_text()}")
        try:
            return len(admin.list_topics(timeout=0.5).brokers) == self._brokers
        except KafkaException:
            return False

    def _kill(self) -> None:
        # The directory is never started again, so a controlled shutdown would only cost time.
        for jvm in self._jvms:
            jvm.kill()
        for jvm in self._jvms:
            jvm.wait()
        self._jvms.clear()


def _tls_properties(keys: Path) -> dict[str, object]:
    return {
        "listener.security.protocol.map": "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "PLAINTEXT",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.pem",
    }


def _free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        return [f"{_HOST}:{listener.getsockname()[1]}" for listener in sockets]
