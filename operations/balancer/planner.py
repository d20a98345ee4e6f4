"""Finds the moves that even out the brokers, the most useful first. No I/O.

Replicas come first, and then leaderships, which cost no copying. Each move is planned as if those before it were done.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from headrace_core.generated.controller_pb2 import PlannedMove
from headrace_core.generated.operations_pb2 import Proposal
from headrace_core.metadata.image import INTERNAL_TENANT, MetadataImage, PartitionKey
from operations.balancer.scales import Dimension, Imbalance, Scales
from operations.monitor import canary_topic
from operations.monitor.traffic import PartitionUse

# The coordinators' hundred partitions are counted apart, or they would hide how uneven a small cluster's own are.
_OF_REPLICAS = (
    Dimension("MB of logs", 1e6, floor=1e9),
    Dimension("MB/s of writes", 1e6, floor=1e6),
    Dimension("replicas"),
    Dimension("internal replicas"),
)
_OF_LEADERS = (
    Dimension("MB/s through its leaders", 1e6, floor=1e6),
    Dimension("leaderships"),
    Dimension("internal leaderships"),
)
_CANDIDATES = 32  # Of the heaviest, and as many of all the rest. Weighing thousands for each move would take minutes.


@dataclass(eq=False)
class _Item:
    key: PartitionKey
    replicas: tuple[int, ...]
    allowed: Set[int]
    as_replica: tuple[int, float, int, int]
    as_leader: tuple[float, int, int]
    is_fixed: bool
    is_astray: bool
    """Another than its first replica leads, and no move of it is planned."""


class Planner:
    def __init__(self, image: MetadataImage, use: PartitionUse, tolerance: float, resting: Set[PartitionKey]) -> None:
        """A partition that is `resting` keeps its replicas, unless they break a rule."""
        self._racks = {node.id: node.rack for node in image.nodes.values()}
        self._brokers = sorted(each for each in image.undemoted_brokers() if not image.nodes[each].draining)
        self._draining = {node.id for node in image.nodes.values() if node.draining}
        self._tolerance = tolerance
        self._resting = resting
        self._items = list(self._items_of(image, use))

    def plan(self) -> Iterator[Proposal]:
        if self._brokers:
            carried = ((broker, each.as_replica) for each in self._items for broker in each.replicas)
            scales = Scales(_OF_REPLICAS, self._brokers, carried, self._tolerance)
            yield from self._repair(scales)
            yield from self._even_replicas(scales)
            yield from self._even_leaders()
            yield from self._return_leaders()

    def _items_of(self, image: MetadataImage, use: PartitionUse) -> Iterator[_Item]:
        for topic in image.sorted_topics():
            if topic.is_diskless or topic is canary_topic.find(image):
                continue
            confinement = image.tenants[topic.tenant].broker_ids if topic.tenant in image.tenants else ()
            allowed = {each for each in self._brokers if each in confinement or not confinement}
            counts = (0, 1) if topic.tenant == INTERNAL_TENANT else (1, 0)
            for index, partition in enumerate(topic.partitions):
                key = topic.id, index
                size, writes, reads = use.sizes.get(key, 0), use.write_rates.get(key, 0), use.read_rates.get(key, 0)
                is_fixed = partition.is_moving or bool({*partition.replicas} - {*partition.isr} - self._draining)
                as_leader = writes * len(partition.target) + reads, *counts
                is_astray = partition.leader != partition.replicas[0]
                yield _Item(key, partition.target, allowed, (size, writes, *counts), as_leader, is_fixed, is_astray)

    def _repair(self, scales: Scales) -> Iterator[Proposal]:
        """Off a broker that is draining, and out of a rack that has two replicas while another has none."""
        for item in self._items:
            racks = {self._racks[each] for each in item.replicas}
            if item.is_fixed or (len(racks) == len(item.replicas) and self._draining.isdisjoint(item.replicas)):
                continue
            for source in sorted(
                item.replicas, key=lambda each: (each not in self._draining, each == item.replicas[0])
            ):
                crowding = {each: self._crowding(item, source, each) for each in item.allowed - {*item.replicas}}
                target = min(
                    sorted(crowding),
                    key=lambda each: (crowding[each], -sum(scales.gains(item.as_replica, source, each))),
                    default=None,
                )
                if target is not None and source in self._draining:
                    yield self._move_replica(scales, item, source, target, f"broker {source} was draining")
                elif target is not None and crowding[target] == 0 < self._crowding(item, source, source):
                    yield self._move_replica(
                        scales, item, source, target, f"replicas shared the rack of broker {source}"
                    )

    def _even_replicas(self, scales: Scales) -> Iterator[Proposal]:
        """Among equal gains, the topic that is the most uneven itself gives a replica."""
        held, moved = defaultdict[int, list[_Item]](list), set[_Item]()
        for item in sorted(self._items, key=lambda each: -scales.heft(each.as_replica)):
            for broker in () if item.is_fixed or item.key in self._resting else item.replicas:
                held[broker].append(item)
        of_topics = Counter((broker, each.key[0]) for each in self._items for broker in each.replicas)

        @cache
        def choices(dimension: int, source: int, target: int) -> list[_Item]:
            return [
                each for each in held[source] if each.as_replica[dimension] and self._may_move(each, source, target)
            ]

        def step(imbalance: Imbalance) -> list[Proposal]:
            _, source, target = imbalance
            merits = {
                item: (round(sum(gains), 4), _lead(of_topics, item, source, target), -item.as_replica[0])
                for item in _sample([each for each in choices(*imbalance) if each not in moved])
                if imbalance.is_eased_by(gains := scales.gains(item.as_replica, source, target))
            }
            if (best := max(merits, key=merits.__getitem__, default=None)) is None:
                return []
            moved.add(best)
            of_topics.update({(source, best.key[0]): -1, (target, best.key[0]): 1})
            return [self._move_replica(scales, best, source, target, scales.describe(imbalance))]

        return _until_even(scales, step)

    def _even_leaders(self) -> Iterator[Proposal]:
        """Two brokers that share no partition, as in one rack, are evened out by way of a third."""
        carried = ((each.replicas[0], each.as_leader) for each in self._items)
        scales, shared = Scales(_OF_LEADERS, self._brokers, carried, self._tolerance), defaultdict(list)
        for item in sorted(self._items, key=lambda each: -each.as_leader[0]):
            for follower in () if item.is_fixed else item.replicas[1:]:
                shared[item.replicas[0], follower].append(item)
        of_topics, moved = Counter((each.replicas[0], each.key[0]) for each in self._items), set[_Item]()

        def best(giver: int, taker: int, imbalance: Imbalance) -> _Item | None:
            def merit(item: _Item) -> tuple[float, int]:
                gains = scales.gains(item.as_leader, imbalance.source, imbalance.target)
                return round(sum(gains), 4), _lead(of_topics, item, giver, taker)

            able = [each for each in shared[giver, taker] if each.as_leader[imbalance.dimension] and each not in moved]
            return max(_sample(able), key=merit, default=None)

        def step(imbalance: Imbalance) -> list[Proposal]:
            (_, source, target), reason = imbalance, scales.describe(imbalance)
            for via in [], *([each] for each in self._brokers if each not in (source, target)):
                hops = [(item, *hop) for hop in pairwise([source, *via, target]) if (item := best(*hop, imbalance))]
                if len(hops) > len(via) and imbalance.is_eased_by(_gains_of(scales, hops)):
                    for item, giver, taker in hops:
                        moved.add(item)
                        of_topics.update({(giver, item.key[0]): -1, (taker, item.key[0]): 1})
                    return [_move_leader(scales, *hop, reason) for hop in hops]
            return []

        return _until_even(scales, step)

    def _return_leaders(self) -> Iterator[Proposal]:
        """The scales count a leadership for the first replica, which after a restart does not have it."""
        astray = [each for each in self._items if each.is_astray and not each.is_fixed]
        for item in sorted(astray, key=lambda each: each.replicas[0]):
            if (first := item.replicas[0]) in self._brokers:
                yield Proposal(move=_rearranged(item, item.replicas), reason=f"broker {first} was the preferred leader")

    def _may_move(self, item: _Item, source: int, target: int) -> bool:
        return (
            source in item.replicas
            and target not in item.replicas
            and target in item.allowed
            and self._crowding(item, source, target) <= self._crowding(item, source, source)
        )

    def _crowding(self, item: _Item, leaving: int, broker: int) -> int:
        """The other replicas in that broker's rack."""
        return sum(self._racks[each] == self._racks[broker] for each in item.replicas if each != leaving)

    def _move_replica(self, scales: Scales, item: _Item, source: int, target: int, reason: str) -> Proposal:
        scales.shift(item.as_replica, source, target)
        new = [target if each == source else each for each in item.replicas]
        return Proposal(move=_rearranged(item, new), copied_bytes=item.as_replica[0], reason=reason)


