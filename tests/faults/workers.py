"""The processes of a pipeline's workers, and the journals that they keep.

A worker turns the input `N` into `N TRANSACTION SIZE` in the partition of the same number. It prints a line for each
event: `began ID`, or `doomed ID` if it means to abort; `committed ID` or `aborted ID` once the client has said so; and
`error NAME`. It ends with its standard input.
"""

import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.testbed.java import QUICK_START, program_command

CLIENTS = ("confluent", "java")
SESSION_MS = 3000
_TRANSACTION_BEYOND_SESSION_MS = 1000
_DWELL_MS = 200  # At most, before and after it sends its offsets, so that a fault finds a transaction open.
_ABORT_SHARE = 0.2
_HERE = Path(__file__).parent


def _command(client, arguments):
    if client == "java":
        return program_command(_HERE / "java" / "Worker.java", *arguments, options=[*QUICK_START, "-Xmx128m"])
    flags = {"confluent": [], "pretender": ["--pretend"]}[client]
    return [sys.executable, "-m", "tests.faults.worker", *arguments, *flags]


class Worker:
    """`client` is one of CLIENTS, or "pretender" for one that uses no transactions."""

    def __init__(self, client, name, directory, bootstrap, source, target, group, session_ms):
        self.name = name
        numbers = session_ms, session_ms + _TRANSACTION_BEYOND_SESSION_MS, _DWELL_MS, _ABORT_SHARE
        self._command = _command(client, [bootstrap, source, target, group, name, *map(str, numbers)])
        self._journal, self._log = directory / f"{name}.journal", directory / f"{name}.log"
        self._events, self._read_bytes = defaultdict(list), 0
        self._process = None

    def start(self):
        with self._journal.open("ab") as journal, self._log.open("ab") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": journal, "stderr": log}
            self._process = subprocess.Popen(self._command, cwd=_HERE.parents[1], **streams)

    def kill(self):
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def assert_has_not_crashed(self):
        assert not self._process or self._process.poll() is None, f"{self.name}: {self._log.read_text()[-3000:]}"

    def noted(self, event):
        """The subjects of that event, in all of the worker's lives."""
        with self._journal.open("rb") as journal:
            journal.seek(self._read_bytes)
            for line in journal:
                if line.endswith(b"\n"):
                    self._read_bytes += len(line)
                    kind, subject = line.decode().split()
                    self._events[kind].append(subject)
        return self._events[event]
