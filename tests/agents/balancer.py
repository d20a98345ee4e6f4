"""A real HAProxy before a fleet's gateways, with the configuration of the manual."""

import contextlib
import csv
import re
import socket
import subprocess
from pathlib import Path

from benchmarks.testbed import wait_until
from benchmarks.testbed.debian import debian_command
from headrace.local.ports import HOST, pick_ports
from headrace.testing.processes import ProcessGroup

_MANUAL = Path(__file__).parents[2] / "docs" / "gateways.md"


def haproxy_command():
    return debian_command("haproxy", "haproxy")


class Balancer:
    def __init__(self, fleet, certificate=None, edits=None):
        """Only the addresses differ from the manual's, and `edits`. Without a certificate it has no TLS."""
        self.address = f"localhost:{fleet.balancer_port}"
        self._fleet, self._statistics_port = fleet, pick_ports(1)
        (text,) = re.findall(r"```haproxy\n(.*?)```", _MANUAL.read_text(), re.DOTALL)
        bind = f"bind {HOST}:{fleet.balancer_port}" + (f" ssl crt {certificate}" if certificate else "")
        for old, new in {r"bind .*": bind, r"(?m)(^ +server .*\n)+": self._servers(), **(edits or {})}.items():
            text, count = re.subn(old, new, text)
            assert count == 1, old
        self._file = fleet.directory.with_name("haproxy.cfg")
        self._file.write_text(f"global\n    maxconn 2000\n    stats socket ipv4@{HOST}:{self._statistics_port}\n{text}")

    def __enter__(self):
        self._group = ProcessGroup()
        with self._file.with_suffix(".log").open("a") as log:
            command = [*haproxy_command(), "-db", "-f", self._file]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, process_group=self._group.id)
        self.await_checks()
        return self

    def __exit__(self, *exception):
        self._group.kill()
        self._process.wait()

    def await_checks(self):
        """Until it sends connections to exactly the live gateways."""
        live = {each.name for each in self._fleet.live_agents}
        wait_until(lambda: {n for n, row in self.servers().items() if row["status"][:2] == "UP"} == live, "HAProxy")

    def servers(self):
        """HAProxy's statistics of each."""
        assert self._process.poll() is None, self._file.with_suffix(".log").read_text()
        with (
            contextlib.suppress(ConnectionRefusedError),
            socket.create_connection((HOST, self._statistics_port)) as peer,
        ):
            peer.sendall(b"show stat -1 4 -1\n")
            with peer.makefile() as lines:
                return {row["svname"]: row for row in csv.DictReader(lines)}
        return {}

    def _servers(self):
        return "".join(f"    server {a.name} {a.balanced} port {a.monitoring_port}\n" for a in self._fleet.agents)
