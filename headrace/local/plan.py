"""The command line of each process of a local cluster, and the `cluster.json` that tells others of them."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from headrace.local.cluster_file import CLUSTER_FILE
from headrace.local.layout import Layout, Member
from headrace.local.ports import HOST
from headrace_core.disk import LocalDisk, replace_file
from headrace_core.roles import Role


@dataclass(frozen=True)
class Launch:
    member: Member
    settings: dict[str, str]

    @property
    def command(self) -> list[str]:
        assignments = [word for key, value in self.settings.items() for word in ("--set", f"{key}={value}")]
        return [sys.executable, "-m", "headrace", "run", ",".join(self.member.roles), *assignments]


@dataclass(frozen=True)
class Plan:
    directory: Path
    layout: Layout
    shared: Mapping[str, str]
    protocol: str

    @property
    def launches(self) -> list[Launch]:
        layout = self.layout
        return [
            Launch(each, {**self.shared, **layout.settings_of(each, self.directory, self.protocol)})
            for each in layout.members
        ]

    def describe(self, pids: Mapping[str, int]) -> dict[str, object]:
        """Writes `cluster.json`, and returns what is in it."""
        layout, scheme = self.layout, "https" if self.protocol.endswith("SSL") else "http"
        processes = [
            {
                "name": launch.member.name,
                "roles": launch.member.roles,
                "broker_id": launch.member.node_id if Role.DATA_PLANE in launch.member.roles else None,
                "pid": pids[launch.member.name],
                "command": launch.command,
                "monitoring": f"http://{layout.monitoring_address(launch.member)}",
            }
            for launch in self.launches
        ]
        http, console = (
            f"{scheme}://{HOST}:{next(iter(each.values()))}" for each in (layout.http_ports, layout.console_ports)
        )
        content = {"bootstrap": layout.bootstrap, "http": http, "console": console, "processes": processes}
        replace_file(LocalDisk(), self.directory / CLUSTER_FILE, json.dumps(content, indent=2).encode() + b"\n")
        return dict(content)


OnReady = Callable[[Mapping[str, object]], None]
"""Takes what is in `cluster.json`."""
