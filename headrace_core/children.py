"""Child processes, for work that would hold the GIL. Each answers one request at a time, over a pair of pipes."""

import os
import pkgutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Protocol

from headrace_core.disk import Disk, LocalDisk

_LENGTH_BYTES = 4
_NICENESS = 10
# Otherwise glibc maps every large buffer afresh, and faulting its pages in costs more than filling them.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(8 << 20), "MALLOC_TRIM_THRESHOLD_": str(16 << 20)}

Program = Callable[[Disk], Callable[[bytes], bytes]]
"""A class or function at the top of a module. It returns what answers the requests."""


class Child(Protocol):
    def call(self, request: bytes) -> bytes:
        """It blocks. Raises `OSError` if the child is gone."""

    def end(self) -> None:
        """It blocks briefly. A call that is under way in another thread then fails."""


class ChildProcess:
    """It also ends when its parent does, however that happens, because its input closes."""

    def __init__(self, program: Program) -> None:
        command = [sys.executable, "-P", "-m", __name__, f"{program.__module__}:{program.__qualname__}"]
        variables = os.environ | _ALLOCATOR | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables)

    def call(self, request: bytes) -> bytes:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies  # noqa: PT018
        _send(requests, request)
        if (reply := _receive(replies)) is None:
            raise ChildProcessError(f"the child process ended with status {self._process.wait()}")
        return reply

    def end(self) -> None:
        with suppress(BrokenPipeError), self._process:  # Leaving it closes the pipes and collects the status.
            self._process.kill()


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(_LENGTH_BYTES) + message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes | None:
    head = pipe.read(_LENGTH_BYTES)
    message = pipe.read(int.from_bytes(head))
    return message if len(head) == _LENGTH_BYTES and len(message) == int.from_bytes(head) else None


def _serve(program: Program) -> None:
    os.nice(_NICENESS)
    answer = program(LocalDisk())
    while (request := _receive(sys.stdin.buffer)) is not None:
        _send(sys.stdout.buffer, answer(request))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group, and is for the parent.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _serve(pkgutil.resolve_name(sys.argv[1]))
