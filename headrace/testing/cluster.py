"""The cluster that an application's tests hold. `docs/pytest.md` is its contract."""

import os
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from headrace.local.cluster_file import MAX_BROKERS
from headrace.testing import topics
from headrace.testing.brokers import Brokers
from headrace.testing.errors import ClusterError
from headrace.testing.launch import Launch, as_texts
from headrace.testing.waiting import wait_until

_DEFAULT_SETTINGS = {"group.initial.rebalance.delay.ms": "0", "monitor.enable": "false"}
_INSTALLED_IN = Path(__file__).parents[2]
_CLUSTER_DEFAULT = -1
_MAX_PARTITIONS = 100_000  # The most that librdkafka asks for.
_NOT_RUNNING = "The cluster is not running: use it in a `with` block, or call `start` first."


class Cluster:
    """Real brokers on free loopback ports, for the length of a `with` block or from `start` until `stop`."""

    def __init__(self, *, brokers: int = 1, settings: Mapping[str, object] | None = None) -> None:
        self._count = _checked_count("brokers", brokers, MAX_BROKERS)
        self._settings = _DEFAULT_SETTINGS | _checked_texts("settings", settings)
        self._running: tuple[Launch, Brokers] | None = None
        self._resources = ExitStack()
        self._last_log = ""

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<Headrace cluster {f'at {self.bootstrap}' if self._running else 'that is not running'}>"

    @property
    def bootstrap(self) -> str:
        """A client's `bootstrap.servers`: `HOST:PORT` of each broker, with commas. Restarts do not change it."""
        return self._launch.bootstrap

    @property
    def broker_ids(self) -> list[int]:
        """From 1 up, whether they run or not."""
        return list(range(1, self._count + 1))

    @property
    def directory(self) -> Path:
        """What the `headrace` commands take as `--dir`."""
        return self._launch.directory

    def log_text(self) -> str:
        """What all brokers have logged. It can still be read after `stop`."""
        return self._launch.log_text() if self._running else self._last_log

    def start(self) -> None:
        """Starts an empty cluster, and returns once clients can be served."""
        if self._running:
            raise ClusterError("The cluster has been started already.")
        with ExitStack() as resources:
            directory = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="headrace-")), "data")
            environment = _environment()
            launch = Launch(directory, self._count, False, self._settings, environment)
            resources.callback(launch.kill_all)  # The data is thrown away, so a clean stop would only take longer.
            launch.start()
            self._running = launch, Brokers(launch, environment)
            self._resources = resources.pop_all()

    def stop(self) -> None:
        """Ends every process and deletes the data. It does nothing if the cluster is not running."""
        with self._resources:
            self._last_log, self._running = self.log_text(), None

    def create_topic(
        self,
        name: str | None = None,
        *,
        partitions: int | None = None,
        replication_factor: int | None = None,
        config: Mapping[str, object] | None = None,
    ) -> str:
        """Returns the name, by default a unique one, once every partition has a leader."""
        if name is None:
            name = f"topic-{uuid.uuid4().hex[:12]}"
        elif not isinstance(name, str):
            raise TypeError(f"A topic's name must be a string, not {name!r}.")
        count = factor = _CLUSTER_DEFAULT
        if partitions is not None:
            count = _checked_count("partitions", partitions, _MAX_PARTITIONS)
        if replication_factor is not None:
            factor = _checked_count("replication_factor", replication_factor, self._count)
        topics.create_topic(self._brokers, name, count, factor, _checked_texts("config", config))
        return name

    def leader(self, topic: str, partition: int = 0) -> int:
        """The id of the running broker that leads the partition. After a fault, this waits for the election."""
        return topics.find_leader(self._brokers, topic, partition)

    def kill_broker(self, broker_id: int) -> None:
        """Crashes the broker with SIGKILL, and returns once it is gone."""
        self._launch.kill(self._living_victim(broker_id))

    def stop_broker(self, broker_id: int) -> None:
        """Has the broker hand over its partitions, with SIGTERM, and returns once it is gone."""
        name = self._living_victim(broker_id)
        self._launch.resume(name)  # A paused process would never act on the signal.
        self._launch.terminate(name)

    def pause_broker(self, broker_id: int) -> None:
        """Freezes the broker with SIGSTOP. Its connections stay open, and nothing answers on them."""
        name = self._living_victim(broker_id)
        if self._launch.is_paused(name):
            raise ClusterError(f"Broker {broker_id} is paused already.")
        self._launch.pause(name)
        wait_until(lambda: self._launch.is_paused(name), f"broker {broker_id} to pause")

    def resume_broker(self, broker_id: int) -> None:
        """Lets a paused broker go on, and returns as `restart_broker` does."""
        name = self._living_victim(broker_id)
        if not self._launch.is_paused(name):
            raise ClusterError(f"Broker {broker_id} is not paused.")
        self._launch.resume(name)
        self._brokers.wait_until_recovered(broker_id)

    def restart_broker(self, broker_id: int) -> None:
        """Starts the broker on its old data and ports, after `stop_broker` if it is alive.

        Returns once every running broker serves and is in sync, or at once while too few run for a quorum.
        """
        name = self._victim(broker_id)
        if self._launch.is_alive(name):
            self.stop_broker(broker_id)
        self._launch.restart(name)
        self._brokers.wait_until_recovered(broker_id)

    @property
    def _launch(self) -> Launch:
        if self._running is None:
            raise ClusterError(_NOT_RUNNING)
        return self._running[0]

    @property
    def _brokers(self) -> Brokers:
        if self._running is None:
            raise ClusterError(_NOT_RUNNING)
        return self._running[1]

    def _victim(self, broker_id: int) -> str:
        return self._brokers.name(broker_id)

    def _living_victim(self, broker_id: int) -> str:
        name = self._victim(broker_id)
        if not self._launch.is_alive(name):
            raise ClusterError(f"Broker {broker_id} is down; `restart_broker` starts it.")
        return name


class SharedCluster(Cluster):
    """One that later tests rely on."""

    def _victim(self, broker_id: int) -> str:
        raise ClusterError("Other tests need the shared cluster's broker. To disturb one, use `headrace_cluster`.")


def _environment() -> dict[str, str]:
    """The application's variables are not meant for the brokers, nor are its modules, which may include a `gateway`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("HEADRACE_", "OTEL_"))}
    if path := inherited.get("PYTHONPATH"):
        inherited["PYTHONPATH"] = os.pathsep.join([str(_INSTALLED_IN), path])
    return inherited | {"PYTHONSAFEPATH": "1"}


def _checked_count(argument: str, value: int, most: int) -> int:
    if type(value) is not int:
        raise TypeError(f"`{argument}` must be an integer, not {value!r}.")
    if not 1 <= value <= most:
        raise ValueError(f"`{argument}` must be from 1 to {most}, not {value}.")
    return value


def _checked_texts(argument: str, given: Mapping[str, object] | None) -> dict[str, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"`{argument}` must be a mapping of names to values, not {given!r}.")
    for key, value in given.items():
        if not isinstance(key, str) or not isinstance(value, str | int | float):
            raise TypeError(f"`{argument}` maps names to strings, numbers or booleans, not {key!r} to {value!r}.")
    return as_texts(given)
