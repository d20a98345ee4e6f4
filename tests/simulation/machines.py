"""Production nodes, each on a machine with a disk that can be crashed, paused and started again."""

import asyncio
import contextvars
from functools import partial
from pathlib import Path
from random import Random

from gateway.admission import Port
from headrace.server.node import Node
from headrace_core.disk import read_file
from headrace_core.environment import Environment
from headrace_core.errors import CannotStart
from headrace_core.metadata.image import RESTORED
from headrace_core.net.inbox import Buffers
from headrace_core.roles import Role
from headrace_core.rpc.direct import DirectTransport
from headrace_core.rpc.router import Router
from headrace_core.rpc.transport import Routes
from headrace_core.settings import Settings
from headrace_core.tasks import race
from tests.simulation.disk import SimulatedDisk
from tests.simulation.loop import PROCESS, InlineChild
from tests.simulation.network import SimulatedTransport

DIRECTORY = Path("/data")
FIRST_PORT = 9092
PORTS = range(FIRST_PORT, FIRST_PORT + 8)


class Process:
    """One run of a node. A dead one is cut off from the world, and then unwinds as if it had been cancelled."""

    def __init__(self, machine, cluster):
        self.machine = machine
        self.routes = Routes()
        self.listeners = {port: asyncio.Queue() for port in PORTS}
        self.node = None
        self.is_alive = self.is_listening = True
        self.backlog = None
        self.stop_requested = asyncio.Event()
        self._cluster = cluster
        self._tasks = {}
        self.spawn(self._run(Random(cluster.random.random()), machine.disk))

    def spawn(self, coroutine):
        context = contextvars.Context()
        context.run(PROCESS.set, self)
        task = asyncio.get_running_loop().create_task(coroutine, context=context)
        self._tasks[task] = coroutine
        task.add_done_callback(self._collect, context=contextvars.Context())

    def end(self):
        self.is_alive, self.machine.process = False, None
        asyncio.get_running_loop().resume(self)
        for task in self._tasks:
            task.cancel()
        for link in list(self._cluster.network.links):
            if self in (link.process, link.peer.process):
                (link if link.process is self else link.peer).close()

    def _collect(self, task):
        self._tasks.pop(task).close()
        if not task.cancelled() and task.exception() is not None and self.is_alive:
            if self.machine.expects_restore and _says_restored(task.exception()):
                self.machine.kill()
            else:
                self._cluster.fail(task.exception())

    async def _run(self, random, disk):
        settings = Settings.model_validate(self.machine.settings)
        disk.make_directory(DIRECTORY)
        now_ms, store = asyncio.get_running_loop().now_ms, self._cluster.store
        environment = Environment(
            now_ms, random, disk, partial(InlineChild, disk), lambda _: store, lambda _: random.uniform(0, 0.0005)
        )
        ports = [Port("PLAINTEXT", port - FIRST_PORT, listener) for port, listener in self.listeners.items()]
        async with asyncio.TaskGroup() as calls:
            direct = DirectTransport(self.routes, calls)
            transport = Router(settings.address, direct, SimulatedTransport(self._cluster.network, self), None)
            self.node = Node(self.machine.roles, settings, environment, transport, self.routes)
            self.node.view.subscribe(self._cluster.oracle.note_metadata)
            try:
                await race(self.node.run(ports, Buffers()), self._until_handed_over())
            finally:
                direct.close()
        self._end_calls()
        await self.node.close()
        self.end()

    def _end_calls(self):
        self.is_listening = False
        for task in self._tasks:
            if task is not asyncio.current_task():
                task.cancel()

    async def _until_handed_over(self):
        await self.stop_requested.wait()
        await self.node.hand_over()


class Machine:
    def __init__(self, cluster, node_id, roles, settings):
        self.id = node_id
        self.roles = set(roles)
        self.host = f"host-{node_id}"
        self.settings = settings | {
            "node.id": node_id,
            "broker.rack": f"zone-{node_id % 3}",
            "log.dirs": str(DIRECTORY),
            "listeners": f"PLAINTEXT://{self.host}:{FIRST_PORT}",
            "internal.listener": address_of(node_id),
        }
        self.disk = SimulatedDisk()
        self.process = None
        self.is_powered = True
        self.expects_restore = False
        """Whether its process may stop because the quorum was restored."""
        self._cluster = cluster

    @property
    def is_serving(self):
        return self.process is not None and self.process.node is not None and self.process.node.ready.is_set()

    @property
    def is_listening(self):
        return self.process is not None and self.process.is_listening

    @property
    def is_broker(self):
        return Role.DATA_PLANE in self.roles

    def replica(self, key):
        node = self.process and self.process.node
        return node and node.data_plane and node.data_plane.replicas.by_key.get(key)

    def segments(self, topic, index):
        directory = DIRECTORY / "logs" / topic.tenant / topic.id.hex() / f"{topic.name}-{index}"
        names = self.disk.names(directory) if self.disk.exists(directory) else []
        return [directory / name for name in names if name.endswith(".log")]

    def log_bytes(self, topic, index):
        return b"".join(read_file(self.disk, path) for path in self.segments(topic, index))

    def start(self):
        if self.process is None:
            self.is_powered, self.disk.failing_syncs = True, False
            self.process = Process(self, self._cluster)
            self._cluster.network.retry()

    async def stop(self):
        """As by SIGTERM."""
        if (process := self.process) is not None:
            process.stop_requested.set()
            await self._cluster.until(lambda: not process.is_alive, f"node {self.id} to stop")

    def kill(self):
        if self.process is not None:
            self._cluster.oracle.check()  # Its high watermarks die with it.
            self.disk = self.disk.after_kill()
            self.process.end()

    def cut_power(self):
        self.is_powered = False
        self.kill()
        self.disk = self.disk.after_power_cut(Random(self._cluster.random.random()))

    def wipe_logs(self):
        self.kill()
        self.disk.remove(DIRECTORY / "logs")

    def pause(self):
        if self.process is not None and self.process.backlog is None:
            self.process.backlog = []

    def resume(self):
        if self.process is not None:
            asyncio.get_running_loop().resume(self.process)


def _says_restored(failure):
    if isinstance(failure, ExceptionGroup):
        return all(map(_says_restored, failure.exceptions))
    return isinstance(failure, CannotStart) and str(failure) == RESTORED


def address_of(node_id):
    return f"host-{node_id}:19092"
