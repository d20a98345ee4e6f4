"""Calls to a gateway on a visitor's behalf."""

from contextlib import suppress

from headrace_core.errors import Unavailable
from headrace_core.generated.console_pb2 import AdmitRequest, AdmitResponse, Visitor
from headrace_core.metadata.tenants import DEFAULT_TENANT, Tenant
from headrace_core.metadata.versions import OPERATIONS_FROM, require_version
from headrace_core.roles import Role
from headrace_core.rpc.methods import ADMIT
from headrace_core.rpc.transport import Request, Response, Unary
from headrace_core.services import Services
from operations.console.problems import Problem

_ADMIT_TIMEOUT_MS = 2500  # A gateway may hold a visitor for a second, and wait as long for the controller.
_TIMEOUT_MS = 10_000
_CHANGE_TIMEOUT_MS = 30_000
_MAX_REMEMBERED = 256
_NO_GATEWAY = "No gateway answers, and only a gateway can tell who you are."


class Gateways:
    """Every call raises the gateway's `Refusal`, or a `Problem`."""

    def __init__(self, node_id: int, services: Services) -> None:
        self._services = services
        self._preferred_id = node_id
        self._remembered: dict[tuple[str, bytes, bytes], tuple[Tenant, AdmitResponse]] = {}

    async def admit(self, visitor: Visitor, host: str, now_ms: int) -> AdmitResponse:
        """With every gateway down, operators need the console most. So the last word holds, while nothing changes."""
        key, view = (host, visitor.certificate, visitor.ticket.SerializeToString()), self._services.view
        tenant, earlier = view.image.tenants[DEFAULT_TENANT], self._remembered.get(key)
        try:
            admitted = await self.ask(ADMIT, AdmitRequest(visitor=visitor), _ADMIT_TIMEOUT_MS)
        except Problem:
            has_expired = visitor.ticket.HasField("expires_ms") and visitor.ticket.expires_ms <= now_ms
            if earlier is None or earlier[0] is not view.image.tenants[DEFAULT_TENANT] or has_expired:
                raise
            admitted = earlier[1]
        if not await view.reach(admitted.metadata_offset, _ADMIT_TIMEOUT_MS):
            raise Problem(503, "The console's copy of the metadata is behind.")
        self._remembered.pop(key, None)
        if admitted.tenant == DEFAULT_TENANT:
            if len(self._remembered) >= _MAX_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
            self._remembered[key] = tenant, admitted
        return admitted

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
        serving = [node for node in image.nodes.values() if Role.GATEWAY in node.roles and node.is_serving]
        return [(node.id, node.address) for node in sorted(serving, key=lambda e: (e.id != self._preferred_id, e.id))]
