"""The network between processes. As with TCP, what a stream cannot deliver waits, until the stream is reset."""

import asyncio
import contextvars
from collections import deque
from contextlib import closing, suppress

from headrace_core.buffers import Slice, join_chunks
from headrace_core.errors import Refusal, Unavailable
from headrace_core.rpc.mailbox import Mailbox
from headrace_core.rpc.transport import Link

_CONNECT_TIMEOUT_S = 5


class Network:
    def __init__(self, random):
        self.machines = {}
        """By address."""
        self.max_delay_s = 0.001
        self.links = {}
        """The callers' ends of the open streams, as a set that keeps its order."""
        self._random = random
        self._barriers = []
        self._blocked = {}
        self._changed = asyncio.Event()

    def block(self, stops):
        """Holds each message for which `stops(source id, target id, message)`, until the result is called."""
        self._barriers.append(stops)

        def lift():
            with suppress(ValueError):
                self._barriers.remove(stops)
            self.retry()

        return lift

    def cut(self, sources, targets):
        """One way."""
        return self.block(lambda source, target, _: source in sources and target in targets)

    def heal(self):
        self._barriers.clear()
        self.max_delay_s = 0.001
        self.retry()

    def retry(self):
        blocked, self._blocked = self._blocked, {}
        for link in blocked:
            link.schedule()
        self._changed.set()

    def delay_s(self):
        return self._random.uniform(0.0001, self.max_delay_s)

    def passes(self, source, target, message=None):
        return target.is_powered and not any(stops(source.id, target.id, message) for stops in self._barriers)

    def connects(self, source, target):
        return self.passes(source, target) and self.passes(target, source)

    def hold(self, link):
        self._blocked[link] = None

    async def until_connected(self, source, target):
        while not self.connects(source, target):
            self._changed.clear()
            await self._changed.wait()


class SimulatedLink(Link):
    def __init__(self, network, process):
        self.process = process
        self.peer = None
        self._network = network
        self._incoming = Mailbox()
        self._in_flight = deque()  # None stands for the end of the stream.
        self._is_closed = False

    def send(self, message, records=None):
        if self.process.is_alive and not self._is_closed:
            self._transmit((type(message).FromString(message.SerializeToString()), join_chunks(records or [])))

    def refuse(self, refusal):
        if self.process.is_alive:
            self._transmit((Refusal(refusal.code, refusal.message), b""))

    async def drain(self):
        pass

    async def receive(self):
        letter = await anext(self._incoming, None)
        if letter is None:
            raise Unavailable("the link is closed")
        message, records = letter
        if isinstance(message, Refusal):
            raise message
        return message, Slice.copy_of(records)

    def close(self):
        self._incoming.close()
        self._network.links.pop(self, None)
        if not self._is_closed and self.process.machine.is_powered:
            self._is_closed = True
            self._transmit(None)

    def reset(self):
        """Both ends learn of it, and what was in flight is lost."""
        for end in (self, self.peer):
            end._in_flight.clear()
            end._is_closed = True
            end.close()

    def schedule(self):
        asyncio.get_running_loop().call_later(self._network.delay_s(), self._deliver, context=contextvars.Context())

    def _transmit(self, letter):
        self._in_flight.append(letter)
        if len(self._in_flight) == 1:
            self.schedule()

    def _deliver(self):
        peer = self.peer
        while self._in_flight:
            letter = self._in_flight[0]
            if not self._network.passes(self.process.machine, peer.process.machine, letter and letter[0]):
                self._network.hold(self)
                return
            self._in_flight.popleft()
            if letter is None or not peer.process.is_alive:
                peer.close()
            else:
                peer._incoming.put(letter, 0)


class SimulatedTransport:
    """A request can still arrive, and be served, long after its caller has given up."""

    def __init__(self, network, process):
        self._network = network
        self._process = process

    async def call(self, address, method, request, timeout_ms):
        async def serve(routes, link):
            received, _ = await link.receive()
            link.send(await routes.unary[method](received))

        try:
            async with asyncio.timeout(timeout_ms / 1000):
                with closing(await self._connect(address, serve)) as link:
                    link.send(request)
                    return (await link.receive())[0]
        except TimeoutError:
            raise Unavailable(f"{address} did not answer") from None

    async def open(self, address, method):
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                return await self._connect(address, lambda routes, link: routes.streaming[method](link))
        except TimeoutError:
            raise Unavailable(f"{address} cannot be reached") from None

    async def refuses_connections(self, address):
        await asyncio.sleep(self._network.delay_s())
        target = self._network.machines[address]
        return self._network.connects(self._process.machine, target) and not target.is_listening

    async def _connect(self, address, serve):
        target = self._network.machines[address]
        await asyncio.sleep(self._network.delay_s())
        await self._network.until_connected(self._process.machine, target)
        if not target.is_listening:
            raise Unavailable(f"{address} refuses connections")
        near, far = SimulatedLink(self._network, self._process), SimulatedLink(self._network, target.process)
        near.peer, far.peer = far, near
        self._network.links[near] = None
        target.process.spawn(_serve(serve, target.process.routes, far))
        return near


async def _serve(serve, routes, link):
    try:
        await serve(routes, link)
    except Refusal as refusal:
        link.refuse(refusal)
    except Unavailable:
        pass
    finally:
        link.close()
