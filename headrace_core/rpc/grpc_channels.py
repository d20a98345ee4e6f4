"""gRPC channels that follow a peer whose name comes to mean another address."""

import asyncio
from contextlib import suppress

from grpc import ChannelConnectivity, aio

from headrace_core.net.addresses import split_address
from headrace_core.net.names import resolve
from headrace_core.rpc.grpc_link import COMMON_OPTIONS
from headrace_core.rpc.grpc_tls import channel_credentials
from headrace_core.security.certificates import Certificates

_CONNECT_TIMEOUT_S = 5
_LOOKUP_TIMEOUT_S = 1
_PAUSE_AFTER_FAILURE_S = 0.1
_OPTIONS = [
    *COMMON_OPTIONS,
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # Or else a new channel could inherit the back-off of an old one.
]


class Channels:
    """A channel lasts for one connection, or one attempt. The next call then gets a new one, which looks the name up.

    Left to reconnect, gRPC backs off for minutes and keeps dialling the address that it knew. If another process of
    the cluster has that address by then, gRPC connects to it and never looks again. That can even happen within
    one attempt, so a channel is also spent if the name has changed its meaning while it connected.
    """

    def __init__(self, tasks: asyncio.TaskGroup, certificates: Certificates | None) -> None:
        self._tasks = tasks
        self._certificates = certificates
        self._open: dict[str, tuple[aio.Channel, asyncio.Task[None]]] = {}

    def to(self, address: str) -> aio.Channel:
        """When the channel is closed, gRPC cancels its calls."""
        if address not in self._open:
            if self._certificates is None:
                channel = aio.insecure_channel(f"dns:///{address}", _OPTIONS)
            else:
                channel = aio.secure_channel(f"dns:///{address}", channel_credentials(self._certificates), _OPTIONS)
            self._open[address] = channel, self._tasks.create_task(self._close_when_spent(address, channel))
        return self._open[address][0]

    async def close(self) -> None:
        while self._open:
            _, (channel, watcher) = self._open.popitem()
            watcher.cancel()
            await channel.close()

    async def _close_when_spent(self, address: str, channel: aio.Channel) -> None:
        meaning = asyncio.create_task(_meaning_of(address))
        try:
            if not await _connects(channel):
                await asyncio.sleep(_PAUSE_AFTER_FAILURE_S)  # Calls fail at once meanwhile.
            elif _agree(await meaning, await _meaning_of(address)):
                await channel.wait_for_state_change(ChannelConnectivity.READY)
        finally:
            meaning.cancel()
        del self._open[address]
        await channel.close()


async def _connects(channel: aio.Channel) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            channel.get_state(try_to_connect=True)
            await channel.wait_for_state_change(ChannelConnectivity.IDLE)
            await channel.wait_for_state_change(ChannelConnectivity.CONNECTING)
    return channel.get_state() == ChannelConnectivity.READY


async def _meaning_of(address: str) -> set[str]:
    try:
        async with asyncio.timeout(_LOOKUP_TIMEOUT_S):
            return set(await resolve(split_address(address)[0]))
    except OSError:
        return set()


def _agree(before: set[str], after: set[str]) -> bool:
    """A name that only gRPC can resolve has no address either time."""
    return before == after or not before.isdisjoint(after)
