"""What flows where, and how full each node is, from one survey after another. No I/O."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field

from headrace_core.generated.data_plane_pb2 import DescribeReplicasResponse
from headrace_core.generated.gateway_pb2 import CountTrafficResponse
from headrace_core.generated.node_pb2 import MeasureLoadResponse
from headrace_core.generated.operations_pb2 import Flow, TenantUse, TopicTraffic
from headrace_core.metadata.image import INTERNAL_TENANT, MetadataImage, Node, PartitionKey
from operations.monitor.rates import Rates

_KEPT_SURVEYS = 120
_SMOOTHING = 0.2
_NEGLIGIBLE_RATE = 1.0
_THROTTLED = "throttled"


@dataclass(frozen=True)
class Survey:
    """What the nodes have answered."""

    image: MetadataImage
    time_ms: int
    clock_s: float
    replicas: Mapping[Node, DescribeReplicasResponse]
    counts: Mapping[Node, CountTrafficResponse]
    loads: Mapping[Node, MeasureLoadResponse]


@dataclass
class NodeUse:
    """Rates are in bytes a second, with replication."""

    write_rate: float = 0
    read_rate: float = 0
    busy_share: float = 0
    log_bytes: int = 0
    free_bytes: int = 0
    connections: int = 0
    is_full: bool = False
    """Its limits have tenants throttled."""


@dataclass(frozen=True)
class _Moment:
    time_ms: int
    brokers: Mapping[int, NodeUse]
    produced: Mapping[bytes, float]
    fetched: Mapping[bytes, float]


@dataclass
class PartitionUse:
    """The rates are smoothed, since a replica should not move for a burst."""

    sizes: dict[PartitionKey, int] = field(default_factory=dict)
    write_rates: dict[PartitionKey, float] = field(default_factory=dict)
    read_rates: dict[PartitionKey, float] = field(default_factory=dict)


class Traffic:
    def __init__(self) -> None:
        self.nodes = defaultdict[int, NodeUse](NodeUse)
        self.partitions = PartitionUse()
        self.write_rates: Mapping[PartitionKey, float] = {}
        """Since the last survey."""
        self.tenants: list[TenantUse] = []
        self.survey_count = 0
        self._past = deque[_Moment](maxlen=_KEPT_SURVEYS)
        self._unread_since_s: dict[PartitionKey, float] = {}
        self._appended, self._read = Rates[PartitionKey](), Rates[tuple[int, PartitionKey]]()
        self._produced, self._fetched = Rates[bytes](), Rates[bytes]()
        self._used, self._busy = Rates[tuple[str, str]](), Rates[int]()

    def note(self, survey: Survey) -> None:
        self.survey_count += 1
        self.nodes = defaultdict(NodeUse)
        busy = {node.epoch: {node.id: load.busy_s} for node, load in survey.loads.items()}
        for node_id, share in self._busy.since_last(busy, survey.clock_s).items():
            self.nodes[node_id].busy_share = share
        self._note_replicas(survey)
        self._note_tenants(survey)
        topics = {node.epoch: each.topics for node, each in survey.counts.items()}
        produced = {epoch: {each.topic_id: each.produced_bytes for each in own} for epoch, own in topics.items()}
        fetched = {epoch: {each.topic_id: each.fetched_bytes for each in own} for epoch, own in topics.items()}
        rates = self._produced.since_last(produced, survey.clock_s), self._fetched.since_last(fetched, survey.clock_s)
        self._past.append(_Moment(survey.time_ms, {node.id: self.nodes[node.id] for node in survey.replicas}, *rates))

    def unconsumed(self, since_s: float) -> list[PartitionKey]:
        return sorted(key for key, each_s in self._unread_since_s.items() if each_s <= since_s)

    def flows_of_broker(self, broker_id: int, is_charted: bool) -> Iterator[Flow]:
        for moment in self._moments(is_charted):
            if (use := moment.brokers.get(broker_id)) is not None:
                yield Flow(time_ms=moment.time_ms, in_rate=use.write_rate, out_rate=use.read_rate)

    def of_topics(self, charted: Set[bytes]) -> Iterator[TopicTraffic]:
        active = {topic_id for now in self._moments(False) for topic_id in (*now.produced, *now.fetched)}
        for topic_id in sorted(active | charted):
            flows = (
                Flow(
                    time_ms=each.time_ms, in_rate=each.produced.get(topic_id, 0), out_rate=each.fetched.get(topic_id, 0)
                )
                for each in self._moments(topic_id in charted)
            )
            yield TopicTraffic(topic_id=topic_id, flows=flows)

    def _moments(self, is_charted: bool) -> list[_Moment]:
        return list(self._past) if is_charted or not self._past else [self._past[-1]]

    def _note_replicas(self, survey: Survey) -> None:
        sizes: dict[PartitionKey, int] = {}
        appended, read = dict[int, dict[PartitionKey, float]](), dict[int, dict[tuple[int, PartitionKey], float]]()
        for node, described in survey.replicas.items():
            use, appended[node.epoch], read[node.epoch] = self.nodes[node.id], {}, {}
            use.free_bytes = described.free_bytes
            for each in described.replicas:  # The counts of a log that retention has emptied go on from where they are.
                key = each.topic_id, each.partition
                use.log_bytes += each.size_bytes
                if each.size_bytes > sizes.get(key, 0):
                    sizes[key] = each.size_bytes
                if each.appended_bytes:
                    appended[node.epoch][key] = each.appended_bytes
                if each.read_bytes:
                    read[node.epoch][node.id, key] = each.read_bytes
        self.write_rates, read_rates = self._appended.since_last(appended, survey.clock_s), Counter[PartitionKey]()
        for (node_id, key), rate in self._read.since_last(read, survey.clock_s).items():
            self.nodes[node_id].read_rate += rate
            read_rates[key] += round(rate) or 1
        for key, rate in self.write_rates.items():
            if (partition := survey.image.partition(*key)) is not None and partition.leader in partition.isr:
                self.nodes[partition.leader].read_rate += rate * (len(partition.isr) - 1)
                for broker in partition.isr:
                    self.nodes[broker].write_rate += rate
        old = self.partitions
        self.partitions = PartitionUse(
            sizes, _smoothed(old.write_rates, self.write_rates), _smoothed(old.read_rates, read_rates)
        )
        self._note_unread(survey, read_rates.keys())

    def _note_unread(self, survey: Survey, read: Set[PartitionKey]) -> None:
        since_s, topics = dict.fromkeys(self.write_rates, survey.clock_s) | self._unread_since_s, survey.image.topics
        self._unread_since_s = {
            key: each_s
            for key, each_s in since_s.items()
            if key not in read and key[0] in topics and topics[key[0]].tenant != INTERNAL_TENANT
        }

    def _note_tenants(self, survey: Survey) -> None:
        used, tenants = dict[int, dict[tuple[str, str], float]](), defaultdict[str, TenantUse](TenantUse)
        for node, counts in survey.counts.items():
            self.nodes[node.id].connections = counts.connections
            for node_id in counts.full_node_ids:
                self.nodes[node_id].is_full = True
            used[node.epoch] = {(each.tenant, key): sum_ for each in counts.tenants for key, sum_ in each.used.items()}
            for each in counts.tenants:
                used[node.epoch][each.tenant, _THROTTLED] = each.throttled_s
                tenants[each.tenant].tenant = each.tenant
                tenants[each.tenant].connections += each.connections
        for (tenant, key), rate in self._used.since_last(used, survey.clock_s).items():
            if key == _THROTTLED:
                tenants[tenant].throttled = rate
            else:
                tenants[tenant].rates[key] = rate
        self.tenants = [each for _, each in sorted(tenants.items())]


def _smoothed(old: Mapping[PartitionKey, float], new: Mapping[PartitionKey, float]) -> dict[PartitionKey, float]:
    rates = {key: (1 - _SMOOTHING) * old.get(key, 0) + _SMOOTHING * new.get(key, 0) for key in {*old, *new}}
    return {key: rate for key, rate in rates.items() if rate >= _NEGLIGIBLE_RATE}
