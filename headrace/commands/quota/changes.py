"""What `headrace quota` does."""

from collections.abc import Iterable, Mapping, Sequence

from headrace.cli.output import say
from headrace.cli.tables import Column, print_table
from headrace.clients.cluster import ClusterClient
from headrace.commands.access.changes import alter
from headrace.errors import CommandFailed
from headrace_core.metadata import tenants
from headrace_core.security.quotas import Entity, describe


async def set_quotas(client: ClusterClient, tenant: str, names: Mapping[str, str], values: Mapping[str, float]) -> None:
    client.tenant(tenant)
    entity = Entity.of(names)
    for key, value in values.items():
        entity.check(key, value)
    await alter(client, [tenants.quota_set(tenant, entity, *each) for each in values.items()])
    _print_quotas((entity, *each) for each in values.items())


async def remove_quotas(client: ClusterClient, tenant: str, names: Mapping[str, str], keys: Sequence[str]) -> None:
    entity, quotas = Entity.of(names), client.tenant(tenant).quotas
    if absent := [key for key in keys if (entity, key) not in quotas]:
        raise CommandFailed(f"There is no quota {absent[0]!r} for {describe(names)}, so none was removed.")
    await alter(client, [tenants.quota_removed(tenant, entity, key) for key in keys])
    say(f"Removed {len(set(keys))} quota(s).", removed=sorted(set(keys)))


async def print_quotas(client: ClusterClient, tenant: str) -> None:
    _print_quotas(client.tenant(tenant).all_quotas())


def _print_quotas(quotas: Iterable[tuple[Entity, str, float]]) -> None:
    headings = Column("For", "entity", describe), "Quota", Column("Value", "value", "{:.15g}".format)
    print_table("quotas", headings, [(dict(each.names), key, value) for each, key, value in quotas])
