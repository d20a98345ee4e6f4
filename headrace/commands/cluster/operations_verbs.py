"""The verbs of `headrace cluster` that go with the role `operations`: their arguments."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.connections import chosen_profile, run_as_operator
from headrace.cli.options import Assignments, ConfigFile, Directory
from headrace.cli.output import say
from headrace.cli.terminal import progress
from headrace.errors import CommandFailed
from headrace.local.cluster_file import DEFAULT_DIRECTORY

if TYPE_CHECKING:
    from headrace.clients.cluster import ClusterClient


def monitor(directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Show what the canary finds, each broker's speed and traffic, and what nobody consumes.

    $ headrace cluster monitor
    """
    from headrace.commands.cluster.monitor_reports import print_monitor

    run_as_operator(print_monitor, directory, config, assignments)


def balance(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the moves.")] = False,
    wait: Annotated[bool, typer.Option(help="Return only when no move is left.")] = True,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Even out the brokers' replicas, leaderships, disks and traffic.

    $ headrace cluster balance --dry-run
    $ headrace cluster balance
    """
    from headrace.commands.cluster import balancing

    run_as_operator(partial(balancing.balance, is_dry_run=dry_run, wait=wait), directory, config, assignments)


def capacity(directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Show the headroom, and how many brokers and gateways are needed.

    $ headrace cluster capacity
    """
    from headrace.commands.cluster.monitor_reports import print_capacity

    run_as_operator(print_capacity, directory, config, assignments)


def scale(
    brokers: Annotated[int | None, typer.Option(min=1, help="How many brokers are to run.")] = None,
    gateways: Annotated[int | None, typer.Option(min=1, help="How many gateways, if `up` has --separate.")] = None,
    directory: Directory = None,
) -> None:
    """Have `headrace up` start more processes, or stop the last ones. This is its capacity hook.

    $ headrace cluster scale --brokers 4
    """
    from headrace.local import scaling
    from headrace.local.layout import LAYOUT_FILE, read_layout

    directory, images = directory or _directory_in_use(), []

    async def look(client: "ClusterClient") -> None:
        images.append(client.image)

    run_as_operator(look, directory, None, None)
    with progress("Starting and stopping processes"):  # Outside the event loop, which would hold back a Ctrl-C.
        scaling.scale(directory, images[0], brokers, gateways)
    names = [each.name for each in read_layout(directory / LAYOUT_FILE).members]
    say(f"The processes are {', '.join(names)}.", processes=names)


def _directory_in_use() -> Path:
    if (chosen := chosen_profile()) is None:
        return DEFAULT_DIRECTORY
    name, profile = chosen
    if profile.directory is None:
        raise CommandFailed(f"The profile {name} has no --dir, and only a cluster of `headrace up` is scaled so.")
    return Path(profile.directory)


VERBS = monitor, balance, capacity, scale
