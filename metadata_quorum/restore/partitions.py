"""The state in which a restore leaves a partition: as after a crash of all, so that its best log is elected."""

from collections.abc import Container
from dataclasses import replace

from headrace_core.metadata.image import NO_LEADER, Partition
from metadata_quorum.restore.evidence import Logs
from metadata_quorum.rules.partitions import among, without

EPOCH_LEAP = 1_000_000
"""Past the highest epoch that is known. Those that left no trace on a disk may still be in a client's memory."""


def salvage(known: Partition, logs: Logs, present: Container[int]) -> Partition:
    """`known` is its latest state that anyone has, and `present` are the brokers that have reported."""
    trusted = trusted_holders(known, logs)
    standing = trusted or tuple(logs) or among(known.replicas, present)
    missing = without(known.replicas, present)
    # Going on without a broker is safe as far as the loss of its disk would be.
    awaited = missing if len(missing) >= known.min_isr or (logs and not trusted) else ()
    if newcomers := without(standing, known.replicas):  # It has been moved to them, and so away from others.
        spare = sorted(without(known.replicas, standing + awaited), key=lambda broker: broker in logs)
        replicas = without(known.replicas, spare[: len(newcomers)]) + newcomers
        known = replace(known, replicas=replicas, adding=(), removing=(), throttle_bytes_per_s=0)
    return replace(
        known,
        leader=NO_LEADER,
        isr=(),
        eligible=(),
        last_known=standing + awaited,
        leader_epoch=max([known.leader_epoch, *(log.last_epoch for log in logs.values())]) + EPOCH_LEAP,
        partition_epoch=known.partition_epoch + EPOCH_LEAP,
    )


def trusted_holders(known: Partition, logs: Logs) -> tuple[int, ...]:
    """Those that were relied on, or have followed a leader since.

    Any other may have led for a moment, so that its log ends in a later epoch and still lacks committed records.
    """
    return tuple(
        broker for broker, log in logs.items() if known.relies_on(broker) or log.last_epoch >= known.leader_epoch
    )
