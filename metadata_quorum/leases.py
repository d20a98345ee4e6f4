"""Hands out gateways to the clients of the agent view: in turn among those with the fewest. No I/O.

Behind a balancer an id stands for a connection, which may lead to any gateway and which the client keeps when it is
moved. So the board learns from the gateways' reports where each id has led, and tries another if a move has missed.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

from headrace_core.generated.controller_pb2 import LeaseGatewayRequest, LeaseGatewayResponse, ReportClientsRequest

_MAX_CLIENTS = 1_000_000  # They choose their own ids.
# In leases.
_COUNTED_FOR = 1.5  # After a client was last heard of.
_MOVE_TAKES = 0.3  # Until no report tells of the time before it.
_REPORT_TAKES = 0.15
_ROUTES_LAST = 10  # By then the connections that a client has left may have been closed as idle.


@dataclass(slots=True)
class _Client:
    gateway_id: int | None = None
    """The one that it was told of."""
    place: int | None = None
    """Where its records go."""
    expires_s: float = 0
    moved_s: float = float("-inf")
    forgotten_s: float = 0
    routes: dict[int, int] = field(default_factory=dict)
    """The place that it had under each id from which it was moved."""


class LeaseBoard:
    """It lasts for one term of leadership, and the gateways' reports fill the next one."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._began_s = clock()
        self._clients: OrderedDict[int, _Client] = OrderedDict()  # In the order in which they are forgotten.
        self._loads = Counter[int | None]()
        self._last_turns = Counter[int]()
        self._turns = count(1)

    def lease(self, request: LeaseGatewayRequest) -> LeaseGatewayResponse:
        now_s, lease_s = self._clock(), request.lease_ms / 1000
        client = self._take(request.client)
        if client.gateway_id is None and request.HasField("previous"):
            client.gateway_id = request.previous
        if client.gateway_id not in request.candidates or now_s >= client.expires_s:
            self._renew(client, request.candidates, lease_s)
        self._put(request.client, client, lease_s)
        checked_s = client.moved_s + (_MOVE_TAKES + _REPORT_TAKES) * lease_s
        until_s = checked_s if now_s < checked_s else client.expires_s
        return LeaseGatewayResponse(gateway_id=client.gateway_id, remaining_ms=round((until_s - now_s) * 1000))

    def note(self, report: ReportClientsRequest) -> None:
        now_s, lease_s = self._clock(), report.lease_ms / 1000
        for each in report.clients:
            client = self._take(each)
            if client.place != report.gateway_id and now_s >= client.moved_s + _MOVE_TAKES * lease_s:
                client.place, client.expires_s = report.gateway_id, now_s  # It is not where it was meant to be.
            self._put(each, client, lease_s)

    def _renew(self, client: _Client, candidates: Sequence[int], lease_s: float) -> None:
        now_s, held, loads = self._clock(), client.gateway_id, self._loads
        client.expires_s = now_s + lease_s
        remembers = now_s < client.moved_s + _ROUTES_LAST * lease_s
        client.routes = {each: place for each, place in client.routes.items() if remembers and place in candidates}
        in_turn = sorted(candidates, key=lambda each: (loads[each], self._last_turns[each]))
        # Under an id that is new to it, a client is taken to reach the gateway with the fewest.
        places = {each: client.routes.get(each, in_turn[0]) for each in in_turn if each != held}
        best = min(places, key=lambda each: (loads[places[each]], each not in client.routes), default=None)
        if held is not None and held in candidates:
            place = client.place = client.place if client.place is not None and client.place in candidates else held
            knows_loads = now_s >= self._began_s + _MOVE_TAKES * lease_s  # Every gateway has reported by then.
            if best is None or not knows_loads or loads[place] <= loads[places[best]]:
                return
            client.routes[held] = place
        if best is not None:
            client.gateway_id, client.place, client.moved_s = best, places[best], now_s
            self._last_turns[best] = next(self._turns)

    def _take(self, digest: int) -> _Client:
        """Until `_put`, it is not counted."""
        now_s = self._clock()
        while self._clients:
            oldest, known = next(iter(self._clients.items()))
            if now_s < known.forgotten_s and len(self._clients) < _MAX_CLIENTS:
                break
            self._loads[self._clients.pop(oldest).place] -= 1
        if (taken := self._clients.pop(digest, None)) is None:
            return _Client()
        self._loads[taken.place] -= 1
        return taken

    def _put(self, digest: int, client: _Client, lease_s: float) -> None:
        client.forgotten_s = self._clock() + _COUNTED_FOR * lease_s
        self._clients[digest] = client
        self._loads[client.place] += 1
