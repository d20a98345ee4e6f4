"""A Headrace cluster of any shape, whose processes are known by name."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks.testbed.topics import Topics
from benchmarks.testbed.waiting import wait_until
from headrace.testing.launch import Launch, ServerProcess


class Headrace(Launch):
    def __init__(
        self,
        directory: Path,
        brokers: int = 1,
        separate: bool = False,
        settings: Mapping[str, object] | None = None,
        open_files: int | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        wrapper = [] if open_files is None else ["sh", "-c", 'ulimit -n "$0" && exec "$@"', str(open_files)]
        super().__init__(directory, brokers, separate, settings or {}, os.environ | dict(variables or {}), wrapper)

    def leading_controller(self) -> ServerProcess:
        """The process that took the lead last."""
        terms = re.findall(r"node\D+(\d+)\D+Leading the quorum in term (\d+)", self.log_text())
        node_id, _ = max(terms, key=lambda pair: int(pair[1]))
        return next(process for process in self.processes if process.setting("node.id") == node_id)

    def wait_until_healthy(self, but_for_demotions: bool = False) -> None:
        """A broker that has been slow several times stays demoted for up to 16 minutes."""
        topics = Topics(self.bootstrap)
        brokers = sum(each.broker_id is not None and each.pid in self.pids for each in self.processes)
        wait_until(lambda: topics.are_in_sync(brokers), "every replica to be in sync")  # Far cheaper to repeat.
        wait_until(lambda: self._is_healthy(but_for_demotions), "the cluster to be healthy")

    def _is_healthy(self, but_for_demotions: bool) -> bool:
        command = [sys.executable, "-m", "headrace", "cluster", "health", "--json", "--dir", str(self.directory)]
        outcome = subprocess.run(command, capture_output=True)
        if but_for_demotions and outcome.stdout:
            return all(" is demoted, " in problem for problem in json.loads(outcome.stdout)["problems"])
        return outcome.returncode == 0
