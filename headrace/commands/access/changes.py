"""What `headrace tenant`, `user` and `acl` do."""

import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from ipaddress import ip_address

from headrace.cli.output import say
from headrace.cli.tables import Column, print_table
from headrace.clients.cluster import ClusterClient
from headrace.errors import CommandFailed, Misuse
from headrace_core.generated.controller_pb2 import AlterAccessRequest
from headrace_core.generated.metadata_pb2 import MetadataRecord
from headrace_core.metadata import tenants
from headrace_core.metadata.tenants import Tenant
from headrace_core.printable import printable
from headrace_core.rpc.methods import ALTER_ACCESS
from headrace_core.security import scram
from headrace_core.security.acls import ANY, CLUSTER_NAME, Acl, Operation, Pattern, Permission, Resource

_ALL_RESOURCES = {
    Resource.TOPIC: ANY,
    Resource.GROUP: ANY,
    Resource.TRANSACTIONAL_ID: ANY,
    Resource.CLUSTER: CLUSTER_NAME,
}


async def create_tenant(client: ClusterClient, name: str, admins: Sequence[str]) -> None:
    acls = [
        Acl(*each, Pattern.LITERAL, principal_of(admin), ANY, Operation.ALL, Permission.ALLOW)
        for admin in admins
        for each in _ALL_RESOURCES.items()
    ]
    created = tenants.tenant_created(_text(name), secrets.token_urlsafe(16))
    await alter(client, [created, *(tenants.acl_added(name, acl) for acl in acls)])
    say(f"Created {name}. Its users log in as {name}/USER.", created=name)


async def delete_tenant(client: ClusterClient, name: str) -> None:
    client.tenant(name)
    await alter(client, [tenants.tenant_deleted(name)])
    say(f"Deleted {name}.", deleted=name)


async def confine_tenant(client: ClusterClient, name: str, broker_ids: Sequence[int]) -> None:
    client.tenant(name)
    await alter(client, [tenants.tenant_confined(name, broker_ids)])
    say(f"{name} may use {_brokers(broker_ids)}.", confined=name, brokers=sorted(broker_ids))


async def print_tenants(client: ClusterClient) -> None:
    image = client.image
    topics = Counter(topic.tenant for topic in image.topics.values())
    rows = [
        (name, image.cluster_id_of(name), topics[name], _user_count(each), each.acl_count, set(each.broker_ids))
        for name, each in sorted(image.tenants.items())
        if not each.is_deleted
    ]
    may_use = Column("May use", "brokers", _brokers)
    print_table("tenants", ("Tenant", "Cluster id", "Topics", "Users", "ACLs", may_use), rows)


async def set_user(client: ClusterClient, tenant: str, user: str, password: str) -> None:
    client.tenant(tenant)
    credentials = [scram.from_password(each, scram.ITERATIONS[0], password.encode()) for each in scram.HASHES]
    await alter(client, [tenants.credential_set(tenant, _text(user), each) for each in credentials])
    login = user if tenant == tenants.DEFAULT_TENANT and "/" not in user else f"{tenant}/{user}"
    say(f"Set the password. The user logs in as {login}.", user=user, login=login)


async def remove_user(client: ClusterClient, tenant: str, user: str) -> None:
    if not (keys := [key for key in client.tenant(tenant).credentials if key[0] == user]):
        raise CommandFailed(f"There is no user {user!r} in the tenant {tenant}.")
    await alter(client, [tenants.credential_removed(tenant, *key) for key in sorted(keys)])
    say(f"Removed {printable(user)}.", removed=user)


async def print_users(client: ClusterClient, tenant: str) -> None:
    credentials = sorted(client.tenant(tenant).credentials.items())
    print_table("users", ("User", "Mechanism", "Iterations"), [(*key, each.iterations) for key, each in credentials])


async def add_acls(client: ClusterClient, tenant: str, acls: Sequence[Acl]) -> None:
    client.tenant(tenant)
    for acl in acls:
        _text(acl.name)
    await alter(client, [tenants.acl_added(tenant, acl) for acl in acls])
    _print_acls(acls)


async def remove_acls(client: ClusterClient, tenant: str, acls: Sequence[Acl]) -> None:
    if absent := [acl for acl in acls if not client.tenant(tenant).has(acl)]:
        first = absent[0]
        raise CommandFailed(
            f"No such ACL has {first.operation} on the {first.resource} {first.name!r}, so none was removed."
        )
    await alter(client, [tenants.acl_removed(tenant, acl) for acl in acls])
    say(f"Removed {len(set(acls))} ACL(s).", removed=len(set(acls)))


async def print_acls(client: ClusterClient, tenant: str) -> None:
    _print_acls(client.tenant(tenant).all_acls())


def principal_of(user: str) -> str:
    return f"User:{_text(user).removeprefix('User:')}"


def address_of(host: str) -> str:
    """Any other would never match, and a denial would pass for being in force."""
    try:
        return host if host == ANY else str(ip_address(host))
    except ValueError:
        raise Misuse(f"--host takes one IP address, not {host!r}.") from None


def _user_count(tenant: Tenant) -> int:
    return len({user for user, _ in tenant.credentials})


def _brokers(broker_ids: Collection[int]) -> str:
    return f"the brokers {','.join(map(str, sorted(broker_ids)))}" if broker_ids else "all brokers"


def _print_acls(acls: Iterable[Acl]) -> None:
    rows = [
        (acl.principal, acl.permission, acl.operation, acl.resource, acl.pattern, acl.name, acl.host) for acl in acls
    ]
    print_table("acls", ("Principal", "Permission", "Operation", "Resource", "Pattern", "Name", "Host"), sorted(rows))


def _text(name: str) -> str:
    if not name or not name.isprintable():
        raise Misuse(f"The name {name!r} is not printable text.")
    return name


async def alter(client: ClusterClient, records: Sequence[MetadataRecord]) -> None:
    await client.call(ALTER_ACCESS, AlterAccessRequest(caller=client.caller, records=records))
