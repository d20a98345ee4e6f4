"""Divides each tenant's quota among the places where it is used, and each node's capacity among tenants. No I/O."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from headrace_core.generated.controller_pb2 import Usage
from headrace_core.security.quotas import Key

_MARGIN = 1.1  # Kept above the use of one who is not throttled, so that it can be seen to want more.

Capacities = Mapping[tuple[str, int], float]
"""By key and node id, what a node has for all tenants."""


@dataclass(slots=True)
class _Claim:
    usage: Usage
    demand: float
    share: float = math.inf
    """Of its tenant's quota."""
    allowance: float = math.inf
    """Of the nodes' capacity."""


def divide(usages: Sequence[Usage], quota_of: Callable[[str, str], float], capacities: Capacities) -> list[float]:
    """The rate that each usage may have from now on. `quota_of` takes a tenant and a key."""
    claims = [_Claim(each, math.inf if each.is_hungry else each.rate * _MARGIN) for each in usages]
    of_tenants: dict[tuple[str, str, int | None], list[_Claim]] = defaultdict(list)
    of_nodes: dict[tuple[str, int], list[_Claim]] = defaultdict(list)
    for claim in claims:
        usage = claim.usage
        of_tenants[usage.tenant, usage.key, usage.broker_id if usage.key == Key.REQUEST else None].append(claim)
        for node_id in nodes_of(usage):
            of_nodes[usage.key, node_id].append(claim)
    for (tenant, key, _), own in of_tenants.items():
        _share_quota(quota_of(tenant, key), own)
    for place, capacity in capacities.items():
        _share_capacity(capacity, of_nodes[place])
    return [min(claim.share, claim.allowance) for claim in claims]


def full_nodes(usages: Sequence[Usage], capacities: Capacities) -> set[int]:
    """Those where somebody is throttled while next to nothing of the capacity is left."""
    used, has_hungry = defaultdict[tuple[str, int], float](float), set()
    for usage in usages:
        for node_id in nodes_of(usage):
            used[usage.key, node_id] += usage.rate
            if usage.is_hungry:
                has_hungry.add((usage.key, node_id))
    return {place[1] for place in has_hungry if used[place] * _MARGIN >= capacities.get(place, math.inf)}


def nodes_of(usage: Usage) -> set[int]:
    """Those whose capacity it takes."""
    return {usage.broker_id, usage.gateway_id} if usage.key == Key.REQUEST else {usage.broker_id}


def _share_quota(quota: float, claims: Sequence[_Claim]) -> None:
    if quota == math.inf:
        return
    level = _level(quota, [(claim.demand, 1.0) for claim in claims])
    spare = (quota - sum(claim.demand for claim in claims)) / len(claims)
    for claim in claims:  # At least an even part, or a first write at a quiet place would be held for minutes.
        claim.share = level if level < math.inf else max(claim.demand + spare, quota / len(claims))


def _share_capacity(capacity: float, claims: Sequence[_Claim]) -> None:
    """A tenant without a quota weighs as much as one whose quota is the whole capacity."""
    places = Counter(claim.usage.tenant for claim in claims)
    weights = [each.share if each.share < math.inf else capacity / places[each.usage.tenant] for each in claims]
    level = _level(capacity, zip((min(each.demand, each.share) for each in claims), weights, strict=True))
    for claim, weight in zip(claims, weights, strict=True):
        claim.allowance = min(claim.allowance, level * weight)


def _level(capacity: float, claims: Iterable[tuple[float, float]]) -> float:
    """Takes demands with their weights. Returns how much a unit of weight gets, or infinity if all demands fit.

    Those who want less than their part leave the rest to the others. They may still grow to it without waiting.
    """
    ordered = sorted(claims, key=lambda each: each[0] / each[1])
    weight_left = sum(weight for _, weight in ordered)
    for demand, weight in ordered:
        weight_left = max(weight_left, weight)  # Against rounding, as weights may differ by many powers of ten.
        if demand / weight >= capacity / weight_left:
            return capacity / weight_left
        capacity, weight_left = capacity - demand, weight_left - weight
    return math.inf