def _until_even(scales: Scales, step: Callable[[Imbalance], list[Proposal]]) -> Iterator[Proposal]:
    """One dimension at a time, always between the two brokers that differ most, so that none is filled too far."""
    for dimension in range(len(scales.dimensions)):
        while proposals := next(filter(None, map(step, scales.imbalances(dimension))), None):
            yield from proposals


def _lead(of_topics: Counter[tuple[int, bytes]], item: _Item, source: int, target: int) -> int:
    return of_topics[source, item.key[0]] - of_topics[target, item.key[0]]


def _sample(heaviest_first: Sequence[_Item]) -> Iterable[_Item]:
    rest = heaviest_first[_CANDIDATES:]
    return [*heaviest_first[:_CANDIDATES], *rest[:: -max(1, len(rest) // _CANDIDATES)]]


def _gains_of(scales: Scales, hops: Sequence[tuple[_Item, int, int]]) -> list[float]:
    """Of some changes of leader together."""
    gains = []
    for item, giver, taker in hops:
        gains.append(scales.gains(item.as_leader, giver, taker))
        scales.shift(item.as_leader, giver, taker)
    for item, giver, taker in hops:
        scales.shift(item.as_leader, taker, giver)
    return [sum(each) for each in zip(*gains, strict=True)]


def _move_leader(scales: Scales, item: _Item, giver: int, taker: int, reason: str) -> Proposal:
    scales.shift(item.as_leader, giver, taker)
    return Proposal(move=_rearranged(item, [taker, *(each for each in item.replicas if each != taker)]), reason=reason)


def _rearranged(item: _Item, replicas: Sequence[int]) -> PlannedMove:
    move = PlannedMove(topic_id=item.key[0], partition=item.key[1], old_replicas=item.replicas, new_replicas=replicas)
    item.replicas, item.is_astray = tuple(replicas), False
    return move
