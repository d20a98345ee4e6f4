"""`headrace quota`: its arguments. `changes` does the work."""

from functools import partial
from typing import Annotated

import typer

from headrace.cli.command_types import Destroying
from headrace.cli.connections import run_as_operator
from headrace.cli.options import Assignments, ConfigFile, Directory, Tenant
from headrace.errors import Misuse
from headrace_core.security.quotas import DEFAULT, KINDS

app = typer.Typer(help="Limit a tenant, a user, a client id or an address.")

User = Annotated[str | None, typer.Option(metavar="NAME", help="For this user. * is each without a quota of its own.")]
ClientId = Annotated[str | None, typer.Option(metavar="ID", help="For this client id, or *.")]
Ip = Annotated[str | None, typer.Option("--ip", metavar="ADDRESS", help="For this address, or *.")]


@app.command("set")
def set_quotas(
    quotas: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...", help="Such as producer_byte_rate=1048576.")],
    user: User = None,
    client_id: ClientId = None,
    ip: Ip = None,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Set quotas. Without --user, --client-id or --ip, they limit the tenant as a whole.

    $ headrace quota set producer_byte_rate=1048576 --tenant shop
    $ headrace quota set consumer_byte_rate=500000 --user '*'
    """
    from headrace.commands.quota import changes

    values = dict(map(_parse, quotas))
    work = partial(changes.set_quotas, tenant=tenant, names=_names(user, client_id, ip), values=values)
    run_as_operator(work, directory, config, assignments)


@app.command("remove", cls=Destroying)
def remove_quotas(
    keys: Annotated[list[str], typer.Argument(metavar="KEY...", help="Such as producer_byte_rate.")],
    user: User = None,
    client_id: ClientId = None,
    ip: Ip = None,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Remove the quotas that `set` sets with the same options.

    $ headrace quota remove producer_byte_rate --tenant shop
    """
    from headrace.commands.quota import changes

    work = partial(changes.remove_quotas, tenant=tenant, names=_names(user, client_id, ip), keys=keys)
    run_as_operator(work, directory, config, assignments, destroys=f"Remove the quota {', '.join(keys)} in {tenant}")


@app.command("list")
def list_quotas(
    tenant: Tenant = "default", directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None
) -> None:
    """Show a tenant's limits, and the quotas of its clients.

    $ headrace quota list --tenant shop
    """
    from headrace.commands.quota import changes

    run_as_operator(partial(changes.print_quotas, tenant=tenant), directory, config, assignments)


def _parse(assignment: str) -> tuple[str, float]:
    key, _, value = assignment.partition("=")
    try:
        return key, float(value)
    except ValueError:
        raise Misuse(f"A quota is given as KEY=NUMBER, not as {assignment!r}.") from None


def _names(*given: str | None) -> dict[str, str]:
    names = {kind: name for kind, name in zip(KINDS, given, strict=True) if name is not None}
    if not all(name and name.isprintable() for name in names.values()):
        raise Misuse("A name is printable text, or * for the default.")
    return {kind: DEFAULT if name == "*" else name for kind, name in names.items()}
