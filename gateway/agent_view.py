"""The agent view: the gateways that a client is shown, and the one that it is told leads everything."""

import asyncio
import re
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from gateway.broker_view import Endpoint
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.controller_pb2 import LeaseGatewayRequest, ReportClientsRequest
from headrace_core.metadata.image import MetadataImage, Node
from headrace_core.rpc.methods import LEASE_GATEWAY, REPORT_CLIENTS
from headrace_core.services import Services
from headrace_core.settings import Settings

REPORTS_PER_LEASE = 8

_ZONE_IN_CLIENT_ID = re.compile(r"(?:headrace|warpstream)_az=([^,;\s]+)")
_CALL_TIMEOUT_MS = 500
_MAX_DEPARTED = 8
_MAX_LEASES = 100_000  # Clients choose their own ids.


def zone_in(client_id: str) -> str | None:
    match = _ZONE_IN_CLIENT_ID.search(client_id)
    return None if match is None else match[1]


def agents(image: MetadataImage, listener_name: str, zone: str | None, min_in_zone: int) -> list[Endpoint]:
    """In the order of their ids. Those that are stopping or fenced are listed only if there is no other."""
    known = _known_agents(image, listener_name)
    serving = [each for each in known if each.broker.is_serving]
    in_zone = [each for each in serving if each.broker.rack == zone]
    if len(in_zone) >= min_in_zone:
        return in_zone
    return serving or [each for each in known if not each.broker.fenced] or known


def departed_agents(image: MetadataImage, listener_name: str) -> list[Endpoint]:
    """The newest of those that are stopping or fenced."""
    departed = [each for each in _known_agents(image, listener_name) if not each.broker.is_serving]
    return sorted(departed, key=lambda each: -each.broker.epoch)[:_MAX_DEPARTED]


def _known_agents(image: MetadataImage, listener_name: str) -> list[Endpoint]:
    return [
        Endpoint(node, listener.host, listener.first_port)
        for _, node in sorted(image.nodes.items())
        for listener in node.listeners
        if listener.is_agent and listener.name == listener_name
    ]


@dataclass(frozen=True, slots=True)
class _Lease:
    gateway_id: int
    expires_s: float
    nodes: Mapping[int, Node]
    """As they were. After any change, the controller may have ended it early."""


class Leases:
    """This gateway's copies of those that the controller has given out."""

    def __init__(self, settings: Settings, services: Services) -> None:
        self._settings = settings
        self._view = services.view
        self._controller = services.controller
        self._clock = asyncio.get_running_loop().time
        self._known: OrderedDict[int, _Lease] = OrderedDict()

    async def renew(self, client: int, candidates: list[int]) -> None:
        """It does nothing while the lease holds, or if no controller answers."""
        known, nodes = self._known.get(client), self._view.image.nodes
        if known and known.gateway_id in candidates and known.nodes is nodes and self._clock() < known.expires_s:
            return
        request = LeaseGatewayRequest(client=client, candidates=candidates, lease_ms=self._settings.agent_lease_ms)
        if known is not None:
            request.previous = known.gateway_id
        with suppress(Unavailable, Refusal):
            began_s, lease = self._clock(), await self._controller.call_once(LEASE_GATEWAY, request, _CALL_TIMEOUT_MS)
            self._known[client] = _Lease(lease.gateway_id, began_s + lease.remaining_ms / 1000, nodes)
            self._known.move_to_end(client)
            if len(self._known) > _MAX_LEASES:
                self._known.popitem(last=False)

    def gateway_of(self, client: int, candidates: list[int]) -> int:
        known = self._known.get(client)
        wishes = self._settings.node_id if known is None else known.gateway_id, self._settings.node_id
        return next((each for each in wishes if each in candidates), candidates[client % len(candidates)])

    async def report(self, working: set[int]) -> None:
        settings = self._settings
        request = ReportClientsRequest(gateway_id=settings.node_id, clients=working, lease_ms=settings.agent_lease_ms)
        with suppress(Unavailable, Refusal):
            await self._controller.call_once(REPORT_CLIENTS, request, _CALL_TIMEOUT_MS)
