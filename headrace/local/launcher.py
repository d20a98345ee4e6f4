"""`headrace up`: starts a local cluster, says when it serves, and stops it."""

import asyncio
import os
import secrets
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from headrace import sources
from headrace.local.children import run_children
from headrace.local.cluster_file import CLUSTER_FILE
from headrace.local.layout import Layout, load_layout
from headrace.local.plan import OnReady, Plan
from headrace.local.ports import HOST
from headrace_core.directory import IDENTITY_FILE, locked
from headrace_core.diskless.settings import OBJECTS_FOLDER
from headrace_core.errors import CannotStart
from headrace_core.net.sockets import listen

_SECRET_FILE = "secret"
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


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `headrace up`."""

    directory: Path
    brokers: int
    separate: bool
    port: int
    http_port: int
    console_port: int
    max_brokers: int
    autoscale: bool


def up(options: Options, given: Mapping[str, str], on_ready: OnReady) -> None:
    """Returns after SIGINT or SIGTERM. Raises `CannotStart`."""
    directory = options.directory.absolute()
    settings = sources.validate(given)
    if chosen := [key for key in _CHOSEN_BY_UP if key in given]:
        raise CannotStart(f"`headrace up` chooses {chosen[0]!r} itself; to set it, use `headrace run`.")
    if (directory / IDENTITY_FILE).exists():
        raise CannotStart(f"The directory {directory} belongs to a single process: start that with `headrace run`.")
    with locked(directory):
        layout = load_layout(directory, options.brokers, options.separate)
        layout.make_room(options.max_brokers)
        layout.assign_ports(options.port, options.http_port, options.console_port)
        shared = _for_autoscaling(directory, layout) if options.autoscale else {}
        shared |= _with_secret_in_file(given, directory) | _absolute_pem_paths(given)
        shared["diskless.store.url"] = settings.diskless_store_url or str(directory / OBJECTS_FOLDER)
        _check_nothing_is_held(layout, directory)
        layout.save(directory)
        (directory / CLUSTER_FILE).unlink(missing_ok=True)
        plan = Plan(directory, layout, shared, settings.security_protocol)
        if layout.room == 1 and not layout.separate:
            _run_here(plan, on_ready)
        else:
            asyncio.run(run_children(plan, on_ready))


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


def _run_here(plan: Plan, on_ready: OnReady) -> None:
    from headrace.server.process import run_process  # A launcher of other processes has no use for the services.

    (launch,) = plan.launches
    pids = {launch.member.name: os.getpid()}
    run_process(set(launch.member.roles), sources.validate(launch.settings), lambda: on_ready(plan.describe(pids)))
