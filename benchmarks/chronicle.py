"""Writes a controller's directory with a history that the controller's own rules decide, but far faster than life."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random

from headrace_core.configs import Configs
from headrace_core.directory import DataDirectory
from headrace_core.disk import LocalDisk
from headrace_core.generated import controller_pb2 as calls
from headrace_core.generated.metadata_pb2 import Caller, Cause, Envelope, MetadataRecord, Registration, SealedEntry
from headrace_core.journal.entry import Entry, payload_of
from headrace_core.journal.frames import Standing
from headrace_core.metadata.entries import apply_entry, seal
from headrace_core.metadata.image import MetadataImage, Partition, PartitionKey, Topic
from headrace_core.metadata.snapshots import snapshot_parts
from headrace_core.metadata.tenants import DEFAULT_TENANT
from headrace_core.metadata.versions import SUPPORTED, encode_range
from headrace_core.settings import Settings
from metadata_quorum.checkpoint import save_checkpoint
from metadata_quorum.raft.journal import Journal
from metadata_quorum.rules import configs, elections, isr, nodes, topics

VOTER_ID = 100
_START_MS = 1_700_000_000_000
_OPERATOR = Caller(principal="User:ANONYMOUS", tenant=DEFAULT_TENANT, client_id="ops", source_address="127.0.0.1:50000")


class JournalWriter:
    """Of a sole voter. Each entry has a frame of its own, as when decisions come one by one."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.metadata = DataDirectory(LocalDisk(), directory, VOTER_ID).metadata
        self.journal = Journal(LocalDisk(), self.metadata, VOTER_ID, [VOTER_ID])
        self.journal.term, self.journal.standing = 1, Standing.VOTING

    def add(self, entries: Iterable[SealedEntry]) -> None:
        for sealed in entries:
            self.journal.commit_index = self.journal.last_index
            self.journal.append(Entry(payload_of(sealed.SerializeToString()), self.journal.last_index + 1, 1))
            self.journal.write()


