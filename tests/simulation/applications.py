"""The transactional load of a random run."""

import asyncio
import itertools

from tests.conftest import DISKLESS
from tests.history import Outcome
from tests.simulation.clients import CommittedConsumer, OffsetWatcher
from tests.simulation.tables import COMPACTED
from tests.simulation.transactional_tables import TransactionalTable, TransactionalTableReader
from tests.simulation.transactors import StableFetcher, Transactor
from tests.transactions import OLD_FLOW, VERSION_2
from tests.wire import READ_COMMITTED


class Applications:
    def __init__(self, cluster, random):
        self._cluster, self._random = cluster, random
        self._applications = []

    async def begin(self, configs, is_half_diskless=False):
        """Creates the topics, and returns the steps that are to be repeated."""
        cluster, random, table = self._cluster, self._random, None
        brokers, racks = [each.id for each in cluster.brokers], ["", "zone-0", "zone-1"]
        places = [("ledger", 0), ("journal", 0) if is_half_diskless else ("ledger", 1)]
        await cluster.create("ledger", [random.sample(brokers, 3) for name, _ in places if name == "ledger"], configs)
        if is_half_diskless:
            await cluster.create("journal", [()], configs | DISKLESS)
        steps = [CommittedConsumer(cluster, "auditor", *each, rack=random.choice(racks)).poll for each in places]
        if random.random() < 0.4:
            await cluster.create("balances", [random.sample(brokers, 3)], COMPACTED | {"cleanup.policy": "compact"})
            table = TransactionalTable(cluster)
            steps.append(TransactionalTableReader(cluster, table, random.choice(racks)).poll)
        else:
            steps.append(OffsetWatcher(cluster, "watcher", *places[-1], isolation_level=READ_COMMITTED).ask)
        self._applications = [
            _Application(cluster, random, f"{name}-{random.randrange(100)}", flow, places, table)
            for name, flow in [("old", OLD_FLOW), ("new", VERSION_2)]
        ]
        fetchers = [StableFetcher(cluster, each.producer.group) for each in self._applications]
        return [*steps, lambda: random.choice(fetchers).ask(), *(each.step for each in self._applications)]

    async def commit_one_each(self):
        for each in self._applications:
            await each.commit_one()


class _Application:
    """The instances of one transactional id."""

    def __init__(self, cluster, random, transactional_id, flow, places, table):
        self._random, self._places, self._table = random, places, table
        timeout_ms = random.choice([1500, 3000])
        self._instances = (Transactor(cluster, transactional_id, flow, timeout_ms, n) for n in itertools.count())
        self.producer = next(self._instances)

    async def step(self):
        if self.producer.id < 0:
            await self.producer.init()
        elif self._random.random() < 0.1:
            await asyncio.gather(self._haunt(self.producer), self._replace())
        elif not await self._transact(self.producer):
            self.producer = next(self._instances)

    async def commit_one(self):
        while True:
            await self.step()
            if self.producer.transaction is not None and self.producer.transaction.outcome == Outcome.OK:
                return

    async def _haunt(self, zombie):
        if await self._transact(zombie):
            await self._transact(zombie)

    async def _replace(self):
        await asyncio.sleep(self._random.uniform(0, 0.03))
        zombie, self.producer = self.producer, next(self._instances)
        await self.producer.init()
        zombie.is_replaced = True
        await self._transact(self.producer)

    async def _transact(self, producer):
        """Returns False once the producer is fenced."""
        random = self._random
        producer.begin()
        is_whole = await self._fill(producer)
        if is_whole:
            outstay_s = producer.timeout_ms / 1000 + random.uniform(-0.05, 0.3)
            await asyncio.sleep(random.choices([0, random.uniform(0.1, 0.7), outstay_s], [80, 16, 4])[0])
        is_old = producer.flow is OLD_FLOW
        if is_whole or not is_old:  # In the old flow, a request that has failed may not have begun the transaction.
            error = await producer.end(commits=is_whole and random.random() < 0.75)
            if error == "NONE" and not (is_old and producer.has_stray_request):
                return True
        return await producer.init() == "NONE"

    async def _fill(self, producer):
        random = self._random
        places = random.sample(self._places, random.choice([1, 2, 2]))
        if await producer.add(*places) != "NONE":
            return False
        work = [producer.write(each, random.randint(1, 3)) for each in places]
        if set(await asyncio.gather(*work)) != {"NONE"}:
            return False
        if self._table is not None:
            if await producer.put(self._table, b"%d" % random.randrange(5), random.random() < 0.3) != "NONE":
                return False
        elif random.random() < 0.3 and await producer.write(places[0]) != "NONE":
            return False
        return random.random() < 0.3 or await producer.commit_offset() == "NONE"
