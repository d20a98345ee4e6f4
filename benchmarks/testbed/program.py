"""Calls into a long-lived program of ours, in any language: a line of JSON for each request, and one for each reply."""

import contextlib
import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from benchmarks.testbed.errors import TestbedError


class Program:
    """A request names its `method`. A reply that has `error` is a failure."""

    def __init__(self, name: str, command: Sequence[str | Path]) -> None:
        self._name = name
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def call(self, method: str, **arguments: object) -> Mapping[str, Any]:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies  # noqa: PT018
        try:
            print(json.dumps({"method": method, **arguments}), file=requests, flush=True)
            line = replies.readline()
        except BaseException:
            self._process.kill()  # The reply to an interrupted call would be taken for the reply to the next.
            raise
        if not line:
            raise TestbedError(f"{self._name} exited with status {self._process.wait()} during `{method}`.")
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise TestbedError(f"{self._name} failed in `{method}`: {reply['error']}")
        return reply

    def close(self) -> None:
        # Leaving the Popen's context closes its pipes and collects its status.
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.terminate()
