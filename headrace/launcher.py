"""`headrace up`: starts a local cluster, says when it serves, and stops it."""

import asyncio
import json
import os
import secrets
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from headrace import sources
from headrace.layout import Layout, Member, load_layout
from headrace.options import CLUSTER_FILE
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
_CHOSEN_BY_UP = (
    "node.id",
    "broker.rack",
    "broker.rack.command",
    "log.dirs",
    "listeners",
    "http.listener",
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


def up(directory: Path, brokers: int, separate: bool, port: int, given: Mapping[str, str], http_port: int = 0) -> None:
    """Returns after SIGINT or SIGTERM. Raises `CannotStart`."""
    directory = directory.absolute()
    settings = sources.validate(given)
    protocol, store_url = settings.security_protocol, settings.diskless_store_url
    if chosen := [key for key in _CHOSEN_BY_UP if key in given]:
        raise CannotStart(f"`headrace up` chooses {chosen[0]!r} itself; to set it, use `headrace run`.")
    if (directory / IDENTITY_FILE).exists():
        raise CannotStart(f"The directory {directory} belongs to a single process: start that with `headrace run`.")
    with locked(directory):
        layout = load_layout(directory, brokers, separate)
        layout.assign_ports(port, http_port)
        _check_nothing_is_held(layout, directory)
        layout.save(directory)
        (directory / CLUSTER_FILE).unlink(missing_ok=True)
        shared = _with_secret_in_file(given, directory) | _absolute_pem_paths(given)
        shared["diskless.store.url"] = store_url or str(directory / OBJECTS_FOLDER)
        launches = [
            _Launch(member, shared | layout.settings_of(member, directory, protocol)) for member in layout.members
        ]
        announce = partial(_announce, directory, layout, launches, "https" if protocol.endswith("SSL") else "http")
        if len(launches) == 1:
            _run_here(launches[0], announce)
        else:
            asyncio.run(_run_children(launches, announce))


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


def _announce(directory: Path, layout: Layout, launches: Sequence[_Launch], scheme: str, pids: Sequence[int]) -> None:
    processes = [
        {
            "name": launch.member.name,
            "roles": launch.member.roles,
            "broker_id": launch.member.node_id if Role.DATA_PLANE in launch.member.roles else None,
            "pid": pid,
            "command": launch.command,
            "monitoring": f"http://{layout.monitoring_address(launch.member)}",
        }
        for launch, pid in zip(launches, pids, strict=True)
    ]
    http = f"{scheme}://{HOST}:{next(iter(layout.http_ports.values()))}"
    content = json.dumps({"bootstrap": layout.bootstrap, "http": http, "processes": processes}, indent=2)
    replace_file(LocalDisk(), directory / CLUSTER_FILE, content.encode() + b"\n")
    print(f"ready: Kafka clients connect to {layout.bootstrap}\nHTTP clients call {http}", flush=True)


def _run_here(launch: _Launch, announce: Callable[[Sequence[int]], None]) -> None:
    from headrace.process import run_process  # A launcher of other processes has no use for the services.

    run_process(set(launch.member.roles), sources.validate(launch.settings), lambda: announce([os.getpid()]))


async def _run_children(launches: Sequence[_Launch], announce: Callable[[Sequence[int]], None]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    children: dict[str, asyncio.subprocess.Process] = {}
    try:
        for launch in launches:
            children[launch.member.name] = await asyncio.create_subprocess_exec(
                *launch.command, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
            )
        await race(stop.wait(), _supervise(children, announce))
    except CannotStart:
        if not stop.is_set():  # A terminal sends SIGINT to the children too.
            raise
    finally:
        last = {launch.member.name for launch in launches if launch.member.roles == (Role.CONTROLLER,)}
        await _stop_all([child for name, child in children.items() if name not in last])  # They need a controller.
        await _stop_all([child for name, child in children.items() if name in last])


async def _supervise(
    children: Mapping[str, asyncio.subprocess.Process], announce: Callable[[Sequence[int]], None]
) -> None:
    async def until_ready(name: str, child: asyncio.subprocess.Process) -> None:
        if child.stdout is None or not await child.stdout.readline():
            if (status := await child.wait()) == _STATUS_OF_CANNOT_START:
                raise CannotStart  # It has said why.
            raise CannotStart(f"The process {name} ended with status {status} before it was ready.")

    await asyncio.gather(*(until_ready(name, child) for name, child in children.items()))
    announce([child.pid for child in children.values()])
    await asyncio.gather(*(child.wait() for child in children.values()))
    raise CannotStart("Every process that `headrace up` started has ended.")


async def _stop_all(children: Sequence[asyncio.subprocess.Process]) -> None:
    for child in children:
        with suppress(ProcessLookupError):
            child.terminate()
            child.send_signal(signal.SIGCONT)  # A stopped process would never act on it.
    await asyncio.gather(*(child.wait() for child in children))
