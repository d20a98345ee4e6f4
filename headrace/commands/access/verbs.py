"""`headrace user` and `acl`: their arguments. `changes` does the work."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from headrace.cli.command_types import Destroying
from headrace.cli.connections import run_as_operator
from headrace.cli.options import Assignments, ConfigFile, Directory, Tenant
from headrace.errors import CommandFailed, Misuse
from headrace_core.security.acls import ANY, CLUSTER_NAME, Acl, Operation, Pattern, Permission, Resource

user_app = typer.Typer(help="Set and remove the passwords of users.")
acl_app = typer.Typer(help="Say who may do what.")

User = Annotated[str, typer.Argument(help="The user's name within its tenant.")]
Names = list[str] | None

_OF_ADD = """Allow or deny a user some operations on some resources.

$ headrace acl add alice read write --topic orders --group billing
$ headrace acl add '*' write --topic audit- --prefix --deny
"""
_OF_REMOVE = """Remove the ACLs that `add` adds with the same arguments.

$ headrace acl remove alice write --topic orders
"""


@user_app.command("set")
def set_user(
    user: User,
    password_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Read it there, and do not ask.")] = None,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Give a user a password, for PLAIN and SCRAM. Sessions under an earlier one end.

    $ headrace user set alice
    $ headrace user set loader --tenant shop --password-file loader.txt
    """
    from headrace import sources
    from headrace.commands.access import changes

    if password_file is None:
        if not sys.stdin.isatty():
            raise CommandFailed("There is no terminal to ask at; give --password-file, which may be /dev/stdin.")
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        password = sources.read_text(password_file).removesuffix("\n")
    if not password or not password.isprintable():
        raise CommandFailed("A password is one line of printable text, in UTF-8.")
    work = partial(changes.set_user, tenant=tenant, user=user, password=password)
    run_as_operator(work, directory, config, assignments)


@user_app.command("remove", cls=Destroying)
def remove_user(
    user: User,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Remove a user's password, and end its sessions. Its ACLs stay.

    $ headrace user remove alice
    """
    from headrace.commands.access import changes

    work = partial(changes.remove_user, tenant=tenant, user=user)
    run_as_operator(work, directory, config, assignments, destroys=f"Remove the password of {user} in {tenant}")


@user_app.command("list")
def list_users(
    tenant: Tenant = "default", directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None
) -> None:
    """Show the users that have a password.

    $ headrace user list --tenant shop
    """
    from headrace.commands.access import changes

    run_as_operator(partial(changes.print_users, tenant=tenant), directory, config, assignments)


@acl_app.command("remove", cls=Destroying, help=_OF_REMOVE)
@acl_app.command("add", help=_OF_ADD)
def change_acls(
    context: typer.Context,
    user: Annotated[str, typer.Argument(help="The user's name within its tenant, or * for all.")],
    operations: Annotated[
        list[Operation], typer.Argument(metavar="OPERATION...", help=f"Any of {', '.join(Operation)}.")
    ],
    topics: Annotated[Names, typer.Option("--topic", metavar="NAME", help="A topic, or *. Repeatable.")] = None,
    groups: Annotated[Names, typer.Option("--group", metavar="ID", help="A group, or *. Repeatable.")] = None,
    transactional_ids: Annotated[
        Names, typer.Option("--transactional-id", metavar="ID", help="An id, or *. Repeatable.")
    ] = None,
    cluster: Annotated[bool, typer.Option("--cluster", help="The cluster, or a tenant's part of it.")] = False,
    prefix: Annotated[bool, typer.Option("--prefix", help="Cover every name that starts so.")] = False,
    deny: Annotated[bool, typer.Option("--deny", help="Deny, whatever else is allowed.")] = False,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Only from this IP address.")] = ANY,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    from headrace.commands.access import changes

    pattern, permission = Pattern.PREFIXED if prefix else Pattern.LITERAL, Permission.DENY if deny else Permission.ALLOW
    named = {Resource.TOPIC: topics, Resource.GROUP: groups, Resource.TRANSACTIONAL_ID: transactional_ids}
    subjects = [(resource, name, pattern) for resource, names in named.items() for name in names or []]
    subjects += [(Resource.CLUSTER, CLUSTER_NAME, Pattern.LITERAL)] if cluster else []
    if not subjects:
        raise Misuse("Give --topic, --group, --transactional-id or --cluster.")
    principal, address = changes.principal_of(user), changes.address_of(host)
    acls = [Acl(*subject, principal, address, each, permission) for subject in subjects for each in operations]
    deed = None if context.info_name == "add" else f"Remove {len(acls)} ACL(s) of {user} in {tenant}"
    change = changes.remove_acls if deed else changes.add_acls
    run_as_operator(partial(change, tenant=tenant, acls=acls), directory, config, assignments, destroys=deed)


@acl_app.command("list")
def list_acls(
    tenant: Tenant = "default", directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None
) -> None:
    """Show a tenant's ACLs.

    $ headrace acl list --tenant shop
    """
    from headrace.commands.access import changes

    run_as_operator(partial(changes.print_acls, tenant=tenant), directory, config, assignments)
