"""What a run with diskless topics adds: requests for several partitions, and a last look at the store."""

import asyncio
import itertools

from headrace_core.coordinator.kinds import SEQUENCERS
from headrace_core.diskless.objects import path_of
from tests.batches import build_batch
from tests.history import Anomaly
from tests.simulation.clients import TIMEOUT_MS, Client
from tests.wire import error_of, request_of

SETTINGS = {
    "diskless.store.url": "s3://simulated",
    "diskless.store.timeout.ms": 1000,
    "diskless.sequencer.num.partitions": 1,
    "diskless.merge.interval.ms": 1500,
    "diskless.orphan.age.ms": 2000,
}


class WideProducer(Client):
    """Sends each request once, with a record for every partition."""

    def __init__(self, cluster, name, topic, partitions):
        super().__init__(cluster, name, topic, 0)
        self._partitions = range(partitions)
        self._numbers = itertools.count()

    async def send(self, spoiled=None):
        """The batch for the partition `spoiled` is out of sequence, which only the sequencer can tell."""
        values = [f"{self.name}-{next(self._numbers)}".encode() for _ in self._partitions]
        history, parts = self._cluster.history, []
        sends = [history.begin_send(self.name, (self._topic, index), value) for index, value in enumerate(values)]
        history.atomic_requests.append(values)
        for index, value in enumerate(values):
            header = {"producer_id": 1 << 40, "producer_epoch": 0, "base_sequence": 7} if index == spoiled else {}
            batch = build_batch([value], timestamp_ms=asyncio.get_running_loop().now_ms(), **header)
            parts.append({"index": index, "records": batch})
        data = [{"name": self._topic, "partition_data": parts}]
        request = request_of("produce", acks=-1, timeout=TIMEOUT_MS, topic_data=data)
        responses = await self.ask_broker(await self.find_leader(), "produce", [request])
        outcomes = responses[0].responses[0].partition_responses if responses else []
        for send, outcome in zip(sends, outcomes, strict=False):
            if error_of(outcome) == "NONE":
                send.succeed(outcome.base_offset)
            elif error_of(outcome) != "REQUEST_TIMED_OUT":
                send.fail()
        if {error_of(each) for each in outcomes} != {"NONE"}:
            await self.back_off()


def sequencer(cluster):
    """That of the only shard, or None while nobody has loaded it."""
    shard = SEQUENCERS.topic(cluster.image).id, 0
    owner = cluster.image.live_owner(shard)
    process = owner and cluster[owner.id].process
    return next(iter(process.node._coordinators[SEQUENCERS].machines()), None) if process and process.node else None


async def judge_store(cluster):
    """It must come to hold the objects that are needed, and no others."""

    def is_tidy():
        if (machine := sequencer(cluster)) is None:
            return False
        shard = SEQUENCERS.topic(cluster.image).id, 0
        needed = {path_of(shard, each.id) for each in machine.catalog.objects.live.values()}
        if missing := needed - set(cluster.store.objects):
            raise Anomaly("lost object", f"the store lacks {sorted(missing)}")
        return needed == set(cluster.store.objects)

    await cluster.until(is_tidy, "the store to hold only what is needed")
