"""Ending operating-system processes, and making sure that none outlives this one."""

import contextlib
import signal
import subprocess
from collections.abc import Sequence

import psutil

from headrace.testing.waiting import wait_until


class ProcessGroup:
    """Its members are killed on `kill`, or when this process ends in any way, SIGKILL included.

    A shell leads the group, and waits for a line or for the end of a pipe from here. A terminal's Ctrl-C does not
    reach the group, so a cluster still serves while its clients are torn down.
    """

    def __init__(self) -> None:
        # The kernel sends SIGHUP to a group that loses its parent while a member is paused.
        script = "trap '' HUP; read -r _; kill -s KILL 0"
        self._leader = subprocess.Popen(
            ["/bin/sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.id = self._leader.pid

    def kill(self) -> None:
        self._leader.communicate(b"\n")  # Closing would not do: a fork of this process holds the pipe open too.


def is_alive(process: psutil.Process) -> bool:
    """Whether the process may still hold a port or a lock."""
    try:
        # A process shows as a zombie once its main thread has ended, but its files close with its last thread.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def end(processes: Sequence[psutil.Process], how: signal.Signals) -> None:
    """Signals all of the processes, then waits until they are gone. psutil spares a pid that has been reused."""
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(how)
    pids = [process.pid for process in processes]
    wait_until(lambda: not any(map(is_alive, processes)), f"the processes {pids} to end on {how.name}", timeout_s=30)