class Chronicle:
    """Brokers are said to listen at `address`, which a controller that is started on the directory will probe."""

    def __init__(self, directory: Path, address: str, racks: Sequence[str]) -> None:
        self.image = MetadataImage()
        self.time_ms = _START_MS
        self.record_count = 0
        self._writer = JournalWriter(directory)
        self._address = address
        self._racks = dict(enumerate(racks, 1))
        self._random = Random(0)
        self._settings = Settings.model_validate({"cluster.brokers": str(len(racks))})
        self._configs = Configs(self._settings)
        self.commit(
            Cause.CAUSE_CONTROLLER_ELECTED, nodes.decide_take_over(self.image, self._configs, bytes(16)).records
        )
        for broker_id in self._racks:
            self.start(broker_id)

    def commit(self, cause: Cause.ValueType, records: Sequence[MetadataRecord]) -> None:
        if records:
            self.time_ms += 1000
            caller = _OPERATOR if cause == Cause.CAUSE_REQUEST else Caller(principal=f"Node:{VOTER_ID}")
            sealed = seal(self.image, Envelope(time_ms=self.time_ms, caller=caller, cause=cause), records)
            self.image, _ = apply_entry(self.image, sealed)
            self._writer.add([sealed])
            self.record_count += len(records)

    def topic(self, name: str) -> Topic:
        found: Topic = self.image.topics_by_name[DEFAULT_TENANT, name]
        return found

    def create(self, name: str, partitions: int, replicas: Sequence[int] = ()) -> None:
        wish = calls.NewTopic(topic_id=self._random.randbytes(16), name=name, partition_count=-1, replication_factor=-1)
        if replicas:
            wish.assignments.extend(calls.Assignment(partition=each, replicas=replicas) for each in range(partitions))
        else:
            wish.partition_count = partitions
        request = calls.CreateTopicsRequest(caller=_OPERATOR, topics=[wish])
        self.commit(Cause.CAUSE_REQUEST, topics.decide_create(self.image, self._configs, request).records)

    def delete(self, name: str) -> None:
        decision = topics.decide_delete(self.image, DEFAULT_TENANT, [self.topic(name).id], self._settings)
        self.commit(Cause.CAUSE_REQUEST, decision.records)

    def configure(self, name: str | None, setting: str, value: str) -> None:
        """A topic, or all brokers."""
        change = calls.ConfigChange(broker_id=-1) if name is None else calls.ConfigChange(topic_id=self.topic(name).id)
        change.edits.add(name=setting, operation=calls.CONFIG_OPERATION_SET, value=value)
        request = calls.AlterConfigsRequest(changes=[change])
        self.commit(Cause.CAUSE_REQUEST, configs.decide_alter_configs(self.image, self._configs, request).records)

    def kill(self, broker_id: int) -> None:
        self._fence(broker_id, True, Cause.CAUSE_PROCESS_GONE)

    def start(self, broker_id: int) -> None:
        """It catches up with a few partitions at a time, and then gets its leaderships back."""
        registration = Registration(
            node_id=broker_id,
            incarnation=self._random.randbytes(16),
            roles=["data-plane"],
            address=self._address,
            rack=self._racks[broker_id],
            versions=encode_range(SUPPORTED),
        )
        self.commit(
            Cause.CAUSE_NODE_STARTED, nodes.decide_register(self.image, self._configs, registration, None).records
        )
        self._fence(broker_id, False, Cause.CAUSE_NODE_READY)
        own = [
            ((topic.id, index), each)
            for topic, index, each in self.image.all_partitions()
            if broker_id in each.replicas
        ]
        behind = sorted((each.leader, key) for key, each in own if broker_id not in each.isr and each.leader >= 0)
        for _, of_leader in itertools.groupby(behind, lambda pair: pair[0]):
            keys = [key for _, key in of_leader]
            for first in range(0, len(keys), 5):
                self._alter_isr(keys[first : first + 5], broker_id, joins=True)
        wanted = [
            calls.PartitionId(topic_id=key[0], partition=key[1]) for key, each in own if each.replicas[0] == broker_id
        ]
        decision = elections.decide_elect_preferred(self.image, self._configs, wanted)
        self.commit(Cause.CAUSE_PREFERRED_ELECTION, decision.records)

    def lag(self, name: str, index: int) -> None:
        """Its last replica falls out of the ISR, and returns."""
        key = self.topic(name).id, index
        for joins in False, True:
            self._alter_isr([key], self._partition(key).replicas[-1], joins)

    def finish(self) -> None:
        """Leaves a checkpoint, as a controller does after each MiB or so."""
        (snapshot,) = snapshot_parts(self.image, 1 << 40)
        path, journal = self._writer.metadata / "checkpoint", self._writer.journal
        save_checkpoint(LocalDisk(), path, SUPPORTED[-1], snapshot, journal.last_index)

    def _fence(self, broker_id: int, fenced: bool, cause: Cause.ValueType) -> None:
        epoch = self.image.nodes[broker_id].epoch
        self.commit(cause, nodes.decide_fence(self.image, self._configs, broker_id, epoch, fenced).records)

    def _alter_isr(self, keys: Sequence[PartitionKey], broker_id: int, joins: bool) -> None:
        changes = [
            calls.IsrChange(
                topic_id=key[0],
                partition=key[1],
                partition_epoch=self._partition(key).partition_epoch,
                joining={broker_id: self.image.nodes[broker_id].epoch} if joins else {},
                leaving=[] if joins else [broker_id],
            )
            for key in keys
        ]
        leader = self.image.nodes[self._partition(keys[0]).leader]
        decision = isr.decide_alter_isr(self.image, self._configs, leader.id, leader.epoch, changes)
        self.commit(Cause.CAUSE_REPLICA_CAUGHT_UP if joins else Cause.CAUSE_REPLICA_LAGGING, decision.records)

    def _partition(self, key: PartitionKey) -> Partition:
        partition: Partition = self.image.topics[key[0]].partitions[key[1]]
        return partition
