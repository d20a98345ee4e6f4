"""A Headrace cluster, driven only through `headrace up` and the `cluster.json` that it writes."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import psutil

from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.processes import end, is_alive
from benchmarks.testbed.topics import Topics
from benchmarks.testbed.waiting import wait_until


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


class Headrace:
    """Runs for the length of a `with` block, or from `start` until `stop` or `kill_all`, as often as wanted.

    What the processes print is kept beside the directory, in `DIR.log` and `DIR.out`.
    """

    def __init__(
        self,
        directory: Path,
        brokers: int = 1,
        separate: bool = False,
        settings: Mapping[str, object] | None = None,
        open_files: int | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.directory = directory.absolute()
        self.brokers = brokers
        self.separate = separate
        self.settings = dict(settings or {})
        self.bootstrap = ""
        self._open_files = open_files
        self._variables = os.environ | dict(variables or {})
        self._log_file = Path(f"{self.directory}.log")
        self._output_file = Path(f"{self.directory}.out")
        self._listed: dict[str, ServerProcess] = {}
        # The processes that this object started itself: `up` first, then those that were restarted.
        self._children: list[subprocess.Popen[bytes]] = []
        # Every process of the cluster by pid. A handle, unlike a pid, never comes to mean another process.
        self._handles: dict[int, psutil.Process] = {}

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
        return [pid for pid, handle in self._handles.items() if is_alive(handle)]

    def log_text(self) -> str:
        """The standard error of every process, since the first start."""
        return self._log_file.read_text(errors="replace")

    def leading_controller(self) -> ServerProcess:
        """The process that took the lead last."""
        terms = re.findall(r"node\D+(\d+)\D+Leading the quorum in term (\d+)", self.log_text())
        node_id, _ = max(terms, key=lambda pair: int(pair[1]))
        return next(process for process in self.processes if process.setting("node.id") == node_id)

    def wait_until_healthy(self) -> None:
        topics = Topics(self.bootstrap)
        brokers = sum(each.broker_id is not None and each.pid in self.pids for each in self.processes)
        wait_until(lambda: topics.are_in_sync(brokers), "every replica to be in sync")  # Far cheaper to repeat.
        command = [sys.executable, "-m", "headrace", "cluster", "health", "--dir", str(self.directory)]
        wait_until(lambda: subprocess.run(command, capture_output=True).returncode == 0, "the cluster to be healthy")

    def start(self) -> None:
        """Returns once clients can be served."""
        if self._children:
            raise TestbedError("The cluster has been started already.")
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        self._output_file.write_bytes(b"")
        up = self._spawn(self._up_command())
        try:
            wait_until(lambda: self._is_ready(up), "the line `ready`")
            self._read_cluster_file()
        except BaseException as failure:
            self.kill_all()
            if isinstance(failure, TestbedError):
                raise TestbedError(f"{failure} The log of `headrace up`:\n{self.log_text()}") from None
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
                raise TestbedError(f"`up` exited with status {up.returncode} and left the processes {self.pids}.")
        except TestbedError as failure:
            raise TestbedError(f"{failure} The log:\n{self.log_text()}") from None
        finally:
            self.kill_all()

    def kill(self, name: str) -> None:
        """Sends SIGKILL to one process, and returns once its ports and locks are free."""
        end([self._handles[self._listed[name].pid]], signal.SIGKILL)

    def terminate(self, name: str) -> None:
        """Sends SIGTERM to one process, and returns once it has ended."""
        end([self._handles[self._listed[name].pid]], signal.SIGTERM)

    def pause(self, name: str) -> None:
        """Sends SIGSTOP."""
        self._handles[self._listed[name].pid].suspend()

    def resume(self, name: str) -> None:
        self._handles[self._listed[name].pid].resume()

    def restart(self, name: str, settings: Mapping[str, object] | None = None) -> None:
        """Runs a dead process's command again, from now on with `settings` too. It returns before that serves."""
        process = self._listed[name]
        process = replace(process, command=(*process.command, *_as_options(settings or {})))
        if process.pid in self.pids:
            raise TestbedError(f"{name} is still running.")
        self._listed[name] = replace(process, pid=self._spawn(process.command).pid)

    def kill_all(self) -> None:
        """Sends SIGKILL to every process, and to any child of theirs."""
        doomed = set(self._handles.values())
        for handle in self._handles.values():
            with contextlib.suppress(psutil.NoSuchProcess):
                doomed.update(handle.children(recursive=True))
        end(list(doomed), signal.SIGKILL)
        for child in self._children:
            child.wait()
        self._children.clear()
        self._handles.clear()

    def _up_command(self) -> list[str]:
        command = [sys.executable, "-m", "headrace", "up", "--dir", str(self.directory), "--port", "0"]
        if self.brokers != 1:
            command += ["--brokers", str(self.brokers)]
        if self.separate:
            command.append("--separate")
        return command + _as_options(self.settings)

    def _spawn(self, command: Sequence[str]) -> subprocess.Popen[bytes]:
        if self._open_files is not None:
            command = ["sh", "-c", 'ulimit -n "$0" && exec "$@"', str(self._open_files), *command]
        with self._output_file.open("ab") as output, self._log_file.open("ab") as log:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=log, env=self._variables)
        self._children.append(child)
        self._handles[child.pid] = psutil.Process(child.pid)
        return child

    def _is_ready(self, up: subprocess.Popen[bytes]) -> bool:
        if up.poll() is not None:
            raise TestbedError(f"Headrace exited with status {up.returncode} while starting.")
        return any(line.startswith(b"ready") for line in self._output_file.read_bytes().splitlines())

    def _read_cluster_file(self) -> None:
        cluster = json.loads((self.directory / "cluster.json").read_text())
        self.bootstrap = cluster["bootstrap"]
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


def _as_options(settings: Mapping[str, object]) -> list[str]:
    texts = {key: str(value).lower() if isinstance(value, bool) else value for key, value in settings.items()}
    return [word for key, text in texts.items() for word in ("--set", f"{key}={text}")]
