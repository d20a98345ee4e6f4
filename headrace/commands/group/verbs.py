"""`headrace group`: its arguments and what it prints. `clients.groups` and others do the work."""

from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.command_types import Destroying
from headrace.cli.connections import client_profile, find_client, run_as_operator
from headrace.cli.options import Assignments, Bootstrap, ClientConfig, ConfigFile, Directory, Partitions, Tenant
from headrace.cli.output import say
from headrace.cli.tables import LAG_S, print_table
from headrace.cli.terminal import confirm
from headrace.errors import CommandFailed, require_printable
from headrace_core.printable import printable

if TYPE_CHECKING:
    from headrace.clients.groups import GroupClient

app = typer.Typer(help="Inspect consumer groups, and move their offsets.")

Group = Annotated[str, typer.Argument(help="The group's id.")]


@app.command("list")
def list_groups(
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Show every group.

    $ headrace group list
    """
    print_table("groups", ("Group", "Protocol", "State"), _connect(directory, bootstrap, client_config).groups())


@app.command()
def describe(
    group: Group,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Show who reads each partition, and how far behind the group is in records and in seconds.

    $ headrace group describe billing
    """
    from headrace.clients.groups import words

    client = _connect(directory, bootstrap, client_config)
    described = client.describe(group)
    facts = {"protocol": words(described.type), "state": words(described.state), "members": len(described.members)}
    say("Protocol: {protocol}; state: {state}; members: {members}\n".format_map(facts), **facts)
    rows = [
        (*each.place, each.committed, each.end, each.lag_records, each.lag_s, each.member)
        for each in client.positions(described)
    ]
    print_table("partitions", ("Topic", "Partition", "Committed", "End", "Lag", LAG_S, "Member"), rows)


@app.command(cls=Destroying)
def seek(
    group: Group,
    to: Annotated[str, typer.Option(metavar="WHERE", help="earliest, latest, an offset, or a time in ISO 8601.")],
    topic: Annotated[
        list[str] | None,
        typer.Option(help="Only in this topic. Repeatable.", show_default="those that the group has offsets for"),
    ] = None,
    partitions: Partitions = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the new offsets.")] = False,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Set the offsets of a group that has no members.

    $ headrace group seek billing --to earliest --dry-run
    $ headrace group seek billing --to 2026-03-01T09:00 --topic orders
    """
    target, client = _parse_target(to), _connect(directory, bootstrap, client_config)
    offsets = client.plan_seek(group, topic or [], partitions or [], target)
    if not dry_run:
        deed = f"Replace the offsets of {printable(group)} in {len(offsets)} partition(s)"
        confirm(deed, client_profile(directory, bootstrap))
        client.seek(group, offsets)
    print_table(
        "offsets", ("Topic", "Partition", "Offset"), [(*place, offset) for place, offset in sorted(offsets.items())]
    )


@app.command(cls=Destroying)
def delete(
    group: Group,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Delete a group that has no members, with its offsets and its history.

    $ headrace group delete billing
    """
    client = _connect(directory, bootstrap, client_config)
    confirm(f"Delete the group {printable(group)} and its offsets", client_profile(directory, bootstrap))
    client.delete(group)
    say(f"Deleted {group}.", deleted=group)


@app.command()
def history(
    group: Group,
    moves: Annotated[bool, typer.Option("--moves", help="Also show each partition that moved.")] = False,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Show a group's latest rebalances: when, how long, why, and because of whom.

    $ headrace group history billing --moves
    """
    from headrace.commands.group.history import print_history

    run_as_operator(
        partial(print_history, group_id=require_printable(group, "The group's id"), with_moves=moves),
        directory,
        config,
        assignments,
        tenant=tenant,
    )


@app.command()
def status(
    group: Annotated[str | None, typer.Argument(help="Also show this group's partitions.")] = None,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Show whether each group or router is ok, falling behind, stalled or stopped, as the monitor sees it.

    $ headrace group status
    $ headrace group status billing
    """
    from headrace.commands.group.status import print_groups

    work = partial(print_groups, group_id=None if group is None else require_printable(group, "The group's id"))
    run_as_operator(work, directory, config, assignments, tenant=tenant)


def _connect(directory: Directory, bootstrap: Bootstrap, client_config: ClientConfig) -> "GroupClient":
    from headrace.clients.groups import GroupClient

    return GroupClient(*find_client(directory, bootstrap, client_config))


def _parse_target(text: str) -> int | str:
    if text in ("earliest", "latest"):
        return text
    try:
        return int(text) if text.isdecimal() else f"@{max(0, int(datetime.fromisoformat(text).timestamp() * 1000))}"
    except ValueError:
        raise CommandFailed(
            f"--to takes earliest, latest, an offset or a time in ISO 8601, and not {text!r}."
        ) from None
