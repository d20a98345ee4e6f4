"""A whole simulated cluster: its machines, its network, and what judges it."""

import asyncio
from contextlib import closing, suppress
from random import Random
from types import SimpleNamespace

from headrace_core.controller_client import ControllerClient
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated import controller_pb2 as calls
from headrace_core.generated.data_plane_pb2 import AppendRequest
from headrace_core.generated.metadata_pb2 import Caller
from headrace_core.metadata.image import INTERNAL_TENANT
from headrace_core.roles import Role
from headrace_core.rpc import methods
from headrace_core.tasks import race
from tests.batches import build_batch
from tests.history import Anomaly, History, check_replicas
from tests.simulation import loop
from tests.simulation.clients import CommittedConsumer, Consumer, OffsetWatcher
from tests.simulation.diskless import SETTINGS as DISKLESS_SETTINGS
from tests.simulation.groups import SESSION_MS
from tests.simulation.machines import FIRST_PORT, Machine, address_of
from tests.simulation.network import Network, SimulatedTransport
from tests.simulation.oracle import Oracle
from tests.simulation.store import SimulatedStore
from tests.simulation.transactors import StableFetcher
from tests.wire import READ_COMMITTED

PATIENCE_S = 60
_CHECK_INTERVAL_S = 0.02


def combined(brokers):
    return {
        n: [each for each in Role if each != Role.OPERATIONS] if n <= 3 else [Role.DATA_PLANE, Role.GATEWAY]
        for n in range(1, brokers + 1)
    }


def separate(brokers, controllers=3, gateways=2, coordinators=0, txn_coordinators=0):
    return (
        {1 + n: [Role.DATA_PLANE] for n in range(brokers)}
        | {101 + n: [Role.CONTROLLER] for n in range(controllers)}
        | {201 + n: [Role.GATEWAY] for n in range(gateways)}
        | {301 + n: [Role.GROUP_COORDINATOR] for n in range(coordinators)}
        | {401 + n: [Role.TXN_COORDINATOR] for n in range(txn_coordinators)}
    )


def simulate(story, shape, seed=0, settings=None):
    """Returns what `story(cluster)` does. Raises the first `Anomaly`, or whatever stopped a process."""
    random = Random(seed)
    threads = Random(random.random())

    async def run():
        return await Cluster(random, shape, settings or {}).run(story)

    return loop.run(run(), thread_delay=lambda: threads.expovariate(1 / 0.002))


