"""Divides partitions among members. Both assignors take the members in an order that survives their restarts."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set

from headrace_core.metadata.image import PartitionKey

Wishes = Sequence[Mapping[bytes, int]]
"""For each member: the partition count of each topic that it subscribes to."""
Assignor = Callable[[Wishes, Sequence[Set[PartitionKey]]], list[set[PartitionKey]]]
"""It is also given each member's present share, and returns the new ones."""


def assign_ranges(wishes: Wishes, present: Sequence[Set[PartitionKey]]) -> list[set[PartitionKey]]:
    """Equal partitions of topics with equal counts and subscribers go to one member, as a join of streams needs."""
    shares: list[set[PartitionKey]] = [set() for _ in wishes]
    for (topic_id, count), members in _subscribers(wishes).items():
        size, extra = divmod(count, len(members))
        for rank, member in enumerate(members):
            first = rank * size + min(rank, extra)
            shares[member].update((topic_id, index) for index in range(first, first + size + (rank < extra)))
    return shares


def assign_uniformly(wishes: Wishes, present: Sequence[Set[PartitionKey]]) -> list[set[PartitionKey]]:
    """A partition moves only to a member that has at least two fewer than its owner."""
    shares = [
        {each for each in share if each[1] < wish.get(each[0], 0)} for wish, share in zip(wishes, present, strict=True)
    ]
    loads, taken = list(map(len, shares)), set[PartitionKey]().union(*shares)
    subscribers = _subscribers(wishes)
    for (topic_id, count), members in sorted(subscribers.items(), key=lambda pair: (len(pair[1]), pair[0])):
        for index in range(count):
            if (topic_id, index) not in taken:
                poorest = min(members, key=loads.__getitem__)
                shares[poorest].add((topic_id, index))
                loads[poorest] += 1
    by_topic = {topic_id: members for (topic_id, _), members in subscribers.items()}
    holdings = [sorted(share) for share in shares]
    while _move_one(holdings, loads, by_topic):
        pass
    return list(map(set, holdings))


def _move_one(holdings: list[list[PartitionKey]], loads: list[int], subscribers: Mapping[bytes, list[int]]) -> bool:
    """From the richest member that has a partition for a poorer one."""
    least = min(loads, default=0)
    for giver in sorted(range(len(loads)), key=loads.__getitem__, reverse=True):
        if loads[giver] <= least + 1:
            break
        held, stop = holdings[giver], loads[giver]
        while stop > 0:  # It tries the last partition that it has of each topic.
            topic_id = held[stop - 1][0]
            taker = min(subscribers[topic_id], key=loads.__getitem__)
            if loads[taker] + 1 < loads[giver]:
                insort(holdings[taker], held.pop(stop - 1))
                loads[giver], loads[taker] = loads[giver] - 1, loads[taker] + 1
                return True
            stop = bisect_left(held, (topic_id, 0))
    return False


def _subscribers(wishes: Wishes) -> dict[tuple[bytes, int], list[int]]:
    subscribers = defaultdict(list)
    for member, wish in enumerate(wishes):
        for topic in wish.items():
            subscribers[topic].append(member)
    return subscribers


DEFAULT_ASSIGNOR = "uniform"
ASSIGNORS: dict[str, Assignor] = {DEFAULT_ASSIGNOR: assign_uniformly, "range": assign_ranges}
