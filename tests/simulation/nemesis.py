"""Random faults, several at a time. Each does its damage, waits, and undoes it."""

import asyncio
import logging
from contextlib import suppress

from headrace_core.errors import Refusal, Unavailable
from headrace_core.roles import Role
from tests.simulation.clients import Producer

log = logging.getLogger(__name__)


class Nemesis:
    def __init__(self, cluster, random, harms_store=False):
        self._cluster = cluster
        self._random = random
        self._machines = list(cluster.machines.values())
        # Committed records survive only while fewer replicas than the minimum ISR have lost writes.
        self._forgetful = None
        self._failing = 0
        every = [
            *(self._kill, self._kill_all, self._cut_power, self._wipe, self._stop, self._pause),
            *(self._isolate, self._cut_one_way, self._slow_down, self._reset_links, self._fill_disk, self._evict_cache),
            *(self._fail_syncs, self._reassign, self._append_at_old_epoch, self._use_and_delete_a_topic),
        ]
        self._faults = random.sample(every, random.randint(3, len(every)))  # A few kinds find more than all at once.
        self._faults += [self._stop_store, self._slow_store_down, self._lose_answers_of_store] if harms_store else []

    async def run(self, seconds):
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        async with asyncio.TaskGroup() as faults:
            while loop.time() < deadline:
                if self._cluster.is_whole() and not self._failing:
                    self._forgetful = None
                fault, victim = self._random.choice(self._faults), self._choose_victim()
                log.info("Fault: %s, at node %d.", fault.__name__.strip("_"), victim.id)
                faults.create_task(fault(victim))
                await asyncio.sleep(self._random.expovariate(1 / 1.0))

    def _choose_victim(self):
        leaders = [self._cluster[each.leader] for _, _, each in self._cluster.image.all_partitions() if each.leader > 0]
        return self._random.choice(
            self._random.choice([self._machines, self._cluster.brokers, leaders or self._machines])
        )

    def _choose_partition(self):
        topic, index, _ = self._random.choice(
            [each for each in self._cluster.image.all_partitions() if each[0].tenant == "default"]
        )
        return topic.name, index

    def _may_forget(self, machine):
        if machine.is_broker:
            self._forgetful = self._forgetful or machine
        return not machine.is_broker or self._forgetful is machine

    async def _wait(self):
        await asyncio.sleep(self._random.choice([0.05, 0.5, 2, 5]) * self._random.uniform(0.5, 1))

    async def _restart(self, machine):
        await self._wait()
        machine.start()

    async def _kill(self, machine):
        machine.kill()
        await self._restart(machine)

    async def _kill_all(self, machine):
        await asyncio.gather(self._cut_power(machine), *(self._kill(each) for each in self._machines))

    async def _cut_power(self, machine):
        if self._may_forget(machine):
            machine.cut_power()
            await self._restart(machine)

    async def _wipe(self, machine):
        if machine.is_broker and self._may_forget(machine):
            if self._random.random() < 0.5:
                await machine.stop()
            if self._may_forget(machine):
                machine.wipe_logs()
            await self._restart(machine)

    async def _stop(self, machine):
        await machine.stop()
        await self._restart(machine)

    async def _pause(self, machine):
        machine.pause()
        await self._wait()
        machine.resume()

    async def _isolate(self, machine):
        ids = list(self._cluster.machines)
        side = {machine.id, self._random.choice([machine.id, *ids])}
        lift = self._cluster.network.block(lambda source, target, _: (source in side) != (target in side))
        await self._wait()
        lift()

    async def _cut_one_way(self, machine):
        others = [each.id for each in self._random.sample(self._machines, self._random.randint(1, 3))]
        lift = self._cluster.network.cut(*self._random.choice([([machine.id], others), (others, [machine.id])]))
        await self._wait()
        lift()

    async def _slow_down(self, machine):
        self._cluster.network.max_delay_s = self._random.choice([0.02, 0.1, 0.4])
        await self._wait()
        self._cluster.network.max_delay_s = 0.001

    async def _reset_links(self, machine):
        for link in list(self._cluster.network.links):
            if machine in (link.process.machine, link.peer.process.machine) and self._random.random() < 0.7:
                link.reset()

    async def _fill_disk(self, machine):
        machine.disk.full = True
        await self._wait()
        machine.disk.full = False

    async def _fail_syncs(self, machine):
        would_stop = Role.CONTROLLER in machine.roles or not machine.is_serving
        if not would_stop and self._may_forget(machine):
            self._failing += 1
            machine.disk.failing_syncs = True
            await self._wait()
            machine.disk.failing_syncs = False
            self._failing -= 1

    async def _evict_cache(self, machine):
        machine.disk.cached = False
        await self._wait()
        machine.disk.cached = True

    async def _stop_store(self, machine):
        self._cluster.store.is_down = True
        await self._mend_store()

    async def _slow_store_down(self, machine):
        self._cluster.store.max_delay_s = self._random.choice([0.3, 1, 6])
        await self._mend_store()

    async def _lose_answers_of_store(self, machine):
        self._cluster.store.loses_answers = True
        await self._mend_store()

    async def _mend_store(self):
        await self._wait()
        self._cluster.store.mend()

    async def _reassign(self, machine):
        brokers = [each.id for each in self._cluster.brokers]
        replicas = self._random.sample(brokers, self._random.randint(3, len(brokers)))
        with suppress(Unavailable):
            await self._cluster.reassign(replicas, *self._choose_partition(), self._random.choice([0, 5000]), 3000)

    async def _append_at_old_epoch(self, machine):
        await self._cluster.append_at_old_epoch(*self._choose_partition())

    async def _use_and_delete_a_topic(self, machine):
        name = f"scratch-{self._random.getrandbits(32)}"
        try:
            await self._cluster.create(name, [self._random.sample([each.id for each in self._cluster.brokers], 3)])
        except Refusal:  # No broker is live.
            return
        producer = Producer(self._cluster, name, name, 0, idempotent=False, acks=1)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._random.uniform(0.1, 5)):
                while True:
                    await producer.send(2)
                    await asyncio.sleep(0.1)
        await self._cluster.delete(name)
