"""`headrace tenant`: its arguments. `changes` and `placement` do the work."""

from functools import partial
from typing import Annotated

import typer

from headrace.cli import invocation
from headrace.cli.command_types import Destroying
from headrace.cli.connections import run_as_operator
from headrace.cli.options import INT32_MAX, Assignments, ConfigFile, Directory
from headrace.errors import Misuse

app = typer.Typer(help="Create, list, confine and delete tenants.")

TenantName = Annotated[str, typer.Argument(metavar="NAME", help="The tenant.")]


@app.command("create")
def create_tenant(
    name: TenantName,
    admins: Annotated[
        list[str] | None, typer.Option("--admin", metavar="USER", help="Allow it all in the tenant. Repeatable.")
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="NAME", help="On the profiles' cluster with the most headroom in this region.")
    ] = None,
    anywhere: Annotated[bool, typer.Option("--anywhere", help="Like --region, but among all regions.")] = False,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Create a tenant, which has its own cluster id, topics, groups, transactions, users and ACLs.

    $ headrace tenant create shop --admin alice
    $ headrace tenant create shop --region eu-west
    """
    from headrace.commands.access import changes, placement

    work = partial(changes.create_tenant, name=name, admins=admins or [])
    if region is None and not anywhere:
        run_as_operator(work, directory, config, assignments)
    elif (region is not None and anywhere) or directory or config or assignments or invocation.current.profile:
        raise Misuse("Give only one of --region, --anywhere and the options that name a cluster.")
    else:
        placement.create_on_best_cluster(name, region, work)


@app.command("list")
def list_tenants(directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Show each tenant's cluster id, and how much it has.

    $ headrace tenant list
    """
    from headrace.commands.access import changes

    run_as_operator(changes.print_tenants, directory, config, assignments)


@app.command("confine")
def confine_tenant(
    name: TenantName,
    brokers: Annotated[
        list[int] | None, typer.Argument(metavar="BROKER...", min=0, max=INT32_MAX, help="With none, it may use all.")
    ] = None,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Keep a tenant's replicas on some of the brokers.

    $ headrace tenant confine shop 4 5 6
    """
    from headrace.commands.access import changes

    work = partial(changes.confine_tenant, name=name, broker_ids=brokers or [])
    run_as_operator(work, directory, config, assignments)


@app.command("delete", cls=Destroying)
def delete_tenant(
    name: TenantName, directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None
) -> None:
    """Delete a tenant that has no topics, with its users and ACLs. Its name cannot be used again.

    $ headrace tenant delete shop
    """
    from headrace.commands.access import changes

    deed = f"Delete the tenant {name} for good, with its users and ACLs"
    run_as_operator(partial(changes.delete_tenant, name=name), directory, config, assignments, destroys=deed)
