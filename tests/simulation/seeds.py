"""One random run: a cluster and clients drawn from a seed, faults for a while, then healing and judgement."""

import asyncio
import hashlib
from dataclasses import dataclass
from random import Random

from tests.history import Outcome
from tests.simulation.clients import Consumer, OffsetWatcher, Producer
from tests.simulation.cluster import combined, separate, simulate
from tests.simulation.nemesis import Nemesis

_FAULTS_S = 12
_PARTITIONS = 2


@dataclass(frozen=True)
class Summary:
    acknowledged: int
    leader_epochs: int
    digest: str
    """Of all that clients saw. It is the same in every run of one seed."""


def run_seed(seed):
    random = Random(seed)
    shape = random.choice([combined, combined, separate])(random.choice([3, 3, 4]))
    settings = {"leader.imbalance.check.interval.seconds": random.choice([1, 5])}
    return simulate(lambda cluster: _story(cluster, random), shape, seed, settings)


async def _story(cluster, random):
    configs = random.choice([{}, {"segment.ms": "1000", "index.interval.bytes": "200"}, {"flush.messages": "3"}])
    brokers = [each.id for each in cluster.brokers]
    await cluster.create("orders", [random.sample(brokers, 3) for _ in range(_PARTITIONS)], configs)
    producers, consumers, watchers = [], [], []
    for index in range(_PARTITIONS):
        place = "orders", index
        producers.append(Producer(cluster, f"idempotent-{index}", *place))
        producers.append(Producer(cluster, f"once-{index}", *place, idempotent=False, acks=random.choice([-1, 1])))
        consumers.append(Consumer(cluster, f"consumer-{index}", *place, rack=random.choice(["", "zone-0", "zone-1"])))
        watchers.append(OffsetWatcher(cluster, f"watcher-{index}", *place))

    is_over = asyncio.Event()

    async def repeat(step, pause_s):
        while not is_over.is_set():
            await step()
            await asyncio.sleep(random.expovariate(1 / pause_s))

    def sender(producer):
        return lambda: producer.send(*(random.randint(1, 3) for _ in range(random.randint(1, 3))))

    async with asyncio.TaskGroup() as tasks:
        clients = [
            *(tasks.create_task(repeat(sender(each), 0.15)) for each in producers),
            *(tasks.create_task(repeat(each.poll, 0.1)) for each in consumers),
            *(tasks.create_task(repeat(each.ask, 0.2)) for each in watchers),
        ]
        await Nemesis(cluster, Random(random.random())).run(_FAULTS_S)
        await cluster.heal()
        is_over.set()
        await cluster.expect(asyncio.gather(*clients), "the clients to finish")
    for producer in producers[::2]:
        await cluster.expect(producer.send(1), f"{producer.name} to write after healing")
    final = await cluster.judge()
    seen = repr((final, cluster.history.sends, cluster.image.entry_hash, asyncio.get_running_loop().time()))
    epochs = sum(partition.leader_epoch for _, _, partition in cluster.image.all_partitions())
    return Summary(cluster.history.count(Outcome.OK), epochs, hashlib.sha256(seen.encode()).hexdigest()[:16])
