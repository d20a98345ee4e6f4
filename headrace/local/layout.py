"""The processes of a local cluster and their ports. `layout.json` keeps them the same across restarts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from headrace.local.ports import HOST, pick_ports
from headrace_core.disk import LocalDisk, replace_file
from headrace_core.errors import CannotStart
from headrace_core.roles import ROLES_WITH_A_DIRECTORY, Role

FORMAT_VERSION = 1
LAYOUT_FILE = "layout.json"

_ZONES = ("zone-a", "zone-b", "zone-c")
_FIRST_CONTROLLER_ID = 101
_FIRST_GATEWAY_ID = 201
_FIRST_GROUP_COORDINATOR_ID = 301
_FIRST_TXN_COORDINATOR_ID = 401
_FIRST_OPERATIONS_ID = 501
_OF_EACH_STATELESS_ROLE = 2
_ROLES_WITH_HTTP = Role.GATEWAY, Role.OPERATIONS
_INTERNAL_PORTS = 2  # gRPC and the record lane.


@dataclass(frozen=True)
class Member:
    name: str
    roles: tuple[Role, ...]
    node_id: int
    zone: str

    @property
    def has_directory(self) -> bool:
        return not ROLES_WITH_A_DIRECTORY.isdisjoint(self.roles)


class _Version(BaseModel):
    format_version: int


class Layout(_Version):
    brokers: int
    separate: bool
    internal_ports: dict[str, int] = {}
    """The first port of each process, by its name."""
    client_ports: dict[str, int] = {}
    monitoring_ports: dict[str, int] = {}
    http_ports: dict[str, int] = {}
    console_ports: dict[str, int] = {}
    max_brokers: int = 0
    """It has ports for so many brokers, and as many gateways."""
    scaled_brokers: int = 0
    scaled_gateways: int = 0

    @property
    def room(self) -> int:
        return max(self.brokers, self.max_brokers, self.scaled_brokers)

    @property
    def can_scale(self) -> bool:
        return self._members(self.room, self.max_brokers) != self._members(0, 0)

    @property
    def members(self) -> list[Member]:
        return self._members(self.scaled_brokers, self.scaled_gateways)

    @property
    def bootstrap(self) -> str:
        return ",".join(f"{HOST}:{self.client_ports[each.name]}" for each in self.members if Role.GATEWAY in each.roles)

    def ports_of(self, member: Member) -> list[int]:
        first, kinds = self.internal_ports[member.name], (self.monitoring_ports, self.http_ports, self.console_ports)
        others = [ports[member.name] for ports in kinds if member.name in ports]
        return [*self._client_range(member), *range(first, first + _INTERNAL_PORTS), *others]

    def settings_of(self, member: Member, directory: Path, protocol: str = "PLAINTEXT") -> dict[str, str]:
        voters = [f"{each.node_id}@{self._address(each)}" for each in self.members if Role.CONTROLLER in each.roles]
        settings = {
            "node.id": str(member.node_id),
            "broker.rack": member.zone,
            "cluster.brokers": str(self.brokers),
            "internal.listener": self._address(member),
            "monitoring.listener": self.monitoring_address(member),
            "controller.quorum.voters": ",".join(voters),
        }
        if member.has_directory:
            settings["log.dirs"] = str(directory / member.name)
        if ports := self._client_range(member):
            settings["listeners"] = f"{protocol}://{HOST}:{ports[0]}-{ports[-1]}"
            settings["http.listener"] = f"{HOST}:{self.http_ports[member.name]}"
        if member.name in self.console_ports:
            settings["console.listener"] = f"{HOST}:{self.console_ports[member.name]}"
        return settings

    def make_room(self, max_brokers: int) -> None:
        room, self.max_brokers = self.room, max(self.max_brokers, max_brokers)
        if self.room != room:
            self.client_ports = {}  # Each gateway needs a longer range.

    def assign_ports(self, client_port: int, http_port: int = 0, console_port: int = 0) -> None:
        """Picks the ports that are missing. An argument other than 0 moves the ports of its kind to start there."""
        members = self._members(self.room, self.max_brokers)
        names = [member.name for member in members]
        gateways, consoles = ([each.name for each in members if role in each.roles] for role in _ROLES_WITH_HTTP)
        span = self.room + 1
        if client_port + len(gateways) * span > 65536:
            raise CannotStart(f"This cluster needs {len(gateways) * span} ports, so it cannot start at {client_port}.")
        _assign(self.client_ports, gateways, span, client_port)
        _assign(self.internal_ports, names, _INTERNAL_PORTS)
        _assign(self.monitoring_ports, names, 1)
        _assign(self.http_ports, gateways, 1, http_port)
        _assign(self.console_ports, consoles, 1, console_port)

    def save(self, directory: Path) -> None:
        replace_file(LocalDisk(), directory / LAYOUT_FILE, self.model_dump_json(indent=2).encode() + b"\n")

    def monitoring_address(self, member: Member) -> str:
        return f"{HOST}:{self.monitoring_ports[member.name]}"

    def _members(self, brokers: int, gateways: int) -> list[Member]:
        """With at least those that it was started with."""
        voters, brokers = 3 if self.brokers >= 3 else 1, max(brokers, self.brokers)
        if self.separate:
            stateless = min(self.brokers, _OF_EACH_STATELESS_ROLE)
            return [
                *_numbered("controller", (Role.CONTROLLER,), _FIRST_CONTROLLER_ID, voters),
                *_numbered("data-plane", (Role.DATA_PLANE,), 1, brokers),
                *_numbered("group-coordinator", (Role.GROUP_COORDINATOR,), _FIRST_GROUP_COORDINATOR_ID, stateless),
                *_numbered("txn-coordinator", (Role.TXN_COORDINATOR,), _FIRST_TXN_COORDINATOR_ID, stateless),
                *_numbered("gateway", (Role.GATEWAY,), _FIRST_GATEWAY_ID, max(gateways, stateless)),
                *_numbered("operations", (Role.OPERATIONS,), _FIRST_OPERATIONS_ID, 1),
            ]
        voting = _numbered("node", tuple(Role), 1, voters)
        others = _numbered("node", tuple(role for role in Role if role != Role.CONTROLLER), 1, brokers)
        return voting + others[voters:]

    def _address(self, member: Member) -> str:
        return f"{HOST}:{self.internal_ports[member.name]}"

    def _client_range(self, member: Member) -> range:
        first = self.client_ports.get(member.name)
        return range(0) if first is None else range(first, first + self.room + 1)


def load_layout(directory: Path, brokers: int, separate: bool) -> Layout:
    """The directory's layout, or a new one. Only a restore changes the voters of a quorum, and so the shape."""
    path = directory / LAYOUT_FILE
    if not path.exists():
        return Layout(format_version=FORMAT_VERSION, brokers=brokers, separate=separate)
    layout = read_layout(path)
    if (layout.brokers, layout.separate) != (brokers, separate):
        flags = f"--brokers {layout.brokers}{' --separate' if layout.separate else ''}"
        raise CannotStart(
            f"The directory {directory} holds a cluster of another shape: start it with {flags}, or give another --dir."
        )
    return layout


def read_layout(path: Path) -> Layout:
    try:
        version = _Version.model_validate_json(path.read_bytes()).format_version
        if version != FORMAT_VERSION:
            raise CannotStart(f"{path} has format version {version}, and this Headrace reads {FORMAT_VERSION}.")
        return Layout.model_validate_json(path.read_bytes())
    except ValidationError:
        raise CannotStart(f"The file {path} is damaged.") from None


def _assign(ports: dict[str, int], names: Sequence[str], span: int, first: int = 0) -> None:
    if wanting := [name for name in names if first or name not in ports]:
        first = first or pick_ports(len(wanting) * span)
        ports |= {name: first + index * span for index, name in enumerate(wanting)}


def _numbered(kind: str, roles: tuple[Role, ...], first_id: int, count: int) -> list[Member]:
    return [Member(f"{kind}-{n + 1}", roles, first_id + n, _ZONES[n % len(_ZONES)]) for n in range(count)]
