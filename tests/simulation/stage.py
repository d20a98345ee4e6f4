"""The steps that scripted runs are made of. They are about one partition, `orders-0`."""

import asyncio
import functools

from headrace_core.generated.controller_pb2 import AlterIsrRequest
from headrace_core.generated.data_plane_pb2 import ReplicateRequest, ReplicateResponse
from tests.simulation.clients import Consumer, OffsetWatcher, Producer
from tests.simulation.cluster import separate, simulate
from tests.simulation.tables import COMPACTED, Table

PATIENT = {"replica.lag.time.max.ms": 30_000}


def perform(script, brokers=3, settings=None, coordinators=0, txn_coordinators=0, stage_kind=None):
    """Runs `script(stage)` with one controller and one gateway, and then judges the run."""

    async def story(cluster):
        stage = (stage_kind or Stage)(cluster)
        await script(stage)
        if stage.is_judged:
            await cluster.judge()

    shape = separate(brokers, controllers=1, gateways=1, coordinators=coordinators, txn_coordinators=txn_coordinators)
    simulate(story, shape, settings={"auto.leader.rebalance.enable": False} | (settings or {}))


def scripted(performer=perform, **options):
    def decorate(script):
        @functools.wraps(script)
        def test(*, stage, **fixtures):
            performer(functools.partial(script, **fixtures), **options)

        return test

    return decorate


class Stage:
    consumer_kind = Consumer

    def __init__(self, cluster):
        self.cluster = cluster
        self.is_judged = True
        self.producer = Producer(cluster, "idempotent", "orders", 0)
        self.once = Producer(cluster, "once", "orders", 0, idempotent=False)
        self.hasty = Producer(cluster, "hasty", "orders", 0, idempotent=False, acks=1)
        self.consumer = self.consumer_kind(cluster, "consumer", "orders", 0)
        self.watcher = OffsetWatcher(cluster, "watcher", "orders", 0)

    @property
    def partition(self):
        return self.cluster.partition()

    async def begin(self, replicas=(1, 2, 3), configs=None):
        """Creates the partition, with one record that every replica knows to be committed."""
        await self.cluster.create("orders", [replicas], configs)
        await self.write()
        await self.until(lambda: all(self.cluster.replica(each).high_watermark == 1 for each in replicas))

    async def begin_table(self, replicas=(1, 2, 3), configs=None):
        """Creates the partition as a compacted one, with two keys that every replica holds."""
        await self.cluster.create("orders", [replicas], COMPACTED | (configs or {}))
        table = Table(self.cluster, "orders")
        await table.put((b"deleted", b"old"), (b"other", b"0"))
        await self.until(lambda: all(self.cluster.replica(each).high_watermark == 2 for each in replicas))
        return table

    async def churn(self, table, rounds=12):
        """Writes long enough for segments to roll, and for tombstones to pass their horizon."""
        for number in range(rounds):
            await self.cluster.expect(table.put((b"other", b"%d" % number)), "a write")
            await asyncio.sleep(0.4)

    async def until(self, condition):
        await self.cluster.until(condition, f"line {condition.__code__.co_firstlineno} of the script")

    async def write(self, *batch_sizes):
        await self.cluster.expect(self.producer.send(*batch_sizes or [1]), "a write")

    async def write_uncommitted(self, count=1):
        for _ in range(count):
            self.hasty.leader_id = None
            assert await self.hasty.send(1) == "NONE"

    async def hand_to(self, broker):
        await self.cluster.reassign([broker, *(each for each in self.partition.replicas if each != broker)])
        await self.cluster.elect()
        await asyncio.sleep(0.1)
        assert self.partition.leader == broker

    def reset_links(self, *nodes):
        for link in list(self.cluster.network.links):
            if {link.process.machine.id, link.peer.process.machine.id} == set(nodes):
                link.reset()

    async def kill(self, broker):
        self.cluster[broker].kill()
        await self.until(lambda: self.cluster.image.nodes[broker].fenced)

    async def pause(self, broker):
        self.cluster[broker].pause()
        await self.until(lambda: self.cluster.image.nodes[broker].fenced)

    async def start(self, broker):
        self.cluster[broker].start()
        await self.until(lambda: self.cluster[broker].is_serving)

    def hold(self, kind, sources=None, targets=None, only=lambda message: True):
        """Holds such messages, and all behind them on their streams, until the result is called."""
        return self.cluster.network.block(
            lambda source, target, message: (
                isinstance(message, kind)
                and source in (sources or [source])
                and target in (targets or [target])
                and only(message)
            )
        )

    def hold_and_note(self, kind, sources=None, targets=None):
        """Returns the list that the held messages join, and what releases them."""
        held = []
        return held, self.hold(kind, sources, targets, only=lambda message: held.append(message) or True)

    def hold_batches(self, *followers):
        return self.hold(ReplicateResponse, targets=followers)

    def hold_progress(self, *followers):
        return self.hold(ReplicateRequest, sources=followers)

    def hold_watermarks(self):
        return self.hold(ReplicateResponse, only=lambda sent: sent.deliveries and not any(sent.deliveries[2::4]))

    async def leave_behind(self, follower):
        """Has it dropped from the ISR for lagging. It gets no batches until the result is called."""
        release = self.hold_batches(follower)
        await self.write()
        assert follower not in self.partition.isr
        return release

    async def delay_rejoining(self, follower):
        """Has the leader ask to take it back. That call does not arrive until the result is called."""
        release_batches = await self.leave_behind(follower)
        held, release = self.hold_and_note(AlterIsrRequest)
        release_batches()
        await self.until(lambda: held)
        return release
