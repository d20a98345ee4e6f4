"""Writes a record through every gateway and to every broker in each round, and keeps the score."""

import asyncio
import statistics
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from headrace_core.generated import controller_pb2 as calls
from headrace_core.generated.gateway_pb2 import CanaryRecord, ProbeRequest, ProbeResponse
from headrace_core.generated.metadata_pb2 import Cause
from headrace_core.generated.operations_pb2 import CanaryPath
from headrace_core.metadata.image import NO_LEADER, Node, Topic
from headrace_core.roles import Role
from headrace_core.rpc.methods import ADD_PARTITIONS, CREATE_TOPICS, PROBE
from headrace_core.telemetry import metrics
from headrace_core.telemetry.distribution import Distribution
from operations.helm import Helm
from operations.monitor import canary_topic

_REPORTED_PROBES = 300
_VALUE_BYTES = 16


@dataclass
class _Score:
    latest_s: deque[float | None] = field(default_factory=lambda: deque(maxlen=_REPORTED_PROBES))
    """None for a failure."""
    outcomes: Counter[str] = field(default_factory=Counter)
    durations: Distribution = field(default_factory=Distribution)
    lost: int = 0

    def note(self, response: ProbeResponse) -> None:
        has_succeeded = response.HasField("duration_s")
        self.latest_s.append(response.duration_s if has_succeeded else None)
        self.outcomes["ok" if has_succeeded else "failed"] += 1
        self.lost += response.has_lost_earlier
        if has_succeeded:
            self.durations.add(response.duration_s)


class Canary:
    def __init__(self, helm: Helm) -> None:
        self._helm = helm
        self._round = 0
        self._scores = defaultdict[tuple[Role, int], _Score](_Score)
        self._acknowledged: dict[int, CanaryRecord] = {}  # The last of each partition.

    async def probe(self) -> None:
        """The pairs shift with each round, so every path is tried in time at a cost that is not their number."""
        await self._prepare_topic()
        gateways, topic = self._helm.image.serving(Role.GATEWAY), canary_topic.find(self._helm.image)
        if gateways and topic is not None:
            self._round += 1
            count = len(topic.partitions)
            turns = range(max(len(gateways), count))
            await asyncio.gather(
                *(self._probe(gateways[(n + self._round) % len(gateways)], topic, n % count) for n in turns)
            )
        for place in [each for each in self._scores if each[1] not in self._helm.image.nodes]:
            del self._scores[place]

    def report(self) -> Iterator[CanaryPath]:
        for (role, node_id), score in sorted(self._scores.items()):
            durations_s = [each for each in score.latest_s if each is not None]
            path = CanaryPath(role=role, node_id=node_id, probes=len(score.latest_s), lost=score.lost)
            path.failures = path.probes - len(durations_s)
            path.median_s, path.slowest_s = statistics.median(durations_s or [0]), max(durations_s or [0])
            yield path

    def read_metrics(self) -> Iterator[metrics.Reading]:
        for (role, node_id), score in self._scores.items():
            for outcome in "ok", "failed":
                yield metrics.CANARY_PROBES(score.outcomes[outcome], role=role, node=node_id, outcome=outcome)
            yield metrics.CANARY_DURATION(score.durations, role=role, node=node_id)
            yield metrics.CANARY_LOST(score.lost, role=role, node=node_id)

    async def _probe(self, gateway: Node, topic: Topic, index: int) -> None:
        value, earlier = self._helm.environment.random.randbytes(_VALUE_BYTES), self._acknowledged.pop(index, None)
        request = ProbeRequest(topic_id=topic.id, partition=index, value=value, earlier=earlier)
        response = await self._helm.ask(gateway, PROBE, request) or ProbeResponse()
        if (latest := response.written if response.HasField("written") else earlier) is not None:
            self._acknowledged.setdefault(index, latest)
        partition = topic.partitions[index]
        broker_id = partition.replicas[0] if partition.leader == NO_LEADER else partition.leader
        self._scores[Role.GATEWAY, gateway.id].note(response)
        self._scores[Role.DATA_PLANE, broker_id].note(response)

    async def _prepare_topic(self) -> None:
        helm, hosts = self._helm, canary_topic.hosts(self._helm.image)
        if (topic := canary_topic.find(helm.image)) is None:
            await self._create_topic(len(hosts))
        elif len(topic.partitions) < len(hosts):
            growth = calls.TopicGrowth(topic_id=topic.id, old_count=len(topic.partitions), new_count=len(hosts))
            await helm.decide(ADD_PARTITIONS, calls.AddPartitionsRequest(caller=helm.caller, topics=[growth]))
        elif moves := list(canary_topic.moves_to_cover(helm.image, topic)):
            request = calls.SteerRequest(
                cause=Cause.CAUSE_CANARY, reason="a broker led none of the canary's partitions"
            )
            request.rearrangement.moves.extend(moves)
            await helm.steer(request)

    async def _create_topic(self, host_count: int) -> None:
        helm, factor = self._helm, canary_topic.replication_factor(self._helm.settings)
        if host_count >= factor:
            wish = calls.NewTopic(
                name=canary_topic.NAME, replication_factor=factor, configs=canary_topic.configs(factor)
            )
            wish.topic_id, wish.partition_count = helm.environment.random.randbytes(16), host_count
            await helm.decide(
                CREATE_TOPICS, calls.CreateTopicsRequest(caller=helm.caller, topics=[wish], automatic=True)
            )
