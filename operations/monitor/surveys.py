"""Asks every node what it holds and carries, and every coordinator how far its groups are."""

import asyncio
from contextlib import suppress

from headrace_core.broker.descriptions import describe_replicas
from headrace_core.broker.ends import find_ends
from headrace_core.errors import Refusal
from headrace_core.generated.gateway_pb2 import CountTrafficRequest
from headrace_core.generated.groups_pb2 import GroupCall, GroupProgress, GroupReply, Plain
from headrace_core.generated.node_pb2 import MeasureLoadRequest
from headrace_core.metadata.image import PartitionKey
from headrace_core.roles import Role
from headrace_core.rpc.methods import COUNT_TRAFFIC, MEASURE_LOAD
from headrace_core.tasks import in_turns
from operations.helm import NODE_TIMEOUT_MS, Helm
from operations.monitor.markers import Markers
from operations.monitor.traffic import Survey
from operations.monitor.trends import Place, Trends, partitions_of

_SURVEY = GroupCall(survey=Plain()).SerializeToString()
_STEPS_PER_TURN = 200


async def survey_nodes(helm: Helm) -> Survey:
    brokers, gateways = helm.image.serving(Role.DATA_PLANE), helm.image.serving(Role.GATEWAY)
    replicas, counts, loads = await asyncio.gather(
        describe_replicas(helm.services.controller.transport, brokers, NODE_TIMEOUT_MS),
        helm.ask_all(gateways, COUNT_TRAFFIC, CountTrafficRequest()),
        helm.ask_all({*brokers, *gateways}, MEASURE_LOAD, MeasureLoadRequest(is_quick=True)),
    )
    return Survey(helm.image, helm.environment.now_ms(), helm.clock(), replicas, counts, loads)


class GroupWatch:
    """For a shard or a leader that does not answer, its last word holds: a group is stalled by their faults too."""

    def __init__(self, helm: Helm) -> None:
        self.trends = Trends()
        self._helm = helm
        self._markers = Markers()
        self._groups: dict[PartitionKey, list[GroupProgress]] = {}  # By shard.
        self._ends: dict[PartitionKey, int] = {}

    async def survey(self) -> None:
        helm = self._helm
        await asyncio.gather(*map(self._ask, helm.services.groups.all_shards()))
        groups = [group for own in self._groups.values() for group in own]
        places: set[Place] = set()
        async for group in in_turns(groups, 1):
            places.update(partitions_of(group).items())
        keys = {key for key, _ in places if helm.image.partition(*key) is not None}
        found = await find_ends(keys, helm.image, helm.services.brokers)
        self._ends = {key: end for key, end in self._ends.items() if key in keys} | found
        now_s, window_s = helm.clock(), helm.settings.monitor_window_ms / 1000
        caught_up = await self._markers.find_caught_up(places, self._ends, helm.image, helm.services.brokers)
        async for _ in in_turns(self.trends.note(groups, self._ends, caught_up, now_s, window_s), _STEPS_PER_TURN):
            pass

    async def _ask(self, shard: PartitionKey) -> None:
        with suppress(Refusal):
            reply = await self._helm.services.groups.call(shard, _SURVEY, is_patient=False)
            self._groups[shard] = list(GroupReply.FromString(reply).progress)