class Cluster:
    def __init__(self, random, shape, settings):
        self.random = random
        self.history = History()
        self.consumers = []
        self.tables = {}
        self.transactional_tables = {}
        self.oracle = Oracle(self)
        self.network = Network(Random(random.random()))
        self.store = SimulatedStore(Random(repr(random.getstate())))
        self._settings = (
            DISKLESS_SETTINGS
            | {
                "cluster.brokers": 3,
                "replica.lag.time.max.ms": 1000,
                "log.cleaner.backoff.ms": 500,
                "offsets.topic.num.partitions": 2,
                "transaction.state.log.num.partitions": 2,
                "group.min.session.timeout.ms": SESSION_MS,
                "group.consumer.session.timeout.ms": SESSION_MS,
                "group.consumer.heartbeat.interval.ms": 300,
                "group.initial.rebalance.delay.ms": 500,
                "log.retention.check.interval.ms": 1000,
            }
            | settings
        )
        self.machines = {}
        outsider = SimpleNamespace(is_alive=True, machine=SimpleNamespace(id=0, is_powered=True))
        self.transport = SimulatedTransport(self.network, outsider)
        self.reshape(shape)
        self._failure = asyncio.get_running_loop().create_future()

    def reshape(self, shape):
        """Adds and removes machines, and names the voters to all. One that is removed must be down."""
        self.voters = [node_id for node_id, roles in shape.items() if Role.CONTROLLER in roles]
        self.machines = {
            node_id: self.machines.get(node_id) or Machine(self, node_id, roles, dict(self._settings))
            for node_id, roles in shape.items()
        }
        for machine in self.machines.values():
            machine.settings["controller.quorum.voters"] = ",".join(f"{n}@{address_of(n)}" for n in self.voters)
            self.network.machines[address_of(machine.id)] = machine
        self.brokers = [machine for machine in self.machines.values() if machine.is_broker]
        self._controller = ControllerClient(self.transport, list(map(address_of, self.voters)))

    def __getitem__(self, node_id):
        return self.machines[node_id]

    @property
    def image(self):
        return self.oracle.image

    def topic(self, name):
        return self.image.topics_by_name[_tenant_of(name), name]

    def partition(self, name="orders", index=0):
        return self.topic(name).partitions[index]

    def replica(self, broker_id, name="orders", index=0):
        return self[broker_id].replica((self.topic(name).id, index))

    def gateway_at(self, host):
        machine = self[int(host.removeprefix("host-"))]
        if not machine.is_listening:
            raise ConnectionRefusedError
        return machine.process

    def any_gateway(self):
        return self.random.choice(
            [each.host for each in self.machines.values() if Role.GATEWAY in each.roles]
        ), FIRST_PORT

    def fail(self, failure):
        if not self._failure.done():
            self._failure.set_result(failure)

    async def run(self, story):
        results = []

        async def tell():
            for machine in self.machines.values():
                machine.start()
            await self.until(lambda: all(each.is_serving for each in self.machines.values()), "the cluster to start")
            results.append(await story(self))

        asyncio.get_running_loop().set_exception_handler(self._note_exception)
        try:
            await race(tell(), self._keep_checking(), asyncio.wait([self._failure]))
        finally:
            self.oracle.is_on = False
            for machine in self.machines.values():
                machine.kill()
        if self._failure.done():
            raise self._failure.result()
        return results[0]

    async def until(self, condition, what):
        async def poll():
            while not condition():  # noqa: ASYNC110 - time is virtual.
                await asyncio.sleep(0.01)

        await self.expect(poll(), what)

    async def expect(self, work, what):
        try:
            async with asyncio.timeout(PATIENCE_S):
                return await work
        except TimeoutError:
            partitions = [partition for _, _, partition in self.image.all_partitions()]
            raise Anomaly("stuck", f"waited in vain for {what}, with {partitions}") from None

    async def ask_controller(self, method, request, timeout_ms=PATIENCE_S * 1000):
        request.caller.MergeFrom(Caller(principal="Operator", tenant=request.caller.tenant or "default"))
        response = await self._controller.call(method, request, timeout_ms)
        await self.until(lambda: self.image.offset >= response.metadata_offset, "the decision")
        return response

    async def create(self, name, assignments, configs=None):
        """`assignments` has the replicas of each partition. Of a diskless topic, only their number counts."""
        wish = calls.NewTopic(
            topic_id=self.random.randbytes(16), name=name, partition_count=-1, replication_factor=-1, configs=configs
        )
        if "diskless.enable" in wish.configs:
            wish.partition_count = len(assignments)
        else:
            wish.assignments.extend(calls.Assignment(partition=n, replicas=each) for n, each in enumerate(assignments))
        request = calls.CreateTopicsRequest(caller=Caller(tenant=_tenant_of(name)), topics=[wish])
        (result,) = (await self.ask_controller(methods.CREATE_TOPICS, request)).results
        if result.error_code:
            raise Refusal(ErrorCode(result.error_code), result.error_message)

    async def configure(self, configs, name=None):
        """Of a topic, or of all brokers."""
        change = calls.ConfigChange(topic_id=self.topic(name).id) if name else calls.ConfigChange(broker_id=-1)
        for key, value in configs.items():
            change.edits.add(name=key, operation=calls.CONFIG_OPERATION_SET, value=value)
        response = await self.ask_controller(methods.ALTER_CONFIGS, calls.AlterConfigsRequest(changes=[change]))
        assert not response.outcomes[0].error_code, response

    async def delete(self, name):
        await self.ask_controller(methods.DELETE_TOPICS, calls.DeleteTopicsRequest(topic_ids=[self.topic(name).id]))

    async def reassign(self, replicas, name="orders", index=0, throttle=0, timeout_ms=PATIENCE_S * 1000):
        move = calls.Move(topic_id=self.topic(name).id, partition=index, replicas=calls.Replicas(broker_ids=replicas))
        request = calls.ReassignRequest(moves=[move], throttle_bytes_per_s=throttle)
        await self.ask_controller(methods.REASSIGN, request, timeout_ms)

    async def elect(self, name="orders", index=0, unclean=False):
        wanted = [calls.PartitionId(topic_id=self.topic(name).id, partition=index)]
        await self.ask_controller(methods.ELECT_LEADERS, calls.ElectLeadersRequest(partitions=wanted, unclean=unclean))

    async def append_at_old_epoch(self, name="orders", index=0):
        """As a gateway's message that was long delayed. No client sent this value, so it must never be read."""
        partition, batch = self.partition(name, index), build_batch([b"from an old epoch"])
        if partition.leader < 0 or partition.leader_epoch == 0:
            return
        request = AppendRequest(metadata_offset=self.image.offset)
        request.batches.add(
            topic_id=self.topic(name).id, partition=index, leader_epoch=partition.leader_epoch - 1, size=len(batch)
        )
        with (
            suppress(Unavailable),
            closing(await self._controller.transport.open(address_of(partition.leader), methods.APPEND)) as link,
        ):
            link.send(request, [batch])

    def mend(self):
        """Ends every fault, but starts no process."""
        self.network.heal()
        self.store.mend()
        for machine in self.machines.values():
            machine.disk.full, machine.disk.cached, machine.disk.failing_syncs = False, True, False
            machine.resume()

    async def heal(self):
        self.mend()
        for machine in self.machines.values():
            if machine.process is not None and machine.process.stop_requested.is_set():
                await machine.stop()
            machine.start()
        await self.until(self.is_whole, "every replica to be in sync")

    def is_whole(self):
        return all(each.is_serving for each in self.machines.values()) and all(
            len(partition.isr) == len(partition.replicas) and not partition.is_moving
            for _, _, partition in self.image.all_partitions()
        )

    async def judge(self):
        """Ends a run in which nobody writes any more."""
        await self.heal()
        await self.until(self._is_level, "every replica to hold and commit all records")
        for table in self.tables.values():
            await table.judge()
        places = [
            (topic.name, index)
            for topic, index, _ in self.image.all_partitions()
            if topic.tenant != INTERNAL_TENANT and topic.name not in self.tables | self.transactional_tables
        ]
        final = {place: await self._read_to_the_end(place) for place in places}
        for group in dict.fromkeys(each.group for each in self.history.transactions if each.group):
            fetching = StableFetcher(self, group).insist()
            self.history.final_offsets[group] = await self.expect(fetching, f"a stable offset of {group}")
        self.history.check(final)
        for table in self.transactional_tables.values():
            await table.judge(self.history.committed(final))
        await self.until(self._is_level, "every replica to hold the last markers")
        check_replicas({place: self._copies(*place) for place in places})
        return final

    async def _read_to_the_end(self, place):
        reader = (CommittedConsumer if self.history.transactions else Consumer)(self, "judge", *place)
        end_offset = await self.expect(OffsetWatcher(self, "judge", *place).insist(), f"the latest offset of {place}")
        if self.history.transactions:
            stable_offset = await self._await_stable_offset(place, end_offset)
            self.history.final_bounds[place] = stable_offset, end_offset
            end_offset = stable_offset
        for consumer in [each for each in self.consumers if each.partition == place]:
            await self.expect(consumer.read_up_to(end_offset), f"{consumer.name} to read {place}")
        return reader.records

    async def _await_stable_offset(self, place, wanted):
        watcher = OffsetWatcher(self, "judge", *place, isolation_level=READ_COMMITTED)
        for _ in range(PATIENCE_S):
            if (found := await self.expect(watcher.insist(), f"the last stable offset of {place}")) >= wanted:
                break
            await asyncio.sleep(0.5)
        return found

    def _copies(self, name, index):
        return {each: self[each].log_bytes(self.topic(name), index) for each in self.partition(name, index).replicas}

    def _is_level(self):
        for topic, index, partition in self.image.all_partitions():
            replicas = [self[broker].replica((topic.id, index)) for broker in partition.replicas]
            if not all(replicas) or len({n for r in replicas for n in (r.high_watermark, r.log.end_offset)}) > 1:
                return False
        return True

    async def _keep_checking(self):
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_S)
            self.oracle.check()

    def _note_exception(self, _, context):
        """As in production, a callback that raises stops its process, and a failure that nobody awaited does not."""
        if "handle" in context:
            process = context["handle"]._context.get(loop.PROCESS)
            if process is None or process.is_alive:
                self.fail(context["exception"])


def _tenant_of(name):
    return INTERNAL_TENANT if name.startswith("__") else "default"
