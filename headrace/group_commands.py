"""`headrace group`: its arguments and what it prints. `group_client` and `group_history` do the work."""

from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cluster_commands import Partitions, run_as_operator
from headrace.options import (
    Assignments,
    Bootstrap,
    ClientConfig,
    CommandFailed,
    ConfigFile,
    Directory,
    Tenant,
    find_cluster,
)

if TYPE_CHECKING:
    from headrace.group_client import GroupClient

app = typer.Typer(help="Inspect consumer groups, and move their offsets.", no_args_is_help=True)

Group = Annotated[str, typer.Argument(help="The group's id.")]


@app.command("list")
def list_groups(
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Show every group."""
    from headrace.tables import print_table

    print_table(("Group", "Protocol", "State"), _connect(directory, bootstrap, client_config).groups())


@app.command()
def describe(
    group: Group,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Show who reads each partition, and how far behind the group is in records and in seconds."""
    from headrace.group_client import words
    from headrace.tables import print_table

    client = _connect(directory, bootstrap, client_config)
    described = client.describe(group)
    print(f"Protocol: {words(described.type)}; state: {words(described.state)}; members: {len(described.members)}\n")
    rows = [
        (*each.place, each.committed, each.end, each.lag_records, each.lag_s and round(each.lag_s, 1), each.member)
        for each in client.positions(described)
    ]
    print_table(("Topic", "Partition", "Committed", "End", "Lag", "Lag (s)", "Member"), rows)


@app.command()
def seek(
    group: Group,
    to: Annotated[str, typer.Option(metavar="WHERE", help="earliest, latest, an offset, or a time in ISO 8601.")],
    topic: Annotated[
        list[str] | None, typer.Option(help="Repeatable.", show_default="those that the group has offsets for")
    ] = None,
    partitions: Partitions = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the new offsets.")] = False,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Set the offsets of a group that has no members."""
    from headrace.tables import print_table

    target, client = _parse_target(to), _connect(directory, bootstrap, client_config)
    offsets = client.plan_seek(group, topic or [], partitions or [], target)
    if not dry_run:
        client.seek(group, offsets)
    print_table(("Topic", "Partition", "Offset"), [(*place, offset) for place, offset in sorted(offsets.items())])


@app.command()
def delete(
    group: Group,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Delete a group that has no members, with its offsets and its history."""
    _connect(directory, bootstrap, client_config).delete(group)
    print(f"Deleted {group}.")


@app.command()
def history(
    group: Group,
    moves: Annotated[bool, typer.Option("--moves", help="Also show each partition that moved.")] = False,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Show a group's latest rebalances: when, how long, why, and because of whom."""
    from headrace.group_history import print_history

    if not group.isprintable():
        raise CommandFailed("The group's id is not printable text.")
    run_as_operator(
        partial(print_history, group_id=group, with_moves=moves), directory, config, assignments, tenant=tenant
    )


def _connect(directory: Directory, bootstrap: Bootstrap, client_config: ClientConfig) -> "GroupClient":
    from headrace.group_client import GroupClient

    return GroupClient(find_cluster(directory, bootstrap), client_config)


def _parse_target(text: str) -> int | str:
    if text in ("earliest", "latest"):
        return text
    try:
        return int(text) if text.isdecimal() else f"@{max(0, int(datetime.fromisoformat(text).timestamp() * 1000))}"
    except ValueError:
        raise CommandFailed(
            f"--to takes earliest, latest, an offset or a time in ISO 8601, and not {text!r}."
        ) from None
