"""`headrace up`: starts a local cluster, says when it serves, and stops it."""

import asyncio
import json
import os
import secrets
import shlex
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from headrace import scaling, sources
from headrace.layout import Layout, Member, load_layout
from headrace.options import CLUSTER_FILE
from headrace.output import emit
from headrace.ports import HOST
from headrace_core.directory import IDENTITY_FILE, locked
from headrace_core.disk import LocalDisk, replace_file
from headrace_core.diskless.settings import OBJECTS_FOLDER
from headrace_core.errors import CannotStart
from headrace_core.net.sockets import listen
from headrace_core.roles import Role
from headrace_core.tasks import race

_SECRET_FILE = "secret"
_STATUS_OF_CANNOT_START = 1
_READY = "ready: Kafka clients connect to {bootstrap}\nHTTP clients call {http}\nThe console is at {console}"
_CHOSEN_BY_UP = (
    "node.id",
    "broker.rack",
    "broker.rack.command",
    "log.dirs",
    "listeners",
    "http.listener",
    "console.listener",
    "internal.listener",
    "advertised.internal.listener",
    "monitoring.listener",
    "controller.quorum.voters",
    "cluster.brokers",
)


@dataclass(frozen=True)
class _Launch:
    member: Member
    settings: dict[str, str]

    @property
    def command(self) -> list[str]:
        assignments = [word for key, value in self.settings.items() for word in ("--set", f"{key}={value}")]
        return [sys.executable, "-m", "headrace", "run", ",".join(self.member.roles), *assignments]


