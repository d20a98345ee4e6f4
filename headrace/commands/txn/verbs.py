"""`headrace txn`: its arguments. `reports` does the work."""

from functools import partial
from typing import Annotated

import typer

from headrace.cli.command_types import Destroying
from headrace.cli.connections import run_as_operator
from headrace.cli.options import Assignments, ConfigFile, Directory, Tenant
from headrace.errors import Misuse, require_printable

app = typer.Typer(help="Inspect transactions, and abort one that holds consumers up.")

_ID_HELP = "The transactional id."


@app.command("list")
def list_transactions(
    only_open: Annotated[bool, typer.Option("--open", help="Only those with a transaction under way.")] = False,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Show every transactional id.

    $ headrace txn list --open
    """
    from headrace.commands.txn.reports import print_transactions

    run_as_operator(partial(print_transactions, only_open=only_open), directory, config, assignments, tenant=tenant)


@app.command()
def describe(
    name: Annotated[str | None, typer.Argument(metavar="ID", help=_ID_HELP)] = None,
    topic: Annotated[str | None, typer.Option(help="Show this topic's partitions instead.")] = None,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Show a transaction's partitions or a topic's, and what is holding the last stable offset of each.

    $ headrace txn describe billing-1
    $ headrace txn describe --topic orders
    """
    from headrace.commands.txn.reports import print_topic, print_transaction

    if name is None and topic is not None:
        work = partial(print_topic, name=require_printable(topic, "The topic's name"))
    elif name is not None and topic is None:
        work = partial(print_transaction, name=require_printable(name, "The transactional id"))
    else:
        raise Misuse("Give either a transactional id or --topic.")
    run_as_operator(work, directory, config, assignments, tenant=tenant)


@app.command(cls=Destroying)
def abort(
    name: Annotated[str, typer.Argument(metavar="ID", help=_ID_HELP)],
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Abort an open transaction in all its partitions, and fence its producer.

    $ headrace txn abort billing-1
    """
    from headrace.commands.txn.reports import abort_transaction

    work, deed = (
        partial(abort_transaction, name=require_printable(name, "The transactional id")),
        f"Abort the open transaction of {name}",
    )
    run_as_operator(work, directory, config, assignments, tenant=tenant, destroys=deed)
