"""Finds the moves that even out the brokers, the most useful first. No I/O.

Replicas come first, and then leaderships, which cost no copying. Each move is planned as if those before it were done.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise, permutations

from headrace_core.generated.controller_pb2 import PlannedMove
from headrace_core.generated.operations_pb2 import Proposal
from headrace_core.metadata.image import MetadataImage, PartitionKey
from operations.balancer.scales import Dimension, Scales
from operations.monitor import canary_topic
from operations.monitor.traffic import PartitionUse

_OF_REPLICAS = Dimension("replicas"), Dimension("MB of logs", 1e6, 1e9), Dimension("MB/s of writes", 1e6, 1e6)
_OF_LEADERS = Dimension("leaderships"), Dimension("MB/s through its leaders", 1e6, 1e6)
_CANDIDATES = 32  # Of the heaviest, and as many of all the rest. Weighing thousands for each move would take minutes.


@dataclass(eq=False)
class _Item:
    key: PartitionKey
    replicas: tuple[int, ...]
    allowed: Set[int]
    as_replica: tuple[int, int, float]
    as_leader: tuple[int, float]
    is_fixed: bool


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

    def _items_of(self, image: MetadataImage, use: PartitionUse) -> Iterator[_Item]:
        for topic in image.sorted_topics():
            if topic.is_diskless or topic is canary_topic.find(image):
                continue
            confinement = image.tenants[topic.tenant].broker_ids if topic.tenant in image.tenants else ()
            allowed = {each for each in self._brokers if each in confinement or not confinement}
            for index, partition in enumerate(topic.partitions):
                key = topic.id, index
                size, writes, reads = use.sizes.get(key, 0), use.write_rates.get(key, 0), use.read_rates.get(key, 0)
                is_fixed = partition.is_moving or bool({*partition.replicas} - {*partition.isr} - self._draining)
                as_leader = 1, writes * len(partition.target) + reads
                yield _Item(key, partition.target, allowed, (1, size, writes), as_leader, is_fixed)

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
        movable = [each for each in self._items if not each.is_fixed and each.key not in self._resting]
        of_topics = Counter((broker, each.key[0]) for each in self._items for broker in each.replicas)
        choices: dict[tuple[int, int], list[_Item]] = {}
        moved: set[_Item] = set()

        def step(source: int, target: int) -> list[Proposal]:
            if (source, target) not in choices:
                able = [each for each in movable if self._may_move(each, source, target)]
                choices[source, target] = sorted(able, key=lambda each: -scales.heft(each.as_replica))
            options = []
            for item in _sample([each for each in choices[source, target] if each not in moved]):
                gains = scales.gains(item.as_replica, source, target)
                if reason := scales.reason(gains, source, target):
                    lead = of_topics[source, item.key[0]] - of_topics[target, item.key[0]]
                    options.append(((round(sum(gains), 4), lead, -item.as_replica[1]), item, reason))
            if not options:
                return []
            _, item, reason = max(options, key=lambda each: each[0])
            moved.add(item)
            of_topics.update({(source, item.key[0]): -1, (target, item.key[0]): 1})
            return [self._move_replica(scales, item, source, target, reason)]

        return self._until_even(scales, step)

    def _even_leaders(self) -> Iterator[Proposal]:
        """Two brokers that share no partition, as in one rack, are evened out by way of a third."""
        carried = ((each.replicas[0], each.as_leader) for each in self._items)
        scales, shared = Scales(_OF_LEADERS, self._brokers, carried, self._tolerance), defaultdict(list)
        for item in sorted(self._items, key=lambda each: -each.as_leader[1]):
            for follower in () if item.is_fixed else item.replicas[1:]:
                shared[item.replicas[0], follower].append(item)
        of_topics, moved = Counter((each.replicas[0], each.key[0]) for each in self._items), set[_Item]()

        def best(source: int, target: int, in_the_end: tuple[int, int]) -> _Item | None:
            def merit(item: _Item) -> tuple[float, int]:
                lead = of_topics[source, item.key[0]] - of_topics[target, item.key[0]]
                return round(sum(scales.gains(item.as_leader, *in_the_end)), 4), lead

            return max(_sample([each for each in shared[source, target] if each not in moved]), key=merit, default=None)

        def step(source: int, target: int) -> list[Proposal]:
            for route in (
                [source, target],
                *([source, via, target] for via in self._brokers if via not in (source, target)),
            ):
                hops = [(item, *hop) for hop in pairwise(route) if (item := best(*hop, (source, target))) is not None]
                if len(hops) == len(route) - 1 and (reason := _try_out(scales, hops)):
                    for item, giver, taker in hops:
                        moved.add(item)
                        of_topics.update({(giver, item.key[0]): -1, (taker, item.key[0]): 1})
                    return [_move_leader(scales, *hop, reason) for hop in hops]
            return []

        return self._until_even(scales, step)

    def _until_even(self, scales: Scales, step: Callable[[int, int], list[Proposal]]) -> Iterator[Proposal]:
        pairs = list(permutations(self._brokers, 2))
        while True:
            uneven = sorted(
                (each for each in pairs if scales.is_uneven(*each)), key=lambda each: -max(scales.gaps(*each))
            )
            if (proposals := next(filter(None, (step(*each) for each in uneven)), None)) is None:
                return
            yield from proposals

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
        return Proposal(move=_rearranged(item, new), copied_bytes=item.as_replica[1], reason=reason)


def _sample(heaviest_first: Sequence[_Item]) -> Iterable[_Item]:
    rest = heaviest_first[_CANDIDATES:]
    return [*heaviest_first[:_CANDIDATES], *rest[:: -max(1, len(rest) // _CANDIDATES)]]


def _try_out(scales: Scales, hops: Sequence[tuple[_Item, int, int]]) -> str | None:
    """The reason for these changes of leader, if together they gain."""
    gains = []
    for item, giver, taker in hops:
        gains.append(scales.gains(item.as_leader, giver, taker))
        scales.shift(item.as_leader, giver, taker)
    for item, giver, taker in hops:
        scales.shift(item.as_leader, taker, giver)
    return scales.reason([sum(each) for each in zip(*gains, strict=True)], hops[0][1], hops[-1][2])


def _move_leader(scales: Scales, item: _Item, giver: int, taker: int, reason: str) -> Proposal:
    scales.shift(item.as_leader, giver, taker)
    return Proposal(move=_rearranged(item, [taker, *(each for each in item.replicas if each != taker)]), reason=reason)


def _rearranged(item: _Item, replicas: Sequence[int]) -> PlannedMove:
    move = PlannedMove(topic_id=item.key[0], partition=item.key[1], old_replicas=item.replicas, new_replicas=replicas)
    item.replicas = tuple(replicas)
    return move
