"""`headrace tenant`, `user` and `acl`: their arguments. `access_changes` does the work."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from headrace.cluster_commands import run_as_operator
from headrace.options import Assignments, CommandFailed, ConfigFile, Directory, Tenant
from headrace_core.security.acls import ANY, CLUSTER_NAME, Acl, Operation, Pattern, Permission, Resource

tenant_app = typer.Typer(help="Create, list, confine and delete tenants.", no_args_is_help=True)
user_app = typer.Typer(help="Set and remove the passwords of users.", no_args_is_help=True)
acl_app = typer.Typer(help="Say who may do what.", no_args_is_help=True)

TenantName = Annotated[str, typer.Argument(metavar="NAME", help="The tenant.")]
User = Annotated[str, typer.Argument(help="The user's name within its tenant.")]
Names = list[str] | None


@tenant_app.command("create")
def create_tenant(
    name: TenantName,
    admins: Annotated[
        Names, typer.Option("--admin", metavar="USER", help="Allow it all in the tenant. Repeatable.")
    ] = None,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Create a tenant, which has its own cluster id, topics, groups, transactions, users and ACLs."""
    from headrace import access_changes

    run_as_operator(
        partial(access_changes.create_tenant, name=name, admins=admins or []), directory, config, assignments
    )


@tenant_app.command("list")
def list_tenants(directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Show each tenant's cluster id, and how much it has."""
    from headrace import access_changes

    run_as_operator(access_changes.print_tenants, directory, config, assignments)


@tenant_app.command("confine")
def confine_tenant(
    name: TenantName,
    brokers: Annotated[
        list[int] | None, typer.Argument(metavar="BROKER...", min=0, max=2**31 - 1, help="With none, it may use all.")
    ] = None,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Keep a tenant's replicas on some of the brokers."""
    from headrace import access_changes

    work = partial(access_changes.confine_tenant, name=name, broker_ids=brokers or [])
    run_as_operator(work, directory, config, assignments)


@tenant_app.command("delete")
def delete_tenant(
    name: TenantName, directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None
) -> None:
    """Delete a tenant that has no topics, with its users and ACLs. Its name cannot be used again."""
    from headrace import access_changes

    run_as_operator(partial(access_changes.delete_tenant, name=name), directory, config, assignments)


@user_app.command("set")
def set_user(
    user: User,
    password_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Read it there, and do not ask.")] = None,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Give a user a password, for PLAIN and SCRAM. Sessions under an earlier one end."""
    from headrace import access_changes, sources

    if password_file is None:
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    else:
        password = sources.read_text(password_file).removesuffix("\n")
    if not password or not password.isprintable():
        raise CommandFailed("A password is one line of printable text, in UTF-8.")
    work = partial(access_changes.set_user, tenant=tenant, user=user, password=password)
    run_as_operator(work, directory, config, assignments)


@user_app.command("remove")
def remove_user(
    user: User,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Remove a user's password, and end its sessions. Its ACLs stay."""
    from headrace import access_changes

    run_as_operator(partial(access_changes.remove_user, tenant=tenant, user=user), directory, config, assignments)


@user_app.command("list")
def list_users(
    tenant: Tenant = "default", directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None
) -> None:
    """Show the users that have a password."""
    from headrace import access_changes

    run_as_operator(partial(access_changes.print_users, tenant=tenant), directory, config, assignments)


@acl_app.command("add", help="Allow or deny a user some operations on some resources.")
@acl_app.command("remove", help="Remove the ACLs that `add` adds with the same arguments.")
def change_acls(
    context: typer.Context,
    user: Annotated[str, typer.Argument(help="The user's name within its tenant, or * for all.")],
    operations: Annotated[list[Operation], typer.Argument(metavar="OPERATION...", help="Such as read, write or all.")],
    topics: Annotated[Names, typer.Option("--topic", metavar="NAME", help="Repeatable, and * is all.")] = None,
    groups: Annotated[Names, typer.Option("--group", metavar="ID", help="Likewise.")] = None,
    transactional_ids: Annotated[Names, typer.Option("--transactional-id", metavar="ID", help="Likewise.")] = None,
    cluster: Annotated[bool, typer.Option("--cluster", help="The cluster, or a tenant's part of it.")] = False,
    prefix: Annotated[bool, typer.Option("--prefix", help="Cover every name that starts so.")] = False,
    deny: Annotated[bool, typer.Option("--deny", help="Deny, whatever else is allowed.")] = False,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Only from this IP address.")] = ANY,
    tenant: Tenant = "default",
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    from headrace import access_changes

    pattern, permission = Pattern.PREFIXED if prefix else Pattern.LITERAL, Permission.DENY if deny else Permission.ALLOW
    named = {Resource.TOPIC: topics, Resource.GROUP: groups, Resource.TRANSACTIONAL_ID: transactional_ids}
    subjects = [(resource, name, pattern) for resource, names in named.items() for name in names or []]
    subjects += [(Resource.CLUSTER, CLUSTER_NAME, Pattern.LITERAL)] if cluster else []
    if not subjects:
        raise CommandFailed("Give --topic, --group, --transactional-id or --cluster.")
    principal, address = access_changes.principal_of(user), access_changes.address_of(host)
    acls = [Acl(*subject, principal, address, each, permission) for subject in subjects for each in operations]
    change = access_changes.add_acls if context.info_name == "add" else access_changes.remove_acls
    run_as_operator(partial(change, tenant=tenant, acls=acls), directory, config, assignments)


@acl_app.command("list")
def list_acls(
    tenant: Tenant = "default", directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None
) -> None:
    """Show a tenant's ACLs."""
    from headrace import access_changes

    run_as_operator(partial(access_changes.print_acls, tenant=tenant), directory, config, assignments)
