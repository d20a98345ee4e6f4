"""Replays the metadata log, and puts each record into words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from headrace_core.generated.metadata_pb2 import (
    Envelope,
    MetadataEntry,
    MetadataRecord,
    PartitionChanged,
    PartitionState,
)
from headrace_core.history.plain import cause_name, plain_record
from headrace_core.history.reader import History
from headrace_core.metadata.image import ALL_BROKERS, INTERNAL_TENANT, NO_LEADER, qualified_name
from headrace_core.metadata.tenants import DEFAULT_TENANT
from headrace_core.printable import printable
from headrace_core.security import quotas

_CONDITIONS = "stopping", "disk_failed", "draining", "demoted"
_ACL = "{permission} {principal!r} from {host} to {operation} the {pattern} {resource} {name!r}"
_SENTENCES = {
    "cluster_formed": "cluster {cluster_id} formed",
    "version_finalized": "cluster version {version} finalized",
    "node_registered": "node {registration[node_id]} started at {registration[address]}",
    "node_fenced": "node {node_id} fenced",
    "node_unfenced": "node {node_id} live",
    "node_forgotten": "node {node_id} removed",
    "producer_ids_allocated": "producer ids below {next_id} handed out",
    "shard_assigned": "shard {shard} given to node {node_id}",
    "topic_deleted": "deleted",
    "restore_begun": "quorum restored from a backup that ends at offset {backup_offset}",
    "restore_finished": "restore finished",
    "action_noted": "{action}",
    "tenant_created": "tenant {tenant} created",
    "tenant_deleted": "tenant {tenant} deleted",
    "credential_set": "{mechanism} password of {user!r} set in tenant {tenant}",
    "credential_removed": "{mechanism} password of {user!r} removed from tenant {tenant}",
    "acl_added": f"ACL added to tenant {{tenant}}: {_ACL}",
    "acl_removed": f"ACL removed from tenant {{tenant}}: {_ACL}",
    "quota_set": "{name} of {entity} set to {value:.15g} in tenant {tenant}",
    "quota_removed": "{name} of {entity} removed from tenant {tenant}",
}
_SENTENCES_OF_A_RESTORE = _SENTENCES | {
    "node_registered": "node {registration[node_id]} fenced until it starts again",
    "shard_assigned": "shard {shard} left without an owner",
}


@dataclass(frozen=True)
class Decision:
    """Its entries have one envelope."""

    envelope: Envelope
    node_id: int | None
    """Of the node that it registers, fences or otherwise marks. None too if its leader fell before that entry."""

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.envelope.time_ms / 1000, UTC)

    @property
    def when(self) -> str:
        return self.time.astimezone().isoformat(" ", "milliseconds")

    @property
    def cause(self) -> str:
        return cause_name(self.envelope.cause)

    @property
    def actor(self) -> str:
        caller = self.envelope.caller
        client = f" with client id {caller.client_id!r}" if caller.client_id else ""
        tenant = "" if caller.tenant in ("", DEFAULT_TENANT, INTERNAL_TENANT) else f" of {caller.tenant}"
        return printable(
            caller.principal + tenant + client + (f" at {caller.source_address}" if caller.source_address else "")
        )


@dataclass(frozen=True)
class Event:
    offset: int
    decision: Decision
    kind: str
    text: str
    nodes: Set[int]
    topic: str | None = None
    partition: int | None = None
    states: Mapping[int, PartitionState] | None = None
    """The partitions that it creates or changes."""
    tenant: str | None = None
    is_imposed: bool = False
    """It is about its tenant as a whole, and so the operators' business."""

    def line(self) -> str:
        subject = (
            "" if self.topic is None else f"{self.topic}{'' if self.partition is None else f'/{self.partition}'}: "
        )
        why = f"{self.decision.cause.replace('_', ' ')}, by {self.decision.actor}"
        why += f": {printable(reason)}" if (reason := self.decision.envelope.reason) else ""
        return f"{self.offset:>6}  {self.decision.when}  {printable(subject + self.text)}  ({why})"


def replay(history: History) -> Iterator[Event]:
    """It is lenient, so that even a log with a missing entry can be read."""
    return Narrator().narrate(found.entry for found in history.read(0, history.end_offset()))


@dataclass
class _Topic:
    name: str
    tenant: str | None = None
    partitions: dict[int, PartitionState] = field(default_factory=dict)


