"""What a restore tells its operator: what it found out, and what it could not know."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from headrace_core.metadata.image import MetadataImage, PendingRestore, Topic
from metadata_quorum.restore.evidence import Evidence
from metadata_quorum.rules.partitions import without

_NAMED_AT_MOST = 10


def describe_time(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms // 1000, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def findings_of(
    image: MetadataImage, restore: PendingRestore, evidence: Evidence, topics: Mapping[bytes, Topic]
) -> Iterator[str]:
    yield from _of_sources(restore, evidence)
    for heading, names in _by_heading(image, evidence, topics).items():
        if names:
            more = f" and {len(names) - _NAMED_AT_MOST} more" if len(names) > _NAMED_AT_MOST else ""
            yield f"{heading}: {', '.join(names[:_NAMED_AT_MOST])}{more}."


def _of_sources(restore: PendingRestore, evidence: Evidence) -> Iterator[str]:
    known_until = describe_time(restore.backup_time_ms)
    yield f"The backup's history ends at metadata offset {restore.backup_offset}, of {known_until}."
    if (witness := evidence.witness) is not None:
        known_until = describe_time(witness.saved_ms)
        yield f"Broker {witness.broker_id} had newer metadata, of {known_until}, and that is in effect."
        yield "Not known: who made the changes between the two, and why."
    elif evidence.has_copies:
        yield "No broker had newer metadata."
    else:
        yield "No broker had a copy of the metadata, so only their logs could bring it up to date."
    yield f"Not known: settings, access, deletions, and empty topics or partitions from after {known_until}."


def _by_heading(image: MetadataImage, evidence: Evidence, topics: Mapping[bytes, Topic]) -> dict[str, Sequence[str]]:
    latest = evidence.latest
    known = [(each, latest.topics[each.id]) for each in topics.values() if each.id in latest.topics]
    return {
        "Topics created since the backup": [each.name for each, _ in known if each.id not in image.topics],
        "Topics deleted since the backup": [each.name for each in image.sorted_topics() if each.id not in topics],
        "Topics found only in logs, whose settings and number of partitions are not known": [
            each.name for each in topics.values() if each.id not in latest.topics
        ],
        "Topics with partitions found only in logs, whose number is not known": [
            each.name for each, before in known if len(each.partitions) > len(before.partitions)
        ],
        "Brokers that did not report": list(map(str, evidence.absent)),
        "Partitions that wait for those brokers": [
            f"{topic.name}-{index}"
            for topic in topics.values()
            for index, partition in enumerate(topic.partitions)
            if without(partition.last_known, evidence.reports)
        ],
        "Logs that belong to no replica, and are set aside": [
            f"{log.topic_name}-{log.partition} on broker {report.broker_id}"
            for report in evidence.reports.values()
            for log in report.logs
            if log.end_offset > 0
            and (
                log.topic_id not in topics
                or report.broker_id not in topics[log.topic_id].partitions[log.partition].replicas
            )
        ],
    }
