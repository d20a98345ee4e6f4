"""The brokers of a launched cluster by their ids: which of them run, and whether they serve."""

import subprocess
import sys
from collections.abc import Mapping
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from headrace.testing.errors import ClusterError
from headrace.testing.launch import Launch
from headrace.testing.waiting import wait_until

_PROBE_TIMEOUT_S = 1
_RECOVERY_TIMEOUT_S = 60


class Brokers:
    """Each is one process with a gateway of its own."""

    def __init__(self, launch: Launch, environment: Mapping[str, str]) -> None:
        self._launch = launch
        self._environment = environment
        self._processes = {each.broker_id: each for each in launch.processes if each.broker_id is not None}
        self._addresses = dict(zip(self._processes, launch.bootstrap.split(","), strict=True))
        self._voters = [broker for broker, each in self._processes.items() if "controller" in each.roles]

    def name(self, broker_id: int) -> str:
        if type(broker_id) is not int or broker_id not in self._processes:
            raise ValueError(f"There is no broker {broker_id!r}; the ids are {list(self._processes)}.")
        return self._processes[broker_id].name

    def running(self) -> set[int]:
        return {broker for broker, each in self._processes.items() if self._launch.is_running(each.name)}

    def address(self) -> str:
        """Of one running broker. A client that picked a paused one would wait for it."""
        if not (running := self.running()):
            raise ClusterError("No broker is running.")
        return self._addresses[min(running)]

    def has_quorum(self) -> bool:
        return 2 * len(self.running().intersection(self._voters)) > len(self._voters)

    def require_quorum(self) -> None:
        if not self.has_quorum():
            raise ClusterError(
                f"The cluster has no quorum: a majority of the brokers {self._voters} must run, "
                f"and the running ones are {sorted(self.running())}."
            )

    def wait_until_recovered(self, returned_id: int) -> None:
        """Without a quorum there is nothing to wait for. The broker that completes it waits for the others too."""
        running = self.running() | {returned_id}
        if self.has_quorum():
            self._wait_until_ready(running)  # From here on, what the controller says is about the new process.
            self._wait_until_in_sync(running)
            self._wait_until_ready(running)  # A resumed process may have answered before it knew that it was fenced.

    def _wait_until_ready(self, brokers: set[int]) -> None:
        wait_until(lambda: all(map(self._is_ready, brokers)), f"the brokers {sorted(brokers)} to serve")

    def _is_ready(self, broker_id: int) -> bool:
        process = self._processes[broker_id]
        if not self._launch.is_alive(process.name):
            last_words = "\n".join(self._launch.log_text().splitlines()[-10:])
            raise ClusterError(f"Broker {broker_id} ended before it served. The log ends:\n{last_words}")
        try:
            with closing(HTTPConnection(urlsplit(process.monitoring).netloc, timeout=_PROBE_TIMEOUT_S)) as connection:
                connection.request("GET", "/readyz")
                return connection.getresponse().status == HTTPStatus.OK
        except (OSError, HTTPException):
            return False

    def _wait_until_in_sync(self, brokers: set[int]) -> None:
        command = [sys.executable, "-m", "headrace.testing.recovery", str(self._launch.directory), *map(str, brokers)]
        what = f"the brokers {sorted(brokers)} to be in sync"
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                env=self._environment,
                timeout=_RECOVERY_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise ClusterError(f"Waited {_RECOVERY_TIMEOUT_S} s in vain for {what}.") from None
        if done.returncode != 0:
            raise ClusterError(f"Cannot wait for {what}: {done.stderr.strip()}")
