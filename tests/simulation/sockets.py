"""The connections between Kafka clients and gateways."""

import asyncio
import contextvars

_DELAY_S = 0.0005


class SimulatedSocket:
    """As much of a non-blocking socket as a gateway uses. It takes whatever it is given, so it never blocks a write."""

    def __init__(self, process=None):
        self.peer = None
        self._process = process
        self._loop = asyncio.get_running_loop()
        self._descriptor = len(self._loop.sockets)
        self._loop.sockets.append(self)
        self._inbound = bytearray()
        self._outbound = []
        self._has_ended = False
        self._arrival = asyncio.Event()
        self._reader = None

    def fileno(self):
        return self._descriptor

    def setblocking(self, blocking):
        pass

    def setsockopt(self, *option):
        pass

    def watch(self, callback):
        self._reader = None if callback is None else (callback, contextvars.copy_context())
        self._wake()

    def recv_into(self, buffer):
        if not self._inbound and not self._has_ended:
            raise BlockingIOError
        count = min(len(buffer), len(self._inbound))
        buffer[:count] = self._inbound[:count]
        del self._inbound[:count]
        return count

    def send(self, data, flags=0):
        if self._process is None or self._process.is_alive:
            self._transmit(bytes(data))
        return len(data)

    def sendmsg(self, parts, ancillary, flags):
        return self.send(b"".join(parts))

    def close(self):
        if self._process is None or self._process.machine.is_powered:
            self._transmit(None)

    async def read(self, size):
        """For clients."""
        while len(self._inbound) < size:
            if self._has_ended:
                raise ConnectionResetError
            self._arrival.clear()
            await self._arrival.wait()
        data = bytes(self._inbound[:size])
        del self._inbound[:size]
        return data

    def _transmit(self, data):
        if not self._outbound:
            self._loop.call_later(_DELAY_S, self._arrive, context=contextvars.Context())
        self._outbound.append(data)

    def _arrive(self):
        peer, parts, self._outbound = self.peer, self._outbound, []
        peer._inbound += b"".join(filter(None, parts))
        peer._has_ended |= None in parts
        peer._arrival.set()
        peer._wake()

    def _wake(self):
        if self._reader is not None and (self._inbound or self._has_ended):
            self._loop.call_soon(self._notify, context=self._reader[1])

    def _notify(self):
        if self._reader is not None:
            self._reader[0]()
            self._wake()


def connect(process, port):
    """The client's end."""
    client, server = SimulatedSocket(), SimulatedSocket(process)
    client.peer, server.peer = server, client
    process.listeners[port].put_nowait((server, ("client", client.fileno())))
    return client
