"""`headrace up`, whose own listener keeps the broker view, and gateways of the agent view that come and go."""

import contextlib
import sys
import urllib.request
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.testbed import Headrace, wait_until
from headrace.local.ports import HOST, pick_ports
from headrace.testing.launch import ServerProcess, as_texts
from tests.conftest import DISKLESS, SETTINGS
from tests.wire import Wire

_FIRST_ID = 211
STORAGES = {"replicated": {}, "diskless": DISKLESS}

_QUICK = {"diskless.flush.interval.ms": 20, "offsets.topic.num.partitions": 4}
_OWN_TO_EACH_NODE = ("log.dirs=", "broker.rack=", "http.listener=", "console.listener=")


@dataclass(frozen=True)
class Agent:
    """A gateway with three listeners. The balanced one expects PROXY headers."""

    id: int
    zone: str
    first_port: int

    name = property(lambda self: f"gateway-{self.id}")
    direct = property(lambda self: f"{HOST}:{self.first_port}")
    zonal = property(lambda self: f"{HOST}:{self.first_port + 1}")
    balanced = property(lambda self: f"{HOST}:{self.first_port + 2}")
    internal = property(lambda self: f"{HOST}:{self.first_port + 3}")
    monitoring_port = property(lambda self: self.first_port + 5)
    monitoring = property(lambda self: f"http://{HOST}:{self.monitoring_port}")

    def is_ready(self):
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{self.monitoring}/readyz", timeout=30):
            return True
        return False

    def produced(self):
        """The records that it has acknowledged, by topic."""
        return _counts(f"{self.monitoring}/metrics", "headrace_topic_produced_records_total", "topic")

    def fetched(self):
        """The bytes that it has sent to consumers, by topic."""
        return _counts(f"{self.monitoring}/metrics", "headrace_topic_fetched_bytes_total", "topic")

    def errors(self):
        """How many it has answered with, by API."""
        return _counts(f"{self.monitoring}/metrics", "headrace_request_errors_total", "api")


def _counts(url, metric, label=None):
    with urllib.request.urlopen(url, timeout=30) as response:
        lines = [each for each in response.read().decode().splitlines() if each.startswith(metric)]
    samples = [each for family in text_string_to_metric_families("\n".join(lines)) for each in family.samples]
    return {each.labels.get(label): each.value for each in samples if each.value}


def wire_to(address, client_id="wire", header=b""):
    wire = Wire(address)
    wire.client_id = client_id
    wire.socket.sendall(header)
    return wire


class Fleet(Headrace):
    def __init__(self, directory, zones, brokers=1, separate=False, settings=None, spare_zones=()):
        """It has a gateway for each of `zones`. Those of `spare_zones` wait for `launch`."""
        super().__init__(directory / "data", brokers, separate, SETTINGS | _QUICK | (settings or {}))
        self.agents = [Agent(_FIRST_ID + n, z, pick_ports(6)) for n, z in enumerate([*zones, *spare_zones])]
        self.balancer_port = pick_ports(1)
        self.own_settings = {each: {} for each in self.agents}
        self._at_start = self.agents[: len(zones)]

    def __enter__(self):
        self.start()
        try:
            self.launch(*self._at_start)
        except BaseException:
            self.kill_all()
            raise
        return self

    def __exit__(self, *exception):
        self.kill_all()
        assert "Traceback" not in self.log_text(), self.log_text()

    @property
    def direct(self):
        return ",".join(each.direct for each in self.agents)

    @property
    def live_agents(self):
        return [each for each in self.agents if each.name in self._listed and self.is_alive(each.name)]

    def agent(self, node_id):
        return next(each for each in self.agents if each.id == node_id)

    def _command_of(self, agent):
        shared = [each for each in self.processes[0].command[6::2] if not each.startswith(_OWN_TO_EACH_NODE)]
        own = {
            "node.id": agent.id,
            "broker.rack": agent.zone,
            "internal.listener": agent.internal,
            "monitoring.listener": f"{HOST}:{agent.monitoring_port}",
            "listeners": f"DIRECT://{agent.direct},ZONAL://{agent.zonal},BALANCED://{agent.balanced}",
            "advertised.listeners": f"BALANCED://localhost:{self.balancer_port}",
            "agent.listeners": "DIRECT",
            "agent.zonal.listeners": "ZONAL",
            "agent.balanced.listeners": "BALANCED",
            "proxy.protocol.listeners": "BALANCED",
        }
        assignments = [*shared, *map("=".join, as_texts(own | self.own_settings[agent]).items())]
        return (sys.executable, "-m", "headrace", "run", "gateway", *(w for a in assignments for w in ("--set", a)))

    def launch(self, *agents):
        """Returns once they serve, and every gateway knows of them."""
        for each in agents:
            command = self._command_of(each)
            pid = self._spawn(command).pid
            self._listed[each.name] = ServerProcess(each.name, ("gateway",), None, pid, command, each.monitoring)
        for each in agents:
            wait_until(lambda each=each: each.is_ready() or not self.is_alive(each.name), f"{each.name} to serve")
            assert self.is_alive(each.name), self.log_text()
        # A gateway asks the controller about a topic that it does not know. Metadata would also take a lease.
        absent = [{"name": "absent", "partitions": [{"partition_index": 0}]}]
        for each in self.live_agents:
            with Wire(each.direct) as wire:
                wire.call("list_offsets", replica_id=-1, topics=absent)

    def start_stopping(self, agent):
        """Sends SIGTERM, and returns the process."""
        process = next(each for each in self._children if each.pid == self._listed[agent.name].pid)
        process.terminate()
        return process

    def has_quorum(self, name):
        return _counts(f"{self._listed[name].monitoring}/metrics", "headrace_quorum_has_leader") == {None: 1}
