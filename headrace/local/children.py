"""Runs the processes of a plan as children of this one, and stops them in order."""

import asyncio
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from headrace.local import scaling
from headrace.local.plan import OnReady, Plan
from headrace_core.errors import CannotStart
from headrace_core.roles import Role
from headrace_core.tasks import race

_STATUS_OF_CANNOT_START = 1

_Children = dict[str, asyncio.subprocess.Process]


async def run_children(plan: Plan, on_ready: OnReady) -> None:
    """Returns after SIGINT or SIGTERM. Raises `CannotStart`."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    children: _Children = {}
    try:
        await _start_missing(plan, children)
        await race(stop.wait(), _supervise(plan, children, on_ready))
    except CannotStart:
        if not stop.is_set():  # A terminal sends SIGINT to the children too.
            raise
    finally:
        last = {member.name for member in plan.layout.members if member.roles == (Role.CONTROLLER,)}
        await _stop_all([child for name, child in children.items() if name not in last])  # They need a controller.
        await _stop_all([child for name, child in children.items() if name in last])


async def _start_missing(plan: Plan, children: _Children) -> list[str]:
    missing = [each for each in plan.launches if each.member.name not in children]
    for launch in missing:
        children[launch.member.name] = await asyncio.create_subprocess_exec(
            *launch.command, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
        )
    return [each.member.name for each in missing]


async def _supervise(plan: Plan, children: _Children, on_ready: OnReady) -> None:
    await asyncio.gather(*(_until_ready(name, child) for name, child in children.items()))
    on_ready(plan.describe({name: child.pid for name, child in children.items()}))
    while plan.layout.can_scale and any(child.returncode is None for child in children.values()):
        await asyncio.sleep(scaling.CHECK_S)
        if scaling.take_wish(plan.directory, plan.layout):
            await _rescale(plan, children)
    await asyncio.gather(*(child.wait() for child in children.values()))
    raise CannotStart("Every process that `headrace up` started has ended.")


async def _rescale(plan: Plan, children: _Children) -> None:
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
