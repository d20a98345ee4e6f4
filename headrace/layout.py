"""The processes of a local cluster and their ports. `layout.json` keeps them the same across restarts."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from headrace.ports import HOST, pick_ports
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
_OF_EACH_STATELESS_ROLE = 2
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

    @property
    def members(self) -> list[Member]:
        voters = 3 if self.brokers >= 3 else 1
        if self.separate:
            stateless = min(self.brokers, _OF_EACH_STATELESS_ROLE)
            return [
                *_numbered("controller", (Role.CONTROLLER,), _FIRST_CONTROLLER_ID, voters),
                *_numbered("data-plane", (Role.DATA_PLANE,), 1, self.brokers),
                *_numbered("group-coordinator", (Role.GROUP_COORDINATOR,), _FIRST_GROUP_COORDINATOR_ID, stateless),
                *_numbered("txn-coordinator", (Role.TXN_COORDINATOR,), _FIRST_TXN_COORDINATOR_ID, stateless),
                *_numbered("gateway", (Role.GATEWAY,), _FIRST_GATEWAY_ID, stateless),
            ]
        voting = _numbered("node", tuple(Role), 1, voters)
        others = _numbered("node", tuple(role for role in Role if role != Role.CONTROLLER), 1, self.brokers)
        return voting + others[voters:]

    @property
    def bootstrap(self) -> str:
        return ",".join(f"{HOST}:{port}" for port in self.client_ports.values())

    def ports_of(self, member: Member) -> list[int]:
        first = self.internal_ports[member.name]
        others = [ports[member.name] for ports in (self.monitoring_ports, self.http_ports) if member.name in ports]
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
        return settings

    def assign_ports(self, client_port: int, http_port: int = 0) -> None:
        """Picks the ports that are missing. An argument other than 0 moves the ports of its kind to start there."""
        gateways = [member.name for member in self.members if Role.GATEWAY in member.roles]
        span = self.brokers + 1
        if client_port + len(gateways) * span > 65536:
            raise CannotStart(f"This cluster needs {len(gateways) * span} ports, so it cannot start at {client_port}.")
        first = pick_ports(_INTERNAL_PORTS * len(self.members) + len(gateways) * span)
        if client_port or not self.client_ports:
            self.client_ports = {name: (client_port or first) + index * span for index, name in enumerate(gateways)}
        for index, member in enumerate(self.members):
            self.internal_ports.setdefault(member.name, first + len(gateways) * span + index * _INTERNAL_PORTS)
        first = pick_ports(len(self.members) + len(gateways))
        for index, member in enumerate(self.members):
            self.monitoring_ports.setdefault(member.name, first + index)
        for index, name in enumerate(gateways):
            self.http_ports.setdefault(name, first + len(self.members) + index)
        if http_port:
            self.http_ports = {name: http_port + index for index, name in enumerate(gateways)}

    def save(self, directory: Path) -> None:
        replace_file(LocalDisk(), directory / LAYOUT_FILE, self.model_dump_json(indent=2).encode() + b"\n")

    def monitoring_address(self, member: Member) -> str:
        return f"{HOST}:{self.monitoring_ports[member.name]}"

    def _address(self, member: Member) -> str:
        return f"{HOST}:{self.internal_ports[member.name]}"

    def _client_range(self, member: Member) -> range:
        first = self.client_ports.get(member.name)
        return range(0) if first is None else range(first, first + self.brokers + 1)


def load_layout(directory: Path, brokers: int, separate: bool) -> Layout:
    """The directory's layout, or a new one. Only a restore changes the voters of a quorum, and so the shape."""
    path = directory / LAYOUT_FILE
    if not path.exists():
        return Layout(format_version=FORMAT_VERSION, brokers=brokers, separate=separate)
    layout = read_layout(path)
    if (layout.brokers, layout.separate) != (brokers, separate):
        flags = f"--brokers {layout.brokers}{' --separate' if layout.separate else ''}"
        raise CannotStart(f"The directory {directory} holds a cluster of another shape: start it with {flags}.")
    return layout


def read_layout(path: Path) -> Layout:
    try:
        version = _Version.model_validate_json(path.read_bytes()).format_version
        if version != FORMAT_VERSION:
            raise CannotStart(f"{path} has format version {version}, and this Headrace reads {FORMAT_VERSION}.")
        return Layout.model_validate_json(path.read_bytes())
    except ValidationError:
        raise CannotStart(f"The file {path} is damaged.") from None


def _numbered(kind: str, roles: tuple[Role, ...], first_id: int, count: int) -> list[Member]:
    return [Member(f"{kind}-{n + 1}", roles, first_id + n, _ZONES[n % len(_ZONES)]) for n in range(count)]
