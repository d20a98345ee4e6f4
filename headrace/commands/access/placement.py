"""Picks a new tenant's cluster, among those that the profiles name."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from headrace.cli import profiles
from headrace.cli.connections import settings_of
from headrace.cli.output import say
from headrace.cli.tables import Column, print_table
from headrace.cli.terminal import progress
from headrace.clients.cluster import ClusterClient, connected, with_client
from headrace.clients.monitor import report_with_capacity
from headrace.errors import CommandFailed
from headrace_core.errors import CannotStart
from headrace_core.printable import printable

_HEADINGS = "Profile", "Region", Column("Headroom", "headroom", "{:.0%}".format), "Scarcest", "Passed over"


@dataclass
class _Candidate:
    profile: str
    region: str | None = None
    headroom: float | None = None
    scarcest: str | None = None
    passed_over: str | None = None
    has_the_name: bool = False


def create_on_best_cluster(name: str, region: str | None, create: Callable[[ClusterClient], Awaitable[None]]) -> None:
    """Clusters share nothing, so two such commands at once may give one name to two of them."""
    if not (known := profiles.load().profiles):
        raise CommandFailed("There are no clusters to pick from; name each with `headrace profile create`.")
    with progress("Asking the clusters"):
        candidates = asyncio.run(_survey(known, name, region))
    if taken := [each.profile for each in candidates if each.has_the_name]:
        raise CommandFailed(f"The cluster of the profile {taken[0]} already has a tenant {name!r}.")
    rows = [(each.profile, each.region, each.headroom, each.scarcest, each.passed_over) for each in candidates]
    print_table("clusters", _HEADINGS, rows)
    where = "" if region is None else f" in the region {printable(region)}"
    if not (eligible := [each for each in candidates if each.passed_over is None]):
        raise CommandFailed(f"No cluster{where} can take the tenant.")
    best = max(eligible, key=lambda each: each.headroom or 0)
    reason = f"it has the most headroom{where}" if len(eligible) > 1 else f"no other{where} can take it"
    say(f"\nPicked {best.profile}, because {reason}.", picked=best.profile, reason=reason)
    with_client(settings_of(best.profile, known[best.profile]), create)


async def _survey(known: Mapping[str, profiles.Profile], name: str, region: str | None) -> list[_Candidate]:
    return await asyncio.gather(*(_examine(_Candidate(each), known[each], name, region) for each in sorted(known)))


async def _examine(found: _Candidate, profile: profiles.Profile, name: str, region: str | None) -> _Candidate:
    async def look(client: ClusterClient) -> None:
        tenant = client.image.tenants.get(name)
        found.has_the_name = tenant is not None and not tenant.is_deleted  # Even if its monitor does not answer.
        report = await report_with_capacity(client)
        found.region = report.region or None
        found.headroom, found.scarcest = report.capacity.headroom, report.capacity.scarcest
        if region not in (None, found.region):
            found.passed_over = "It is not in that region."
        elif tenant is not None:
            found.passed_over = "It once had a tenant of that name."

    try:
        await connected(settings_of(found.profile, profile), look)
    except (CommandFailed, CannotStart) as failure:
        found.passed_over = str(failure)
    return found
