"""The transitions of one partition. Each keeps every committed record on every replica that is in sync or eligible."""

from collections.abc import Container, Iterable, Set
from dataclasses import replace

from headrace_core.metadata.image import NO_LEADER, Partition


def without(brokers: Iterable[int], excluded: Container[int]) -> tuple[int, ...]:
    return tuple(broker for broker in brokers if broker not in excluded)


def among(brokers: Iterable[int], allowed: Container[int]) -> tuple[int, ...]:
    return tuple(broker for broker in brokers if broker in allowed)


def new_partition(replicas: tuple[int, ...], active: Set[int], min_isr_setting: int) -> Partition:
    isr = among(replicas, active)
    return Partition(replicas, isr, leader=isr[0], min_isr=min(min_isr_setting, len(replicas)))


def settle(partition: Partition, active: Set[int], live: Set[int], min_isr_setting: int) -> Partition:
    """All that follows without anyone asking. `live` also has the brokers that are stopping or whose disk failed."""
    if partition.is_diskless:
        return partition
    partition = _with_leader(partition, active, live)
    if partition.leader == NO_LEADER:
        return partition
    if partition.is_moving and _has_arrived(partition, min_isr_setting):
        partition = _end_move(partition)
    return with_min_isr(partition, effective_min_isr(min_isr_setting, partition))


def with_isr(partition: Partition, isr: tuple[int, ...]) -> Partition:
    """The leader commits nothing with an ISR below the minimum, so whoever leaves one misses nothing (KIP-966)."""
    if len(isr) >= partition.min_isr:
        return replace(partition, isr=isr, eligible=(), last_known=())
    eligible = without(partition.isr + partition.eligible, isr)
    return replace(partition, isr=isr, eligible=eligible, last_known=without(partition.last_known, isr))


def effective_min_isr(min_isr_setting: int, partition: Partition) -> int:
    return min(min_isr_setting, partition.replication_factor)


def with_min_isr(partition: Partition, min_isr: int) -> Partition:
    """Replicas were eligible because of the old minimum."""
    if min_isr == partition.min_isr:
        return partition
    return replace(partition, min_isr=min_isr, eligible=(), last_known=())


def after_unclean_restart(partition: Partition, broker: int) -> Partition:
    """The broker has been fenced, and so is in no ISR."""
    if broker not in partition.eligible:
        return partition
    eligible = without(partition.eligible, [broker])
    return replace(partition, eligible=eligible, last_known=(*partition.last_known, broker))


def without_copy(partition: Partition, broker: int) -> Partition:
    """The broker stays a replica, but nothing relies on what it holds."""
    partition = with_isr(partition, without(partition.isr, [broker]))
    return replace(
        partition, eligible=without(partition.eligible, [broker]), last_known=without(partition.last_known, [broker])
    )


def moved_to(partition: Partition, target: tuple[int, ...], throttle_bytes_per_s: int) -> Partition:
    """Every present replica stays until the target has caught up, even one that an earlier move added."""
    removing = without(partition.replicas, target)
    adding = partition.adding + without(target, partition.replicas)
    throttle = throttle_bytes_per_s if adding else 0
    return replace(
        partition, replicas=target + removing, adding=adding, removing=removing, throttle_bytes_per_s=throttle
    )


def _with_leader(partition: Partition, active: Set[int], live: Set[int]) -> Partition:
    isr = among(partition.isr, active)
    if isr == partition.isr and partition.leader in isr:
        return partition
    if not isr:
        is_sole = len(partition.replicas) == 1
        heirs = among(among(partition.replicas, active), partition.replicas if is_sole else partition.eligible)
        isr = heirs[:1] or among([partition.leader], live)  # A failing leader can still be read from.
    leader = partition.leader if partition.leader in isr else next(iter(among(partition.replicas, isr)), NO_LEADER)
    return replace(with_isr(partition, isr), leader=leader)


def _has_arrived(partition: Partition, min_isr_setting: int) -> bool:
    """Whether the target holds all that is committed, and as many copies of it as are required or exist.

    A last known replica may be the only one that still does: the leader may have lost power, and not be fenced yet.
    """
    target = partition.target
    sure = partition.isr + partition.eligible
    return (
        not without(among(partition.adding, target), partition.isr)
        and bool(among(partition.isr, target))
        and all(
            len(among(holders, target)) >= min(min_isr_setting, len(target), len(holders))
            for holders in (sure, sure + partition.last_known)
        )
    )


def _end_move(partition: Partition) -> Partition:
    target = partition.target
    isr = among(target, partition.isr)
    return replace(
        partition,
        replicas=target,
        isr=isr,
        leader=partition.leader if partition.leader in isr else isr[0],
        eligible=among(partition.eligible, target),
        last_known=among(partition.last_known, target),
        adding=(),
        removing=(),
        throttle_bytes_per_s=0,
    )
