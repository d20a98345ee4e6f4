"""Puts a TCP proxy before each process's internal ports, so that a test can partition a cluster without root."""

import asyncio
import contextlib
import functools
import threading

import psutil

from headrace.local.ports import HOST, pick_ports


class Proxies:
    """Entering it restarts every process. A cut holds bytes back, as a network does that drops packets."""

    def __init__(self, cluster):
        self.cuts = set()
        """Pairs of the names of a sender and a receiver."""
        self._cluster = cluster
        first = pick_ports(2 * len(cluster.processes))
        self._ports = {each.name: first + 2 * number for number, each in enumerate(cluster.processes)}
        self._servers = {}
        self._relays = set()
        self._owners, self._listed_at, self._listing = {}, 0, asyncio.Lock()
        self._runner = asyncio.Runner()
        self._loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        processes = self._cluster.processes
        address = {each.name: f"{HOST}:{self._ports[each.name]}" for each in processes}
        voters = [f"{each.setting('node.id')}@{address[each.name]}" for each in processes if "controller" in each.roles]
        for each in processes:
            self._cluster.kill(each.name)
        for each in processes:
            settings = {
                "advertised.internal.listener": address[each.name],
                "controller.quorum.voters": ",".join(voters),
            }
            self._cluster.restart(each.name, settings)
            self.plug(each.name)
        return self

    def __exit__(self, *exception):
        for name in list(self._servers):
            self.unplug(name)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._runner.close()

    def plug(self, name):
        (process,) = [each for each in self._cluster.processes if each.name == name]
        port = int(process.setting("internal.listener").rpartition(":")[2])

        async def listen():
            self._servers[name] = [
                await asyncio.start_server(
                    functools.partial(self._admit, name, port + lane), HOST, self._ports[name] + lane
                )
                for lane in (0, 1)
            ]

        asyncio.run_coroutine_threadsafe(listen(), self._loop).result()

    def unplug(self, name):
        """Has connections refused, as they are for a process that is gone."""

        async def close():
            for server in self._servers.pop(name):
                server.close()

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()

    def _admit(self, target, port, reader, writer):
        relay = self._loop.create_task(self._relay(target, port, reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, target, port, reader, writer):
        ports = writer.get_extra_info("peername")[1], writer.get_extra_info("sockname")[1]
        admitted_at, source = self._loop.time(), None

        async def is_cut(step):
            nonlocal source
            source = source or await self._owner_of(ports, admitted_at)
            return (source, target)[::step] in self.cuts

        with contextlib.closing(writer), contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(HOST, port)
            await asyncio.gather(
                self._copy(reader, far_writer, functools.partial(is_cut, 1)),
                self._copy(far_reader, writer, functools.partial(is_cut, -1)),
            )

    async def _copy(self, reader, writer, is_cut):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while True:
                data = await reader.read(1 << 16)
                while self.cuts and await is_cut():  # noqa: ASYNC110 - another thread changes them.
                    await asyncio.sleep(0.02)
                if not data:
                    return
                writer.write(data)
                await writer.drain()

    async def _owner_of(self, ports, admitted_at):
        """Listing the machine's connections is slow, so one list serves all that were admitted before it."""
        async with self._listing:
            if self._listed_at <= admitted_at:
                self._listed_at = self._loop.time()
                names = {each.pid: each.name for each in self._cluster.processes}
                listed = await asyncio.to_thread(psutil.net_connections, "tcp")
                self._owners = {(it.laddr.port, it.raddr.port): names.get(it.pid) for it in listed if it.raddr}
        return self._owners.get(ports) or "an outsider"
