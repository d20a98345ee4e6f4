"""Picks the transport for each call that a process makes."""

from headrace_core.rpc.lane import Lane
from headrace_core.rpc.transport import Link, Request, Response, Streaming, Transport, Unary


class Router:
    """A direct call to the process's own address; elsewhere the record lane, if there is one, or gRPC."""

    def __init__(self, own_address: str, direct: Transport, remote: Transport, lane: Lane | None) -> None:
        self._own_address = own_address
        self._direct = direct
        self._remote = remote
        self._lane = lane

    async def call(self, address: str, method: Unary[Request, Response], request: Request, timeout_ms: int) -> Response:
        return await self._towards(address).call(address, method, request, timeout_ms)

    async def open(self, address: str, method: Streaming[Request, Response]) -> Link[Request, Response]:
        if self._lane is not None and method.carries_records and address != self._own_address:
            return await self._lane.open(address, method)
        return await self._towards(address).open(address, method)

    async def refuses_connections(self, address: str) -> bool:
        return await self._towards(address).refuses_connections(address)

    def _towards(self, address: str) -> Transport:
        return self._direct if address == self._own_address else self._remote
