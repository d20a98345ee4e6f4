"""Holds the elections that wait for a timer, or for the brokers to say where their logs end."""

import asyncio
from collections.abc import Sequence
from functools import partial

from headrace_core.broker.descriptions import describe_replicas
from headrace_core.configs import Configs
from headrace_core.generated.controller_pb2 import Outcome, PartitionId
from headrace_core.generated.data_plane_pb2 import DescribeReplicasResponse
from headrace_core.generated.metadata_pb2 import Caller, Cause
from headrace_core.metadata.image import NO_LEADER, MetadataImage, PartitionKey
from headrace_core.rpc.transport import Transport
from headrace_core.settings import Settings
from headrace_core.tasks import race
from metadata_quorum.decider import Decider, node_caller
from metadata_quorum.log import MetadataLog
from metadata_quorum.rules import elections
from metadata_quorum.rules.elections import LogEnd, Survey

_SURVEY_TIMEOUT_MS = 1500
_PAUSE_BETWEEN_LOOKS_S = 0.1


class Elector:
    def __init__(self, log: MetadataLog, decider: Decider, transport: Transport, settings: Settings) -> None:
        self._log = log
        self._decider = decider
        self._transport = transport
        self._settings = settings
        self._configs = Configs(settings)
        self._controller = node_caller(settings.node_id)

    async def run(self) -> None:
        """Runs until it is cancelled, or until a decision is refused with NOT_CONTROLLER."""
        if self._settings.auto_leader_rebalance_enable:
            await race(self._revive_leaderless(), self._return_to_preferred())
        else:
            await self._revive_leaderless()

    async def elect_preferred(self, wanted: Sequence[PartitionId], caller: Caller) -> list[Outcome]:
        rule = partial(elections.decide_elect_preferred, configs=self._configs, wanted=wanted)
        return await self._decider.decide(rule, caller, Cause.CAUSE_PREFERRED_ELECTION)

    async def elect_best_log(self, wanted: Sequence[PartitionId], caller: Caller, unclean: bool) -> list[Outcome]:
        image = self._log.image
        partitions = [image.partition(each.topic_id, each.partition) for each in wanted]
        active = image.active_brokers()
        asked = sorted(
            {broker for each in partitions if each for broker in elections.candidates(each, active, unclean)}
        )
        brokers = [image.nodes[broker] for broker in asked]
        answers = await describe_replicas(self._transport, brokers, _SURVEY_TIMEOUT_MS, metadata_offset=image.offset)
        survey = Survey(image, {each.id: _log_ends(answers[each]) if each in answers else {} for each in brokers})
        rule = partial(
            elections.decide_elect_best_log, configs=self._configs, wanted=wanted, survey=survey, unclean=unclean
        )
        cause = Cause.CAUSE_UNCLEAN_ELECTION if unclean else Cause.CAUSE_BEST_LOG_ELECTION
        return await self._decider.decide(rule, caller, cause)

    async def _return_to_preferred(self) -> None:
        while True:
            await asyncio.sleep(self._settings.leader_imbalance_check_interval_seconds)
            image = self._log.image
            able = image.undemoted_brokers()
            if wanted := [
                PartitionId(topic_id=topic.id, partition=index)
                for topic, index, partition in image.all_partitions()
                if elections.can_return_to_preferred(partition, able)
            ]:
                await self.elect_preferred(wanted, self._controller)
            await self._until_newer_than(image)

    async def _revive_leaderless(self) -> None:
        while True:
            image = self._log.image
            clean, unclean = self._revivable(image)
            if clean:
                await self.elect_best_log(clean, self._controller, unclean=False)
            if unclean:
                await self.elect_best_log(unclean, self._controller, unclean=True)
            if not clean and not unclean:
                await self._until_newer_than(image)
            await asyncio.sleep(_PAUSE_BETWEEN_LOOKS_S)

    def _revivable(self, image: MetadataImage) -> tuple[list[PartitionId], list[PartitionId]]:
        """The partitions without a leader that can have one cleanly, and those that are allowed one otherwise."""
        active = image.active_brokers()
        clean, unclean = [], []
        for topic, index, partition in image.all_partitions():
            if partition.leader != NO_LEADER:
                continue
            allows_unclean = self._configs.of_topic(image, topic.overrides).unclean_leader_election_enable
            if elections.candidates(partition, active, unclean=False):
                clean.append(PartitionId(topic_id=topic.id, partition=index))
            elif allows_unclean and elections.candidates(partition, active, unclean=True):
                unclean.append(PartitionId(topic_id=topic.id, partition=index))
        return clean, unclean

    async def _until_newer_than(self, image: MetadataImage) -> None:
        await self._log.until(lambda: self._log.image is not image)


def _log_ends(answer: DescribeReplicasResponse) -> dict[PartitionKey, LogEnd]:
    return {
        (each.topic_id, each.partition): (each.last_epoch, each.end_offset, not each.damaged)
        for each in answer.replicas
    }
