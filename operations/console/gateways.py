"""Calls to a gateway on a visitor's behalf."""

from contextlib import suppress
from typing import TypeVar

from headrace_core.errors import Unavailable
from headrace_core.generated.console_pb2 import AdmitRequest, AdmitResponse, Visitor
from headrace_core.metadata.tenants import DEFAULT_TENANT, Tenant
from headrace_core.metadata.versions import OPERATIONS_FROM, require_version
from headrace_core.roles import Role
from headrace_core.rpc.methods import ADMIT
from headrace_core.rpc.transport import Request, Response, Unary
from headrace_core.services import Services
from operations.console.problems import Problem

_ADMIT_TIMEOUT_MS = 5000
_TIMEOUT_MS = 10_000
_CHANGE_TIMEOUT_MS = 30_000
_MAX_VISITORS = 1024
_NO_GATEWAY = "No gateway answers, and only a gateway can tell who you are."

_Key = tuple[str, bytes, bytes]
_Value = TypeVar("_Value")


class Gateways:
    """Every call raises the gateway's `Refusal`, or a `Problem`."""

    def __init__(self, node_id: int, services: Services) -> None:
        self._services = services
        self._preferred_id = node_id
        self._remembered: dict[_Key, tuple[Tenant, AdmitResponse]] = {}
        self._debts_s: dict[_Key, float] = {}

    async def admit(self, visitor: Visitor, now_ms: int) -> AdmitResponse:
        """With every gateway down, operators need the console most. So the last word holds, while nothing changes."""
        key, view = _key_of(visitor), self._services.view
        tenant, request = view.image.tenants[DEFAULT_TENANT], AdmitRequest(visitor=visitor)
        request.spent_s = self._debts_s.pop(key, 0)
        try:
            admitted = await self.ask(ADMIT, request, _ADMIT_TIMEOUT_MS)
        except Problem:
            earlier, ticket = self._remembered.get(key), visitor.ticket
            has_expired = ticket.HasField("expires_ms") and ticket.expires_ms <= now_ms
            if earlier is None or earlier[0] is not view.image.tenants[DEFAULT_TENANT] or has_expired:
                raise
            return earlier[1]
        if not await view.reach(admitted.metadata_offset, _ADMIT_TIMEOUT_MS):
            raise Problem(503, "The console's copy of the metadata is behind.")
        self._remembered.pop(key, None)
        if admitted.tenant == DEFAULT_TENANT:
            _put(self._remembered, key, (tenant, admitted))
        return admitted

    def charge(self, visitor: Visitor, spent_s: float) -> None:
        """The visitor pays with the next page."""
        key = _key_of(visitor)
        _put(self._debts_s, key, self._debts_s.pop(key, 0) + spent_s)

    async def ask(self, method: Unary[Request, Response], request: Request, timeout_ms: int = _TIMEOUT_MS) -> Response:
        """For what is harmless to repeat."""
        for node_id, address in self._candidates():
            with suppress(Unavailable):
                response = await self._services.controller.transport.call(address, method, request, timeout_ms)
                self._preferred_id = node_id
                return response
        raise Problem(503, _NO_GATEWAY)

    async def change(self, method: Unary[Request, Response], request: Request) -> Response:
        if not (candidates := self._candidates()):
            raise Problem(503, _NO_GATEWAY)
        try:
            return await self._services.controller.transport.call(candidates[0][1], method, request, _CHANGE_TIMEOUT_MS)
        except Unavailable:
            raise Problem(503, "The gateway did not answer, so the change may or may not have been made.") from None

    def _candidates(self) -> list[tuple[int, str]]:
        image = self._services.view.image
        require_version(OPERATIONS_FROM, image.cluster_version)
        serving = sorted(image.serving(Role.GATEWAY), key=lambda node: node.id != self._preferred_id)
        return [(node.id, node.address) for node in serving]


def _key_of(visitor: Visitor) -> _Key:
    return visitor.source_address.rpartition(":")[0], visitor.certificate, visitor.ticket.SerializeToString()


def _put(kept: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    if len(kept) >= _MAX_VISITORS:
        del kept[next(iter(kept))]
    kept[key] = value
