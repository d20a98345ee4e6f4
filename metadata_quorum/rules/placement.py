"""Chooses brokers for replicas."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import MetadataImage, Partition
from headrace_core.net.addresses import split_address


class Load:
    """Of one topic or of the cluster."""

    def __init__(self, partitions: Iterable[Partition] = ()) -> None:
        self.replicas: Counter[int] = Counter()
        self.leaders: Counter[int] = Counter()
        for partition in partitions:
            target = partition.target if partition.removing else partition.replicas
            if target:
                self.leaders[target[0]] += 1
            for broker in target:
                self.replicas[broker] += 1


class Placement:
    """It spreads a partition over racks, then over hosts, and within that is even for each topic and then overall.

    It counts what it has placed itself, and uses a broker that is not active only if too few are.
    """

    def __init__(self, image: MetadataImage) -> None:
        brokers = [node for _, node in sorted(image.nodes.items()) if node.is_broker]
        self._tenants = image.tenants
        self._usable = [node.id for node in brokers if not node.draining]
        self._active = [node.id for node in brokers if not node.draining and node.is_active]
        self._racks = {node.id: node.rack for node in brokers}
        self._hosts = {node.id: split_address(node.address)[0] for node in brokers}
        self._total = Load(partition for topic in image.topics.values() for partition in topic.partitions)
        # How often one broker is next in line after another. A failed broker's leaderships should scatter.
        self._pairs: Counter[tuple[int, int]] = Counter()

    def of(self, tenant: str) -> Self:
        """Keeps to the brokers that a tenant is confined to. It shares its counts with this one."""
        if tenant not in self._tenants or not (allowed := self._tenants[tenant].broker_ids):
            return self
        confined = copy.copy(self)
        confined._usable = [each for each in self._usable if each in allowed]
        confined._active = [each for each in self._active if each in allowed]
        return confined

    def check(self, replicas: Sequence[int]) -> None:
        """For replicas that someone else chose."""
        if not replicas or len(set(replicas)) < len(replicas) or not set(self._usable).issuperset(replicas):
            message = f"A partition needs distinct replicas among the brokers {self._usable}."
            raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)

    def place(self, partition_count: int, factor: int, topic: Load) -> list[tuple[int, ...]]:
        """The replicas of new partitions. The first of each is active."""
        self._check_factor(factor)
        if not self._active:
            raise Refusal(ErrorCode.INVALID_REPLICATION_FACTOR, "No broker is live, so no partition can be placed.")
        leaders = [self._choose_leader(topic) for _ in range(partition_count)]
        return [self.resize((leader,), factor, topic) for leader in leaders]

    def resize(self, replicas: Sequence[int], factor: int, topic: Load) -> tuple[int, ...]:
        """Adds replicas at the end, or drops the most redundant. The first stays."""
        self._check_factor(factor)
        chosen = list(replicas)
        while len(chosen) < factor:
            free = [each for each in self._active if each not in chosen] or [
                each for each in self._usable if each not in chosen
            ]
            chosen.append(min(free, key=lambda each: self._cost(each, chosen, topic)))
            self._count(chosen[-1], topic, 1)
            if len(chosen) == 2:
                self._pairs[chosen[0], chosen[1]] += 1
        while len(chosen) > factor:
            dropped = max(chosen[1:], key=lambda each: (each not in self._active, self._cost(each, chosen, topic)))
            chosen.remove(dropped)
            self._count(dropped, topic, -1)
        return tuple(chosen)

    def _check_factor(self, factor: int) -> None:
        if not 1 <= factor <= len(self._usable):
            raise Refusal(
                ErrorCode.INVALID_REPLICATION_FACTOR,
                f"The replication factor cannot be {factor}: the brokers that take replicas are {self._usable}.",
            )

    def _choose_leader(self, topic: Load) -> int:
        total = self._total
        leader = min(self._active, key=lambda each: (topic.leaders[each], total.leaders[each], total.replicas[each]))
        topic.leaders[leader] += 1
        total.leaders[leader] += 1
        self._count(leader, topic, 1)
        return leader

    def _cost(self, broker: int, beside: list[int], topic: Load) -> tuple[int, ...]:
        return (
            sum(self._racks[each] == self._racks[broker] for each in beside),
            sum(self._hosts[each] == self._hosts[broker] for each in beside),
            topic.replicas[broker],
            self._total.replicas[broker],
            self._pairs[beside[0], broker] if beside else 0,
        )

    def _count(self, broker: int, topic: Load, change: int) -> None:
        topic.replicas[broker] += change
        self._total.replicas[broker] += change
