"""Hands out gateways to the clients of the agent view: in turn among those with the fewest. No I/O."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from headrace_core.generated.controller_pb2 import LeaseGatewayRequest, LeaseGatewayResponse, ReportClientsRequest

_MAX_CLIENTS = 1_000_000  # They choose their own ids.
# In leases.
_COUNTED_FOR = 1.5  # After a client was last heard of.
_MOVE_TAKES = 0.3  # Until no report tells of the time before it.


@dataclass(slots=True)
class _Client:
    gateway_id: int | None
    """The one that it was told of."""
    place: int
    """Where its records go. Behind a balancer that may be any gateway."""
    expires_s: float
    settled_s: float
    forgotten_s: float


class LeaseBoard:
    """It lasts for one term of leadership, and the gateways' reports fill the next one."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._began_s = clock()
        self._clients: OrderedDict[int, _Client] = OrderedDict()  # In the order in which they are forgotten.
        self._loads = Counter[int]()
        self._last_turns = Counter[int]()
        self._turns = count(1)

    def lease(self, request: LeaseGatewayRequest) -> LeaseGatewayResponse:
        now_s, lease_s, candidates = self._clock(), request.lease_ms / 1000, request.candidates
        known = self._take(request.client)
        held = request.previous if request.HasField("previous") else None
        if known is not None and known.gateway_id is not None:
            held = known.gateway_id
        if known is None or held not in candidates or now_s >= known.expires_s:
            place = known.place if known is not None and known.place in candidates else held
            in_turn = sorted(candidates, key=lambda each: (self._loads[each], self._last_turns[each]))
            knows_loads = now_s >= self._began_s + _MOVE_TAKES * lease_s  # Every gateway has reported by then.
            is_crowded = knows_loads and place is not None and self._loads[place] > self._loads[in_turn[0]]
            if place is not None and held in candidates and not is_crowded:
                known = _Client(held, place, now_s + lease_s, now_s, now_s)
            else:  # Only another id makes a client connect anew, and so lets a balancer send it elsewhere.
                given = next((each for each in in_turn if each != held), in_turn[0])
                self._last_turns[given] = next(self._turns)
                known = _Client(given, in_turn[0], now_s + lease_s, now_s + _MOVE_TAKES * lease_s, now_s)
        self._put(request.client, known, lease_s)
        return LeaseGatewayResponse(
            gateway_id=known.gateway_id or 0, remaining_ms=int((known.expires_s - now_s) * 1000)
        )

    def note(self, report: ReportClientsRequest) -> None:
        now_s = self._clock()
        for each in report.clients:
            known = self._take(each) or _Client(None, report.gateway_id, now_s, now_s, now_s)
            if now_s >= known.settled_s:
                known.place = report.gateway_id
            self._put(each, known, report.lease_ms / 1000)

    def _take(self, client: int) -> _Client | None:
        now_s = self._clock()
        while self._clients:
            oldest, known = next(iter(self._clients.items()))
            if now_s < known.forgotten_s and len(self._clients) < _MAX_CLIENTS:
                break
            self._loads[self._clients.pop(oldest).place] -= 1
        if (taken := self._clients.pop(client, None)) is not None:
            self._loads[taken.place] -= 1
        return taken

    def _put(self, client: int, known: _Client, lease_s: float) -> None:
        known.forgotten_s = self._clock() + _COUNTED_FOR * lease_s
        self._clients[client] = known
        self._loads[known.place] += 1
