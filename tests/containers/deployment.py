"""The shipped Compose file on a real engine, under a name and ports of its own, and the harm that tests do to it."""

import json
import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import docker
import requests
from testcontainers.compose import DockerCompose

from benchmarks.testbed import wait_until
from benchmarks.testbed.processes import run
from headrace.local.ports import pick_ports

DOCKER_DIRECTORY = Path(__file__).parents[2] / "docker"
_LOOK_INTERVAL_S = 0.3
_COUNTS = {"controller": 3, "data-plane": 3, "group-coordinator": 2, "txn-coordinator": 2, "gateway": 2}
BY_ROLE = {role: [f"{role}-{n + 1}" for n in range(count)] for role, count in _COUNTS.items()}
PROCESSES = [name for names in BY_ROLE.values() for name in names] + ["operations-1"]


class Deployment:
    """Containers are named by their services. A test starts them, and leaving the `with` block removes them."""

    def __init__(self, directory, variables, env_files=()):
        self._project = f"headrace-test-{uuid.uuid4().hex[:8]}"
        self.network = f"{self._project}_default"
        first = pick_ports(20)
        self.bootstrap = f"127.0.0.1:{first},127.0.0.1:{first + 8}"
        self.ports = {"JAEGER_PORT": first + 16, "OTLP_PORT": first + 17, "PROMETHEUS_PORT": first + 18}
        self.ports["CONSOLE_PORT"] = first + 19
        variables = variables | self.ports | {"COMPOSE_PROJECT_NAME": self._project}
        variables |= {"GATEWAY_1_PORTS": f"{first}-{first + 7}", "GATEWAY_2_PORTS": f"{first + 8}-{first + 15}"}
        env_file = directory / "test.env"
        env_file.write_text("".join(f"{key}={value}\n" for key, value in variables.items()))
        self._compose = DockerCompose(DOCKER_DIRECTORY, env_file=[*env_files, str(env_file)])
        self._engine = docker.from_env(max_pool_size=len(PROCESSES))

    def __enter__(self):
        return self

    def __exit__(self, failure, *details):
        try:
            log = self.compose("logs")
            print(log)  # pytest shows it if the test has failed.
            assert failure or "Traceback" not in log
        finally:
            self.compose("--profile", "*", "down", "--volumes", "--timeout", "0")

    def up(self):
        """Returns once every container passes its health check."""
        self._compose.start()

    def compose(self, *arguments):
        return run(["env", "-C", DOCKER_DIRECTORY, *self._compose.docker_compose_command(), *arguments], timeout_s=240)

    def container(self, name):
        return self._engine.containers.get(f"{self._project}-{name}-1")

    def address(self, name):
        return self.container(name).attrs["NetworkSettings"]["Networks"][self.network]["IPAddress"]

    def log(self, name):
        """The messages. It fails if a line is not JSON."""
        return [json.loads(line)["message"] for line in self.container(name).logs().splitlines()]

    def headrace(self, name, *arguments):
        """Runs the command in a running container, and returns its status and all that it printed."""
        status, output = self.container(name).exec_run(["headrace", *arguments])
        return status, output.decode()

    def metrics(self, name):
        """By series, as `/metrics` writes it. This costs far less than a command does."""
        text = requests.get(f"http://{self.address(name)}:19094/metrics", timeout=30).text
        return {series: float(value) for series, value in re.findall(r"(?m)^(headrace_\S+) (\S+)$", text)}

    def leading_controller(self):
        return self.wait_for_leader(lambda metrics: True, "a controller to lead")

    def wait_for_leader(self, holds, what):
        """Returns the leading controller, once its metrics satisfy `holds`. Every controller must be running."""
        found = []

        def look():
            for name in BY_ROLE["controller"]:
                with suppress(requests.ConnectionError):  # It is still starting.
                    if (metrics := self.metrics(name))["headrace_quorum_is_leader"] and holds(metrics):
                        found.append(name)
            return found or time.sleep(_LOOK_INTERVAL_S)

        wait_until(look, what)
        return found[0]

    def wait_until_healthy(self):
        """The leader hears every voter, no node is fenced, and every replica is in sync."""

        def is_healthy(metrics):
            return (
                all(value < 1 for series, value in metrics.items() if "voter_silence" in series)
                and not any(value for series, value in metrics.items() if 'state="fenced"' in series)
                and metrics["headrace_partitions_under_replicated"] == metrics["headrace_partitions_offline"] == 0
            )

        self.wait_for_leader(is_healthy, "the cluster to be healthy")

    def each(self, names, act):
        """Does something to these containers at the same time."""
        with ThreadPoolExecutor(len(names)) as pool:
            return list(pool.map(lambda name: act(self.container(name)), names))

    def disconnect(self, name):
        self._engine.api.disconnect_container_from_network(self.container(name).id, self.network)

    def connect(self, name):
        self._engine.api.connect_container_to_network(self.container(name).id, self.network, aliases=[name])

    def recreate(self, names):
        """Replaces stopped containers with new ones on the same volumes, and starts those in this order."""
        self.compose("up", "--no-start", "--no-deps", "--force-recreate", *names)
        for name in names:
            self.container(name).start()

    def remove_volume(self, name):
        self._engine.api.remove_volume(f"{self._project}_{name}")