@dataclass(frozen=True)
class _Plan:
    directory: Path
    layout: Layout
    shared: Mapping[str, str]
    protocol: str

    @property
    def launches(self) -> list[_Launch]:
        layout = self.layout
        return [
            _Launch(each, {**self.shared, **layout.settings_of(each, self.directory, self.protocol)})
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

    def announce(self, pids: Mapping[str, int]) -> None:
        content = self.describe(pids)
        emit(_READY.format_map(content), **content)


def up(
    directory: Path,
    brokers: int,
    separate: bool,
    port: int,
    given: Mapping[str, str],
    http_port: int = 0,
    console_port: int = 0,
    max_brokers: int = 0,
    autoscales: bool = False,
) -> None:
    """Returns after SIGINT or SIGTERM. Raises `CannotStart`."""
    directory = directory.absolute()
    settings = sources.validate(given)
    if chosen := [key for key in _CHOSEN_BY_UP if key in given]:
        raise CannotStart(f"`headrace up` chooses {chosen[0]!r} itself; to set it, use `headrace run`.")
    if (directory / IDENTITY_FILE).exists():
        raise CannotStart(f"The directory {directory} belongs to a single process: start that with `headrace run`.")
    with locked(directory):
        layout = load_layout(directory, brokers, separate)
        layout.make_room(max_brokers)
        layout.assign_ports(port, http_port, console_port)
        shared = (_for_autoscaling(directory, layout) if autoscales else {}) | _with_secret_in_file(given, directory)
        shared |= _absolute_pem_paths(given)
        shared["diskless.store.url"] = settings.diskless_store_url or str(directory / OBJECTS_FOLDER)
        _check_nothing_is_held(layout, directory)
        layout.save(directory)
        (directory / CLUSTER_FILE).unlink(missing_ok=True)
        plan = _Plan(directory, layout, shared, settings.security_protocol)
        if layout.room == 1 and not separate:
            _run_here(plan)
        else:
            asyncio.run(_run_children(plan))


def _for_autoscaling(directory: Path, layout: Layout) -> dict[str, str]:
    if layout.room == layout.brokers:
        raise CannotStart(f"--autoscale needs --max-brokers, with more than {layout.brokers}.")
    return {
        "capacity.hook": shlex.join([sys.executable, "-m", "headrace", "cluster", "scale", "--dir", str(directory)]),
        "capacity.max.brokers": str(layout.room),
        "capacity.max.gateways": str(layout.room),
        "balancer.enable": "true",
    }


def _check_nothing_is_held(layout: Layout, directory: Path) -> None:
    """Each process checks too, but then every one of them would have its own sentence to say."""
    for member in layout.members:
        if member.has_directory:
            with locked(directory / member.name):
                pass
    for member in layout.members:
        for port in layout.ports_of(member):
            listen(HOST, port).close()


def _with_secret_in_file(given: Mapping[str, str], directory: Path) -> dict[str, str]:
    """Every user of the machine can read a command line, so the secret never goes on one."""
    settings = dict(given)
    secret = settings.pop("cluster.secret", "")
    path = Path(settings.get("cluster.secret.file") or directory / _SECRET_FILE).absolute()
    if not settings.get("cluster.secret.file") and (secret or not path.exists() or not path.stat().st_size):
        path.touch(mode=0o600)
        path.write_text(secret or secrets.token_hex())
    sources.read_text(path)  # Or every process would have its own sentence to say about it.
    return settings | {"cluster.secret": "", "cluster.secret.file": str(path)}  # The blank overrides a variable.


def _absolute_pem_paths(given: Mapping[str, str]) -> dict[str, str]:
    """Commands that run in another directory take their settings from the processes'."""
    paths = {key: value.strip() for key, value in given.items() if key.endswith(".location")}
    return {key: str(Path(path).absolute()) for key, path in paths.items() if path}


def _run_here(plan: _Plan) -> None:
    from headrace.process import run_process  # A launcher of other processes has no use for the services.

    (launch,) = plan.launches
    announce = partial(plan.announce, {launch.member.name: os.getpid()})
    run_process(set(launch.member.roles), sources.validate(launch.settings), announce)


async def _run_children(plan: _Plan) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    children: dict[str, asyncio.subprocess.Process] = {}
    try:
        await _start_missing(plan, children)
        await race(stop.wait(), _supervise(plan, children))
    except CannotStart:
        if not stop.is_set():  # A terminal sends SIGINT to the children too.
            raise
    finally:
        last = {member.name for member in plan.layout.members if member.roles == (Role.CONTROLLER,)}
        await _stop_all([child for name, child in children.items() if name not in last])  # They need a controller.
        await _stop_all([child for name, child in children.items() if name in last])


async def _start_missing(plan: _Plan, children: dict[str, asyncio.subprocess.Process]) -> list[str]:
    missing = [each for each in plan.launches if each.member.name not in children]
    for launch in missing:
        children[launch.member.name] = await asyncio.create_subprocess_exec(
            *launch.command, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
        )
    return [each.member.name for each in missing]


async def _supervise(plan: _Plan, children: dict[str, asyncio.subprocess.Process]) -> None:
    await asyncio.gather(*(_until_ready(name, child) for name, child in children.items()))
    plan.announce({name: child.pid for name, child in children.items()})
    while any(child.returncode is None for child in children.values()):
        await asyncio.sleep(scaling.CHECK_S)
        if scaling.take_wish(plan.directory, plan.layout):
            await _rescale(plan, children)
    raise CannotStart("Every process that `headrace up` started has ended.")


async def _rescale(plan: _Plan, children: dict[str, asyncio.subprocess.Process]) -> None:
    """One that does not start is listed all the same, like any that has died, and the others run on."""
    surplus = children.keys() - {each.name for each in plan.layout.members}
    await _stop_all([children[name] for name in surplus])
    for name in surplus:
        del children[name]
    for name in await _start_missing(plan, children):
        try:
            await _until_ready(name, children[name])
        except CannotStart:
            print(f"The process {name} has not started.", file=sys.stderr)
    plan.describe({name: child.pid for name, child in children.items()})


async def _until_ready(name: str, child: asyncio.subprocess.Process) -> None:
    if child.stdout is None or not await child.stdout.readline():
        if (status := await child.wait()) == _STATUS_OF_CANNOT_START:
            raise CannotStart  # It has said why.
        raise CannotStart(f"The process {name} ended with status {status} before it was ready.")


async def _stop_all(children: Sequence[asyncio.subprocess.Process]) -> None:
    for child in children:
        with suppress(ProcessLookupError):
            child.terminate()
            child.send_signal(signal.SIGCONT)  # A stopped process would never act on it.
    await asyncio.gather(*(child.wait() for child in children))
