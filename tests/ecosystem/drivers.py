"""The clients that need a process of their own. Each is driven like the Java client of tests/interop."""

import sys
from functools import partial
from pathlib import Path

from benchmarks.testbed.program import Program
from benchmarks.testbed.toolchains import go_program, node_command, python_packages
from tests.interop.clients import CODECS, DrivenClient

_HERE = Path(__file__).parent
OLD_LIBRDKAFKA = "2.6.1"


def _librdkafka(*first_on_path):
    path = ":".join(map(str, [*first_on_path, _HERE.parents[1]]))
    return ["env", f"PYTHONPATH={path}", sys.executable, "-m", "tests.ecosystem.librdkafka_driver"]


def _go(*arguments):
    return [go_program(_HERE / "go"), *arguments]


COMMANDS = {
    "librdkafka": _librdkafka,
    "old-librdkafka": lambda: _librdkafka(python_packages(f"confluent-kafka=={OLD_LIBRDKAFKA}")),
    "franz-go": partial(_go, "franz-go"),
    "sarama": partial(_go, "sarama", "default"),
    "sarama-newest": partial(_go, "sarama", "newest"),
    "kafkajs": partial(node_command, _HERE / "node" / "driver.js"),
}
"""Each installs what its command needs."""


class OutsideClient(DrivenClient):
    def __init__(self, kind):
        super().__init__(Program(kind, COMMANDS[kind]()))
        self.keeps_header_order = self.sends_null_header_values = kind != "kafkajs"

    def relay(self, bootstrap, topic, target, count, commits):
        """Copies the group's next `count` records in one transaction, which also holds the group's offset."""
        self._call("relay", bootstrap, topic, 0, target=target, count=count, commits=commits)


def codecs_of(kind):
    return ("none", "gzip", "snappy") if kind == "kafkajs" else CODECS
