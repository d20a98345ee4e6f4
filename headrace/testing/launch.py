"""The processes of a cluster, driven only through `headrace up` and the `cluster.json` that it writes."""

import contextlib
import json
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import psutil

from headrace.local.cluster_file import CLUSTER_FILE
from headrace.testing.errors import ClusterError
from headrace.testing.processes import ProcessGroup, end, is_alive
from headrace.testing.waiting import wait_until


@dataclass(frozen=True)
class ServerProcess:
    """One entry of `cluster.json`."""

    name: str
    roles: tuple[str, ...]
    broker_id: int | None
    pid: int
    command: tuple[str, ...]
    monitoring: str

    def setting(self, key: str) -> str:
        return next(word.removeprefix(f"{key}=") for word in self.command if word.startswith(f"{key}="))


class Launch:
    """Runs for the length of a `with` block, or from `start` until `stop` or `kill_all`, as often as wanted.

    What the processes print is kept beside the directory, in `DIR.log` and `DIR.out`.
    """

    def __init__(
        self,
        directory: Path,
        brokers: int,
        separate: bool,
        settings: Mapping[str, object],
        environment: Mapping[str, str],
        wrapper: Sequence[str] = (),
    ) -> None:
        """`wrapper` goes before each command, and must `exec` it."""
        self.directory = directory.absolute()
        self.brokers = brokers
        self.separate = separate
        self.settings = dict(settings)
        self.bootstrap = ""
        self.http = ""
        self.console = ""
        self.options: list[str] = []
        """Further ones for `up`."""
        self._environment = environment
        self._wrapper = wrapper
        self._log_file = Path(f"{self.directory}.log")
        self._output_file = Path(f"{self.directory}.out")
        self._listed: dict[str, ServerProcess] = {}
        # The processes that this object started itself: `up` first, then those that were restarted.
        self._children: list[subprocess.Popen[bytes]] = []
        # Every process of the cluster by pid. A handle, unlike a pid, never comes to mean another process.
        self._handles: dict[int, psutil.Process] = {}
        self._group: ProcessGroup | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def processes(self) -> list[ServerProcess]:
        """What `cluster.json` lists, dead or alive, each with its latest pid."""
        return list(self._listed.values())

    @property
    def pids(self) -> list[int]:
        """The live server processes, `up` itself among them."""
        handles = self._handles.copy()  # Another thread may be restarting a process.
        return [pid for pid, handle in handles.items() if is_alive(handle)]

    def log_text(self) -> str:
        """The standard error of every process, since the first start."""
        return self._log_file.read_text(errors="replace")

    def is_running(self, name: str) -> bool:
        """Whether the process is alive and not paused."""
        return self.is_alive(name) and not self.is_paused(name)

    def is_alive(self, name: str) -> bool:
        return self._listed[name].pid in self.pids

    def is_paused(self, name: str) -> bool:
        try:
            return self.is_alive(name) and self._handle(name).status() == psutil.STATUS_STOPPED
        except psutil.NoSuchProcess:
            return False

    def start(self) -> None:
        """Returns once clients can be served."""
        if self._children:
            raise ClusterError("The cluster has been started already.")
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        self._output_file.write_bytes(b"")
        try:
            up = self._spawn(self._up_command())
            wait_until(lambda: self._is_ready(up), "the line `ready`")
            self.read_cluster_file()
        except BaseException as failure:
            self.kill_all()
            if isinstance(failure, ClusterError):
                raise ClusterError(f"{failure} The log of `headrace up`:\n{self.log_text()}") from None
            raise

    def stop(self) -> None:
        """Sends SIGTERM, and fails unless that stops the cluster cleanly. No process is left either way."""
        if not self._children:
            return
        up = self._children[0]
        try:
            if up.poll() is not None:
                end(list(self._handles.values()), signal.SIGTERM)
                return
            # `up` does not know the restarted processes, but it must stop all of the others.
            end([self._handles[child.pid] for child in self._children], signal.SIGTERM)
            if up.wait() != 0 or self.pids:
                raise ClusterError(f"`up` exited with status {up.returncode} and left the processes {self.pids}.")
        except ClusterError as failure:
            raise ClusterError(f"{failure} The log:\n{self.log_text()}") from None
        finally:
            self.kill_all()

    def kill(self, name: str) -> None:
        """Sends SIGKILL to one process, and returns once its ports and locks are free."""
        end([self._handle(name)], signal.SIGKILL)

    def terminate(self, name: str) -> None:
        """Sends SIGTERM to one process, and returns once it has ended."""
        end([self._handle(name)], signal.SIGTERM)

    def pause(self, name: str) -> None:
        """Sends SIGSTOP."""
        self._handle(name).suspend()

    def resume(self, name: str) -> None:
        self._handle(name).resume()

    def restart(self, name: str, settings: Mapping[str, object] | None = None) -> None:
        """Runs a dead process's command again, from now on with `settings` too. It returns before that serves."""
        process = self._listed[name]
        process = replace(process, command=(*process.command, *_as_options(settings or {})))
        if self.is_alive(name):
            raise ClusterError(f"{name} is still running.")
        self._listed[name] = replace(process, pid=self._spawn(process.command).pid)

    def kill_all(self) -> None:
        """Sends SIGKILL to every process, and to any child of theirs."""
        doomed = set(self._handles.values())
        for handle in self._handles.values():
            with contextlib.suppress(psutil.NoSuchProcess):
                doomed.update(handle.children(recursive=True))
        if self._group is not None:
            self._group.kill()
            self._group = None
        end(list(doomed), signal.SIGKILL)
        for child in self._children:
            child.wait()
        self._children.clear()
        self._handles.clear()

    def _handle(self, name: str) -> psutil.Process:
        return self._handles[self._listed[name].pid]

    def _up_command(self) -> list[str]:
        command = [sys.executable, "-m", "headrace", "up", "--dir", str(self.directory), "--port", "0"]
        if self.brokers != 1:
            command += ["--brokers", str(self.brokers)]
        if self.separate:
            command.append("--separate")
        return command + self.options + _as_options(self.settings)

    def _spawn(self, command: Sequence[str]) -> subprocess.Popen[bytes]:
        self._group = self._group or ProcessGroup()
        with self._output_file.open("ab") as output, self._log_file.open("ab") as log:
            child = subprocess.Popen(
                [*self._wrapper, *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                env=self._environment,
                process_group=self._group.id,
            )
        self._children.append(child)
        self._handles[child.pid] = psutil.Process(child.pid)
        return child

    def _is_ready(self, up: subprocess.Popen[bytes]) -> bool:
        if up.poll() is not None:
            raise ClusterError(f"Headrace exited with status {up.returncode} while starting.")
        return any(line.startswith(b"ready") for line in self._output_file.read_bytes().splitlines())

    def read_cluster_file(self) -> None:
        """It changes when the cluster is scaled."""
        cluster = json.loads((self.directory / CLUSTER_FILE).read_text())
        self.bootstrap, self.http, self.console = cluster["bootstrap"], cluster["http"], cluster["console"]
        self._listed = {
            entry["name"]: ServerProcess(
                entry["name"],
                tuple(entry["roles"]),
                entry["broker_id"],
                entry["pid"],
                tuple(entry["command"]),
                entry["monitoring"],
            )
            for entry in cluster["processes"]
        }
        self._handles.update({process.pid: psutil.Process(process.pid) for process in self.processes})


def as_texts(settings: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.items()}


def _as_options(settings: Mapping[str, object]) -> list[str]:
    return [word for key, text in as_texts(settings).items() for word in ("--set", f"{key}={text}")]
