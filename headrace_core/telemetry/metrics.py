"""Every metric. Services keep plain numbers, and turn them into readings only when somebody asks."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from headrace_core.telemetry.distribution import Distribution

MAX_LABEL_CHARACTERS = 255
"""Of a name that a client has chosen."""


@dataclass(frozen=True)
class Instrument:
    """Its name and unit follow OpenTelemetry. Prometheus gets underscores, and the unit and `_total` at the end."""

    name: str
    kind: Literal["counter", "gauge", "histogram"]
    description: str
    unit: str = ""

    def __call__(self, value: float | Distribution, **labels: object) -> "Reading":
        return Reading(self, value, {key: str(each) for key, each in labels.items()})


@dataclass(frozen=True)
class Reading:
    instrument: Instrument
    value: float | Distribution
    labels: Mapping[str, str]


ReadMetrics = Callable[[], Awaitable[list[Reading]]]

READY = Instrument("headrace.ready", "gauge", "1 if `/readyz` succeeds.")
LOOP_DELAY = Instrument("headrace.event_loop.delay", "histogram", "How late a timer runs, four times a second.", "s")
METADATA_OFFSET = Instrument("headrace.metadata.offset", "gauge", "The last metadata entry that the process has.")

REQUEST_DURATION = Instrument("headrace.request.duration", "histogram", "From reading a request to its answer.", "s")
REQUEST_ERRORS = Instrument("headrace.request.errors", "counter", "Responses that hold an error code, by code.")
CONNECTIONS = Instrument("headrace.connections", "gauge", "Open connections of Kafka clients.")
PRODUCED_BYTES = Instrument("headrace.topic.produced", "counter", "Bytes of acknowledged batches.", "By")
PRODUCED_RECORDS = Instrument("headrace.topic.produced.records", "counter", "Records in those batches.")
FETCHED_BYTES = Instrument("headrace.topic.fetched", "counter", "Bytes of batches sent to consumers.", "By")

TENANT_PRODUCED = Instrument("headrace.tenant.produced", "counter", "Bytes of a tenant's Produce requests.", "By")
TENANT_FETCHED = Instrument("headrace.tenant.fetched", "counter", "Bytes of batches sent to its consumers.", "By")
TENANT_BUSY = Instrument("headrace.tenant.request_time", "counter", "Time that the gateway has spent on it.", "s")
TENANT_MUTATIONS = Instrument("headrace.tenant.mutations", "counter", "Partitions that it has created or deleted.")
TENANT_CONNECTIONS = Instrument("headrace.tenant.connections", "gauge", "Its open connections.")
TENANT_THROTTLED = Instrument("headrace.tenant.throttled", "counter", "Time that its connections were held.", "s")
TENANT_REFUSALS = Instrument("headrace.tenant.refusals", "counter", "What the gateway refused it at a limit.")
BROKER_LIMIT = Instrument("headrace.quota.limit", "gauge", "What a node has for tenants, while they use it.")
CONNECTIONS_HELD = Instrument("headrace.connections.held", "counter", "New connections that had to wait.")

STORE_CALLS = Instrument("headrace.store.duration", "histogram", "Of calls to the object store.", "s")
STORE_BYTES = Instrument("headrace.store.transferred", "counter", "Bytes of the objects that it took or gave.", "By")

REPLICAS = Instrument("headrace.replicas", "gauge", "Replicas that the broker holds.")
LEADERSHIPS = Instrument("headrace.leaderships", "gauge", "Partitions that the broker leads.")
UNCLEANABLE = Instrument("headrace.cleaner.uncleanable", "gauge", "Replicas whose last compaction failed.")
CLEANED_BYTES = Instrument("headrace.cleaner.cleaned", "counter", "Bytes that compaction has gone over.", "By")
DISK_FAILED = Instrument("headrace.disk.failed", "gauge", "1 while the broker cannot write.")
DISK_FREE = Instrument("headrace.disk.free", "gauge", "Free space where the broker's directory is.", "By")
DISK_SIZE = Instrument("headrace.disk.size", "gauge", "The size of that file system.", "By")

QUORUM_IS_LEADER = Instrument("headrace.quorum.is_leader", "gauge", "1 on the controller that leads.")
QUORUM_HAS_LEADER = Instrument("headrace.quorum.has_leader", "gauge", "1 if the controller knows of a leader.")
QUORUM_COMMIT_INDEX = Instrument("headrace.quorum.commit_index", "gauge", "The last committed Raft entry.")
QUORUM_TERM = Instrument("headrace.quorum.term", "gauge", "The leader's Raft term.")
VOTER_SILENCE = Instrument("headrace.quorum.voter.silence", "gauge", "Time since the leader heard from a voter.", "s")
NODES = Instrument("headrace.nodes", "gauge", "Registered processes, live or fenced.")
PARTITIONS = Instrument("headrace.partitions", "gauge", "Partitions, with those of the coordinators.")
UNDER_REPLICATED = Instrument("headrace.partitions.under_replicated", "gauge", "Those with a replica out of sync.")
UNDER_MIN_ISR = Instrument("headrace.partitions.under_min_isr", "gauge", "Those that refuse writes with `acks=all`.")
OFFLINE = Instrument("headrace.partitions.offline", "gauge", "Those without a leader.")
ISR_CHANGES = Instrument("headrace.isr.changes", "counter", "Replicas that joined or left an ISR.")
ELECTIONS = Instrument("headrace.elections", "counter", "Partitions that got a new leader.")

GROUPS = Instrument("headrace.groups", "gauge", "Groups of this coordinator.")
GROUP_LAG = Instrument("headrace.group.lag", "gauge", "Records from a group's committed offsets to a topic's end.")
OPEN_TRANSACTIONS = Instrument("headrace.transactions.open", "gauge", "Transactions that are ongoing or ending.")
OLDEST_TRANSACTION = Instrument("headrace.transactions.oldest_age", "gauge", "The age of the oldest of them.", "s")

CANARY_PROBES = Instrument("headrace.canary.probes", "counter", "Records that the canary tried to write and read.")
CANARY_DURATION = Instrument("headrace.canary.duration", "histogram", "Of those that succeeded.", "s")
CANARY_LOST = Instrument("headrace.canary.lost", "counter", "Those that were acknowledged and are gone.")
BROKER_DELAY = Instrument("headrace.broker.delay", "gauge", "How long a broker keeps work waiting.", "s")
BROKER_DEMOTED = Instrument("headrace.broker.demoted", "gauge", "1 while it is an outlier.")
GROUP_STATUS = Instrument("headrace.group.status", "gauge", "1, with the trend of a group's commits as a label.")
GROUP_LAG_TIME = Instrument("headrace.group.lag_time", "gauge", "The age of its oldest unread record.", "s")
UNCONSUMED = Instrument("headrace.partitions.unconsumed", "gauge", "Those that are written to and not read.")
BALANCER_MOVES = Instrument("headrace.balancer.moves", "counter", "Replicas and leaders that the balancer has moved.")
NODES_NEEDED = Instrument("headrace.capacity.needed", "gauge", "The nodes of a role that the load calls for.")
HEADROOM = Instrument("headrace.capacity.headroom", "gauge", "The free share of the brokers' scarcest resource.")
