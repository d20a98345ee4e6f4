"""How many brokers and gateways the load calls for. No I/O."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from headrace_core.metadata.image import MetadataImage, Node, PartitionKey
from headrace_core.settings import Settings
from operations.monitor.traffic import NodeUse, Traffic

_WHEN_FULL = 1.25  # What a node's throttled tenants would use is not known, so it counts as this share of its limit.
_SLACK_TO_SHRINK = 1.1  # Or a load that just fits could add and remove the same node for ever.

SettingsOf = Callable[[int], Settings]


@dataclass(frozen=True)
class Demand:
    """In nodes, each used to its limit."""

    nodes: float
    resource: str
    in_each_zone: float = 0
    """The part of partitions that have a replica in every zone, which only a node in each zone relieves."""
    zones: int = 1

    def nodes_needed(self, headroom: float, slack: float = 1) -> int:
        factor = slack / (1 - headroom)
        return max(math.ceil(self.nodes * factor), self.zones * math.ceil(self.in_each_zone * factor))


def demand_on_brokers(
    image: MetadataImage, brokers: Sequence[Node], traffic: Traffic, settings_of: SettingsOf
) -> Demand:
    shares = [_of_broker(traffic.nodes[each.id], settings_of(each.id)) for each in brokers]
    zones = len({each.rack for each in brokers})

    def everywhere(amounts: Mapping[PartitionKey, float]) -> float:
        return sum(n for key, n in amounts.items() if (each := image.partition(*key)) and len(each.target) >= zones > 1)

    write_limit = max(settings_of(each.id).quota_broker_write_bytes_per_second for each in brokers)
    disk_bytes = max(traffic.nodes[each.id].log_bytes + traffic.nodes[each.id].free_bytes for each in brokers)
    in_each_zone = max(
        everywhere(traffic.write_rates) / write_limit,
        everywhere(traffic.partitions.sizes) / disk_bytes if disk_bytes > 0 else 0,
    )
    return Demand(*_scarcest(shares), in_each_zone, zones)


def demand_on_gateways(gateways: Sequence[Node], traffic: Traffic, settings_of: SettingsOf) -> Demand:
    uses = [(traffic.nodes[each.id], settings_of(each.id)) for each in gateways]
    shares = [{"time": _of_time(use, own), "connections": use.connections / own.max_connections} for use, own in uses]
    return Demand(*_scarcest(shares))


class Need:
    """Of one role. It rises to what was needed throughout a short time, and falls to the most of a long one."""

    def __init__(self) -> None:
        self._past = deque[tuple[float, Demand]]()

    def note(self, demand: Demand, present: int, now_s: float, settings: Settings) -> int:
        """Returns the nodes that are needed."""
        grow_s, shrink_s = settings.capacity_grow_after_ms / 1000, settings.capacity_shrink_after_ms / 1000
        self._past.append((now_s, demand))
        while len(self._past) > 1 and self._past[1][0] <= now_s - max(grow_s, shrink_s):
            self._past.popleft()
        headroom = settings.capacity_headroom
        least = min((each.nodes_needed(headroom) for each in self._since(now_s - grow_s)), default=present)
        most = max(
            (each.nodes_needed(headroom, _SLACK_TO_SHRINK) for each in self._since(now_s - shrink_s)), default=present
        )
        return least if least > present else min(most, present)

    def _since(self, time_s: float) -> list[Demand]:
        """Nothing, unless all of that time was seen."""
        return [each for at_s, each in self._past if at_s >= time_s] if self._past[0][0] <= time_s else []


def _of_broker(use: NodeUse, settings: Settings) -> dict[str, float]:
    shares = {
        "writes": use.write_rate / settings.quota_broker_write_bytes_per_second,
        "reads": use.read_rate / settings.quota_broker_read_bytes_per_second,
        "time": _of_time(use, settings),
    }
    if use.is_full:
        scarcest = max(shares, key=shares.__getitem__)
        shares[scarcest] = max(shares[scarcest], _WHEN_FULL)
    knows_disk = use.free_bytes >= 0 and use.log_bytes > 0
    return shares | {"disk": use.log_bytes / (use.log_bytes + use.free_bytes) if knows_disk else 0}


def _of_time(use: NodeUse, settings: Settings) -> float:
    return use.busy_share / min(1, settings.quota_broker_request_percentage / 100)


def _scarcest(shares: Sequence[Mapping[str, float]]) -> tuple[float, str]:
    return max((sum(each[resource] for each in shares), resource) for resource in shares[0])