class Narrator:
    """It remembers what exists, to say what each record changed."""

    def __init__(self) -> None:
        self._topics: dict[str, _Topic] = {}
        self._configs: dict[object, Mapping[str, str]] = {}  # By the id of a topic or a broker.
        self._latest = Decision(Envelope(), None)

    def narrate(self, entries: Iterable[MetadataEntry]) -> Iterator[Event]:
        """They follow those that it was given before."""
        for envelope, grouped in groupby(entries, lambda entry: entry.envelope):
            marks = [(entry, _marked_node(entry)) for entry in grouped]
            # One large decision, or several in the same millisecond, as when a zone falls silent.
            continued = self._latest.node_id if self._latest.envelope == envelope else None
            first_marked = next((node_id for _, node_id in marks if node_id is not None), continued)
            for entry, node_id in marks:
                self._latest = Decision(envelope, first_marked if node_id is None else node_id)
                for record in entry.records:
                    yield self._tell(entry.offset, self._latest, record)

    def _tell(self, offset: int, decision: Decision, record: MetadataRecord) -> Event:
        if record.HasField("partition_changed"):
            return self._tell_of_partition(offset, decision, record.partition_changed)
        kind, fields = plain_record(_without_partitions(record))
        topic_id, states, details = fields.get("topic_id", ""), {}, []
        if kind == "topic_created":
            self._topics[topic_id] = _Topic(qualified_name(fields["tenant"], fields["name"]), fields["tenant"])
        if "partitions" in fields:
            partitions = self._topic(topic_id).partitions
            states = dict(enumerate(getattr(record, kind).partitions, len(partitions)))
            partitions |= states
            details.append(f"{'created with' if kind == 'topic_created' else 'given'} {len(states)} new partition(s)")
        if "configs" in fields:
            details += self._compare_configs(topic_id or fields["broker_id"], fields["configs"])
        topic, concerned = self._topics.get(topic_id), states
        if kind == "node_forgotten":
            self._configs.pop(fields["node_id"], None)
        elif kind == "topic_deleted" and topic is not None:
            concerned = self._topics.pop(topic_id).partitions
            self._configs.pop(topic_id, None)
        nodes = {each for state in concerned.values() for each in state.replicas}
        if (node_id := _node_of(fields)) is not None:
            nodes.add(node_id)
        return Event(
            offset,
            decision,
            kind,
            _sentence(kind, fields, "; ".join(details), decision.cause),
            nodes,
            topic=topic.name if topic else None,
            states=states,
            tenant=fields.get("tenant", topic.tenant if topic else None),
            is_imposed=kind.startswith("tenant_") or fields.get("entity") == {},
        )

    def _tell_of_partition(self, offset: int, decision: Decision, change: PartitionChanged) -> Event:
        topic, index = self._topic(change.topic_id.hex()), change.partition
        text, nodes = _compare_states(topic.partitions.get(index, PartitionState()), change.state)
        topic.partitions[index] = change.state
        states = {index: change.state}
        return Event(offset, decision, "partition_changed", text, nodes, topic.name, index, states, topic.tenant)

    def _topic(self, topic_id: str) -> _Topic:
        """One whose creation is missing from the log goes by its id."""
        if topic_id not in self._topics:
            self._topics[topic_id] = _Topic(topic_id)
        return self._topics[topic_id]

    def _compare_configs(self, owner: object, new: Mapping[str, str]) -> list[str]:
        old, self._configs[owner] = self._configs.get(owner, {}), new
        changed = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
        return [f"{name} {old.get(name, 'unset')} → {new.get(name, 'unset')}" for name in changed]


def _without_partitions(record: MetadataRecord) -> MetadataRecord:
    """Thousands of them take long to make plain, and no sentence has them."""
    if (kind := record.WhichOneof("change")) not in ("topic_created", "partitions_added"):
        return record
    (brief := MetadataRecord()).CopyFrom(record)
    getattr(brief, kind).ClearField("partitions")
    return brief


def _sentence(kind: str, fields: Mapping[str, Any], details: str, cause: str) -> str:
    if kind == "node_condition_changed":
        conditions = [name.replace("_", " ") for name in _CONDITIONS if fields[name]]
        return f"node {fields['node_id']} marked as {', '.join(conditions) or 'well'}"
    if kind == "broker_configured":
        return f"{'all brokers' if fields['broker_id'] == ALL_BROKERS else f'broker {_node_of(fields)}'}: {details}"
    if kind == "tenant_confined":
        allowed = f"the brokers {broker_list(fields['broker_ids'])}" if fields["broker_ids"] else "all brokers"
        return f"tenant {fields['tenant']} may use {allowed}"
    if "entity" in fields:
        fields = {**fields, "entity": quotas.describe(fields["entity"])}
    sentences = _SENTENCES_OF_A_RESTORE if cause == "restore" else _SENTENCES
    return sentences[kind].format_map(fields) if kind in sentences else details or f"{kind} {fields}"


def _compare_states(old: PartitionState, new: PartitionState) -> tuple[str, set[int]]:
    """Also returns the brokers whose part has changed."""
    changes, nodes = [], set()
    if old.leader != new.leader:
        changes.append(f"leader moved {leader_name(old.leader)} → {leader_name(new.leader)}")
        nodes |= {old.leader, new.leader} - {NO_LEADER}
    for name, label in ("replicas", "replicas"), ("isr", "ISR"):
        if (before := getattr(old, name)) != (after := getattr(new, name)):
            changes.append(f"{label} {broker_list(before)} → {broker_list(after)}")
            nodes |= {*before} ^ {*after}
    if old.min_isr != new.min_isr:
        changes.append(f"minimum ISR {old.min_isr} → {new.min_isr}")
    if old.eligible != new.eligible and not changes:
        changes.append(f"eligible {broker_list(old.eligible)} → {broker_list(new.eligible)}")
    return "; ".join(changes) or f"epoch raised to {new.partition_epoch}", nodes


def leader_name(leader: int) -> str:
    return "none" if leader == NO_LEADER else str(leader)


def broker_list(brokers: Sequence[int]) -> str:
    return ",".join(map(str, brokers)) or "none"


def _marked_node(entry: MetadataEntry) -> int | None:
    marks = (each for each in entry.records if (each.WhichOneof("change") or "").startswith("node_"))
    return next((_node_of(plain_record(each)[1]) for each in marks), None)


def _node_of(fields: Mapping[str, Any]) -> int | None:
    node_id: int | None = fields.get("registration", fields).get("node_id", fields.get("broker_id"))
    return node_id
