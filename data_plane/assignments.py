"""Makes each replica of this broker do what the metadata says: lead, follow, or go."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from data_plane.damage import DamageReports
from data_plane.follower.upstream import Following
from data_plane.follower.upstreams import Upstreams
from data_plane.leader.leadership import Leadership, Shared
from data_plane.log import LogStore, PartitionLog
from data_plane.replica import NOT_SERVING, Replica
from data_plane.replicas import Replicas
from data_plane.watermarks import Watermarks
from headrace_core.configs import Configs
from headrace_core.controller_client import ControllerClient
from headrace_core.errors import CannotStart
from headrace_core.generated.log_pb2 import LogOrigin
from headrace_core.metadata.image import (
    INTERNAL_TENANT,
    NO_LEADER,
    Delta,
    MetadataImage,
    Partition,
    PartitionKey,
    Topic,
)
from headrace_core.topic_config import TopicConfig

_JOBS_AT_ONCE = 4
_RETRY_S = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Holdings:
    """What a broker has before it has registered, and keeps until it has stopped."""

    broker_id: int
    store: LogStore
    replicas: Replicas
    watermarks: Watermarks
    configs: Configs
    shared: Shared


class Assignments:
    """While its log is being truncated or removed a partition has no replica here, and the metadata for it waits."""

    def __init__(
        self, holdings: Holdings, broker_epoch: int, controller: ControllerClient, tasks: asyncio.TaskGroup
    ) -> None:
        self._holdings = holdings
        self._broker_id, self._broker_epoch = holdings.broker_id, broker_epoch
        self._store, self._replicas, self._view = holdings.store, holdings.replicas, holdings.shared.view
        self._tasks = tasks
        following = Following(
            self._broker_id,
            broker_epoch,
            controller.transport,
            self._view,
            holdings.shared.disk,
            self._truncate,
            self._begin_anew,
        )
        self._upstreams = Upstreams(following, tasks)
        self._damage = DamageReports(self._broker_id, broker_epoch, self._view, controller)
        self._away: dict[PartitionKey, int] = {}  # With the high watermark that each had.
        self._being_added: set[PartitionKey] = set()
        self._job_slots = asyncio.Semaphore(_JOBS_AT_ONCE)

    @property
    def has_jobs(self) -> bool:
        return bool(self._away)

    async def run(self) -> None:
        """Runs until it is cancelled. The image must hold this process's registration: an older one lacks topics."""
        for topic_id in sorted(self._store.topic_ids):
            if topic_id not in self._view.image.topics:
                log.info("Removing the logs of topic %s, which was deleted meanwhile.", topic_id.hex())
                self._store.delete_topic(topic_id)
        self._view.subscribe(self._follow_metadata)
        try:
            await self._damage.run(self._apply)
        finally:
            self._view.unsubscribe(self._follow_metadata)
            for replica in self._replicas.by_key.values():
                self._stand_down(replica)

    def _follow_metadata(self, image: MetadataImage, delta: Delta) -> None:
        node = image.nodes.get(self._broker_id)
        if node is None or node.epoch != self._broker_epoch:
            raise CannotStart(f"Another process has taken over as node {self._broker_id}.")
        for topic_id in delta.deleted_topics:
            for key in self._store.partitions_of(topic_id):
                self._withdraw(key)
                self._being_added.discard(key)
            self._store.delete_topic(topic_id)
        for topic_id in delta.topics_with_new_settings(image):
            for key in self._store.partitions_of(topic_id):
                if (replica := self._replicas.by_key.get(key)) is not None:
                    replica.log.config = self._config_of(image.topics[topic_id])
        for key in delta.partitions:
            self._apply(key)

    def _apply(self, key: PartitionKey, high_watermark: int = 0) -> None:
        topic = self._view.image.topics.get(key[0])
        if topic is None or key in self._away:
            return
        partition = topic.partitions[key[1]]
        is_newcomer = self._note_addition(key, partition)
        if self._broker_id not in partition.replicas:
            if self._store.find(key) is not None:
                self._start_job(key, partial(self._store.remove, key))
            return
        replica = self._replicas.by_key.get(key) or self._open(key, topic, high_watermark)
        replica.has_peers = len(partition.isr) > 1
        damaged_from = replica.log.damaged_from
        if is_newcomer and may_have_missed_tombstones(replica.log):
            log.info("Copying %s-%d anew: it may be from before this broker was last removed.", topic.name, key[1])
            self._start_job(key, partial(self._store.truncate, key, 0))
        elif damaged_from is not None and self._damage.may_discard(key, partition):
            log.warning("Rebuilding %s-%d from its leader, from offset %d on.", topic.name, key[1], damaged_from)
            self._start_job(key, partial(self._discard_damage, key, damaged_from))
        elif partition.leader == self._broker_id:
            self._lead(replica, partition)
        elif partition.leader == NO_LEADER or damaged_from is not None:
            self._stand_down(replica)
        else:
            self._end_leadership(key)
            self._upstreams.follow(replica, partition.leader, partition.leader_epoch)
            replica.serve(partition.leader_epoch if self._broker_id in partition.isr else NOT_SERVING)

    def _note_addition(self, key: PartitionKey, partition: Partition) -> bool:
        """Whether this is the first that the process hears of a move that adds it, and nothing relies on it."""
        if self._broker_id not in partition.adding:
            self._being_added.discard(key)
            return False
        is_news = key not in self._being_added
        self._being_added.add(key)
        return is_news and not partition.relies_on(self._broker_id)

    def _config_of(self, topic: Topic) -> TopicConfig:
        return self._holdings.configs.of_topic(self._view.image, topic.overrides, self._broker_id)

    def _open(self, key: PartitionKey, topic: Topic, high_watermark: int) -> Replica:
        opened = self._store.log(topic.tenant, topic.id, topic.name, key[1], self._config_of(topic))
        opened.admit_producers_below(topic.first_unseen_producer_id)
        opened.state.producers.highest_fences = topic.tenant == INTERNAL_TENANT
        opened.on_damage = partial(self._damage.add, key)
        if opened.state.has_lost_start and len(topic.partitions[key[1]].replicas) > 1:
            log.error("%s-%d lacks its records before offset %d.", topic.name, key[1], opened.start_offset)
            opened.note_damage(0)
        elif opened.state.has_lost_start:  # Nobody else has them.
            opened.pruner.trim(opened.start_offset)
        high_watermark = max(high_watermark, self._holdings.watermarks.take(key, opened))
        high_watermark = max(high_watermark, opened.start_offset, opened.clean_offset)
        replica = self._replicas.by_key[key] = Replica(key, opened, min(high_watermark, opened.end_offset))
        return replica

    def _lead(self, replica: Replica, partition: Partition) -> None:
        if (leadership := self._replicas.leading(*replica.key, partition.leader_epoch)) is not None:
            leadership.update(partition)
            return
        self._stand_down(replica)
        self._replicas.led[replica.key] = Leadership(replica, partition, self._holdings.shared)
        replica.serve(partition.leader_epoch)

    def _stand_down(self, replica: Replica) -> None:
        self._end_leadership(replica.key)
        self._upstreams.drop(replica.key)
        replica.serve(NOT_SERVING)

    def _end_leadership(self, key: PartitionKey) -> None:
        if (leadership := self._replicas.led.pop(key, None)) is not None:
            leadership.end()

    def _withdraw(self, key: PartitionKey) -> int:
        """Returns the high watermark that the replica had."""
        self._damage.forget(key)
        replica = self._replicas.by_key.pop(key, None)
        if replica is None:
            return 0
        self._stand_down(replica)
        replica.log.on_damage = None
        return replica.high_watermark

    def _truncate(self, key: PartitionKey, offset: int) -> None:
        name, replica = self._view.image.topics[key[0]].name, self._replicas.by_key[key]
        if offset < replica.high_watermark and _is_compacted(replica.log):
            offset = 0  # After an unclean election. The records that are cut off may have displaced earlier ones.
        log.info("Truncating %s-%d to offset %d, where it parts from its leader.", name, key[1], offset)
        self._start_job(key, partial(self._store.truncate, key, offset))

    def _begin_anew(self, key: PartitionKey, origin: LogOrigin) -> None:
        name = self._view.image.topics[key[0]].name
        log.info("Beginning %s-%d anew at offset %d, where its leader starts.", name, key[1], origin.start_offset)
        self._start_job(key, partial(self._store.begin_anew, key, origin))

    async def _discard_damage(self, key: PartitionKey, offset: int) -> None:
        if self._holdings.shared.disk.has_failed:  # The copy would be damaged in turn, and each round costs an epoch.
            raise OSError("the disk has not recovered")
        await self._store.truncate(key, offset, is_for_damage=True)

    def _start_job(self, key: PartitionKey, job: Callable[[], Awaitable[None]]) -> None:
        self._away[key] = self._withdraw(key)
        self._tasks.create_task(self._see_through(key, job))

    async def _see_through(self, key: PartitionKey, job: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                async with self._job_slots:
                    await job()
                break
            except OSError as error:
                self._holdings.shared.disk.fail(error)
                await asyncio.sleep(_RETRY_S)
        self._apply(key, self._away.pop(key))


def may_have_missed_tombstones(unassigned: PartitionLog) -> bool:
    """Tombstones wait only for the replicas that are assigned."""
    return _is_compacted(unassigned) and unassigned.size_bytes > 0


def _is_compacted(partition_log: PartitionLog) -> bool:
    return partition_log.config.compacts or partition_log.clean_offset > 0
