"""The topics that there are after a restore: the latest that anyone knows, and those that only the logs show."""

from dataclasses import replace

from headrace_core.configs import Configs
from headrace_core.coordinator.kinds import KINDS
from headrace_core.metadata.image import INTERNAL_TENANT, NO_LEADER, MetadataImage, Partition, Topic
from metadata_quorum.restore.evidence import Evidence
from metadata_quorum.restore.partitions import salvage
from metadata_quorum.rules.partitions import without

KEEP_EVERYTHING = {"cleanup.policy": "delete", "retention.bytes": "-1", "retention.ms": "-1"}

_KEPT_OF_A_NAME = 200


def salvage_topics(image: MetadataImage, evidence: Evidence, configs: Configs) -> list[Topic]:
    by_name = {(topic.tenant, topic.name): topic for topic in evidence.latest.sorted_topics()}
    for topic_id in evidence.unexplained_topics():
        topic = image.topics.get(topic_id) or _adopt(topic_id, evidence, configs)
        if (rival := by_name.get((topic.tenant, topic.name))) is not None:
            if not _may_hold_records(rival, evidence):
                topic = replace(topic, first_unseen_producer_id=evidence.latest.next_producer_id)
            elif topic_id in image.topics:  # The rival has replaced it since the backup.
                continue
            else:
                topic = replace(topic, name=f"{topic.name[:_KEPT_OF_A_NAME]}.restored-{topic_id.hex()}")
        by_name[topic.tenant, topic.name] = topic
    return [_salvage_partitions(topic, evidence, configs) for _, topic in sorted(by_name.items())]


def _adopt(topic_id: bytes, evidence: Evidence, configs: Configs) -> Topic:
    """A topic's settings are in no log, so it gets those under which no record goes."""
    log = next(log for logs in evidence.logs_of(topic_id).values() for log in logs.values())
    kind = next((each for each in KINDS if (INTERNAL_TENANT, each.topic_name) == (log.tenant, log.topic_name)), None)
    overrides = KEEP_EVERYTHING if kind is None else kind.topic_configs
    topic = Topic(log.tenant, topic_id, log.topic_name, tuple(sorted(overrides.items())), partitions=())
    if kind is None:
        return topic
    return _grown(topic, *kind.topic_shape(configs.own), evidence, configs)  # Keys hash by the number of shards.


def _may_hold_records(topic: Topic, evidence: Evidence) -> bool:
    replicas = {broker for partition in topic.partitions for broker in partition.replicas}
    return bool(topic.is_diskless or evidence.logs_of(topic.id) or without(replicas, evidence.reports))


def _salvage_partitions(topic: Topic, evidence: Evidence, configs: Configs) -> Topic:
    if topic.partitions and topic.is_diskless:
        return topic
    logs = evidence.logs_of(topic.id)
    factor = len(topic.partitions[0].target) if topic.partitions else max(map(len, logs.values()))
    topic = _grown(topic, max(logs, default=-1) + 1, factor, evidence, configs)
    partitions = (salvage(each, logs.get(index, {}), evidence.reports) for index, each in enumerate(topic.partitions))
    return replace(topic, partitions=tuple(partitions))


def _grown(topic: Topic, count: int, factor: int, evidence: Evidence, configs: Configs) -> Topic:
    """An added partition is on the brokers that hold it, and on others up to the replication factor."""
    brokers, added = list(evidence.reports), []
    min_isr = configs.of_topic(evidence.latest, topic.overrides).min_insync_replicas
    for index in range(len(topic.partitions), count):
        holders = tuple(evidence.logs_of(topic.id).get(index, {}))
        first = index % len(brokers)
        replicas = (holders + without(brokers[first:] + brokers[:first], holders))[: max(factor, len(holders))]
        added.append(Partition(replicas, isr=(), leader=NO_LEADER, min_isr=min(min_isr, len(replicas))))
    return replace(topic, partitions=(*topic.partitions, *added))
