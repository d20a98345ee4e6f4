"""One random run: a cluster and clients drawn from a seed, faults for a while, then healing and judgement."""

import asyncio
import hashlib
import itertools
from dataclasses import dataclass
from functools import partial
from random import Random

from tests.conftest import DISKLESS
from tests.history import Outcome
from tests.simulation.applications import Applications
from tests.simulation.clients import Consumer, OffsetWatcher, Producer
from tests.simulation.cluster import combined, separate, simulate
from tests.simulation.diskless import WideProducer, judge_store
from tests.simulation.groups import ClassicMember, ConsumerMember, Group
from tests.simulation.nemesis import Nemesis
from tests.simulation.tables import COMPACTED, Table, TableReader

_FAULTS_S = 12
_PARTITIONS = 2


@dataclass(frozen=True)
class Summary:
    acknowledged: int
    committed: int
    aborted: int
    leader_epochs: int
    digest: str
    """Of all that clients saw. It is the same in every run of one seed."""


def run_seed(seed, afterwards=None):
    """Returns a `Summary`, or what `afterwards` makes of the cluster once it has been judged."""
    random = Random(seed)
    apart = partial(separate, coordinators=2, txn_coordinators=2)
    shape = random.choice([combined, combined, apart])(random.choice([3, 3, 4]))
    settings = {
        "leader.imbalance.check.interval.seconds": random.choice([1, 5]),
        "transaction.overdue.ms": random.choice([150, 500, 60_000]),
        "agent.listeners": random.choice(["", "", "PLAINTEXT"]),
        "agent.lease.ms": 1000,
        "diskless.flush.interval.ms": random.choice([20, 250]),
        "diskless.flush.bytes": random.choice([1024, 1 << 20]),
        "diskless.buffer.bytes": random.choice([1024, 1 << 20]),
        "diskless.cache.bytes": random.choice([0, 4096, 1 << 20]),
    }

    async def story(cluster):
        summary = await _story(cluster, random, is_diskless=seed % 3 == 2)
        return summary if afterwards is None else await afterwards(cluster)

    return simulate(story, shape, seed, settings)


async def _story(cluster, random, is_diskless):
    configs = random.choice([{}, {"segment.ms": "1000", "index.interval.bytes": "200"}, {"flush.messages": "3"}])
    brokers = [each.id for each in cluster.brokers]
    has_transactions = random.random() < 0.7  # They take the place of some of the other load.
    has_table = not has_transactions and random.random() < 0.7
    partitions = _PARTITIONS - (has_table or has_transactions)
    slowness = 6 if has_transactions else 1
    assignments = [random.sample(brokers, 3) for _ in range(partitions)]
    await cluster.create("orders", assignments, configs | (DISKLESS if is_diskless else {}))
    wide_steps = await _wide_steps(cluster, random) if is_diskless else []
    table_steps = await _table_steps(cluster, random, random.sample(brokers, 3)) if has_table else []
    applications = Applications(cluster, Random(random.random()))
    transaction_steps = await applications.begin(configs, is_diskless) if has_transactions else []
    producers, consumers, watchers = [], [], []
    for index in range(partitions):
        place = "orders", index
        producers.append(Producer(cluster, f"idempotent-{index}", *place))
        producers.append(Producer(cluster, f"once-{index}", *place, idempotent=False, acks=random.choice([-1, 1])))
        consumers.append(Consumer(cluster, f"consumer-{index}", *place, rack=random.choice(["", "zone-0", "zone-1"])))
        watchers.append(OffsetWatcher(cluster, f"watcher-{index}", *place))

    is_over = asyncio.Event()
    group = Group(cluster, "readers", "orders")
    kind = random.choice([ClassicMember, ConsumerMember, *[None] * slowness])
    numbers = itertools.count()

    async def churn():
        if len(group.members) > random.randrange(1, 4):
            random.choice(group.members).crash()
        else:
            kind(group, f"member-{next(numbers)}").start()

    async def repeat(step, pause_s):
        while not is_over.is_set():
            await step()
            await asyncio.sleep(random.expovariate(1 / pause_s))

    def sender(producer):
        return lambda: producer.send(*(random.randint(1, 3) for _ in range(random.randint(1, 3))))

    async with asyncio.TaskGroup() as tasks:
        clients = [
            *(tasks.create_task(repeat(sender(each), 0.15 * slowness)) for each in producers),
            *(tasks.create_task(repeat(each.poll, 0.1 * slowness)) for each in consumers),
            *(tasks.create_task(repeat(each.ask, 0.2 * slowness)) for each in watchers),
            *(tasks.create_task(repeat(step, 0.12)) for step in table_steps),
            *(tasks.create_task(repeat(step, 0.45)) for step in transaction_steps),
            *(tasks.create_task(repeat(step, 0.4)) for step in wide_steps),
            *([tasks.create_task(repeat(churn, 2))] if kind else []),
        ]
        await Nemesis(cluster, Random(random.random()), is_diskless).run(_FAULTS_S)
        await cluster.heal()
        is_over.set()
        await cluster.expect(asyncio.gather(*clients), "the clients to finish")
    for producer in producers[::2]:
        await cluster.expect(producer.send(1), f"{producer.name} to write after healing")
    await cluster.expect(applications.commit_one_each(), "a commit after healing")
    if group.members:
        await cluster.until(lambda: group.is_settled, "the group to settle")
    while group.members:
        group.members[0].crash()
    if is_diskless:
        await judge_store(cluster)
    final = await cluster.judge()
    seen = repr((final, cluster.history.sends, cluster.image.entry_hash, asyncio.get_running_loop().time()))
    epochs = sum(partition.leader_epoch for _, _, partition in cluster.image.all_partitions())
    history, digest = cluster.history, hashlib.sha256(seen.encode()).hexdigest()[:16]
    committed = len(history.committed(final))
    return Summary(history.count(Outcome.OK), committed, len(history.transactions) - committed, epochs, digest)


async def _wide_steps(cluster, random):
    await cluster.create("wide", [()] * _PARTITIONS, DISKLESS)
    producer = WideProducer(cluster, "wide", "wide", _PARTITIONS)
    return [lambda: producer.send(spoiled=random.randrange(5 * _PARTITIONS))]


async def _table_steps(cluster, random, replicas):
    retention = random.choice([{}, {"retention.ms": "4000"}, {"retention.bytes": "1000"}])
    await cluster.create("table", [replicas], COMPACTED | retention)
    table, trim_chance = Table(cluster), random.choice([0, 0.05])

    def new_pair():
        return b"%d" % random.randrange(12), None if random.random() < 0.4 else b"%d" % len(table.written)

    async def change():
        if random.random() < trim_chance:
            await table.trim(random.randint(table.promised_start, table.acknowledged))
        else:
            await table.put(*(new_pair() for _ in range(random.randint(1, 3))))

    return [change, TableReader(table).poll]
