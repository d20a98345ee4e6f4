"""Limits on connections: how many are open (KIP-402), and how fast they come (KIP-612)."""

import asyncio
import logging
from collections import Counter
from functools import lru_cache

from gateway.cluster import Cluster
from gateway.quotas.rates import Bucket
from headrace_core.disk import open_file_limit
from headrace_core.dotted import INT32_MAX
from headrace_core.metadata.tenants import DEFAULT_TENANT
from headrace_core.security.quotas import DEFAULT, Entity, Key
from headrace_core.settings import Settings, parse_limits
from headrace_core.telemetry import metrics

_MAX_DELAY_OF_AN_ADDRESS_S = 1.0
_MAX_ADDRESSES = 10_000
_ALL_LISTENERS = ""

log = logging.getLogger(__name__)

_limits = lru_cache(16)(parse_limits)


class Doorman:
    """An address that is over its limit is dealt with first, so that it takes nothing from the others."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._max_connections = open_file_limit() // 2  # The logs and the journal must always get a descriptor.
        self._by_listener = Counter[str]()
        self._by_address = Counter[str]()
        self._listener_rate = lru_cache(None)(self._new_rate)
        self._address_rate = lru_cache(_MAX_ADDRESSES)(self._new_rate)
        self._outcomes = Counter[str]()
        self._may_have_room = asyncio.Event()
        cluster.view.subscribe(lambda *_: self._may_have_room.set())

    async def admit(self, listener_name: str, address: str) -> float | None:
        """Waits until the listener has room. Returns how much longer this one must wait, or None to turn it away.

        Unless it is turned away, `leave` must follow.
        """
        if self._by_listener[_ALL_LISTENERS] >= self._max_connections:
            log.warning("Turned %s away: `ulimit -n` leaves room for %d connections.", address, self._max_connections)
            return None
        if (delay_s := self._delay_of(address)) is None:
            self._outcomes["closed"] += 1
            return None
        has_waited = delay_s > 0
        for name, limit in self._limits_of(listener_name, "max_connection_creation_rate").items():
            if (wait_s := self._join_line(self._listener_rate(name), limit)) > 0:
                has_waited = True
                await asyncio.sleep(wait_s)
        while any(
            self._by_listener[n] >= most for n, most in self._limits_of(listener_name, "max_connections").items()
        ):
            has_waited = True
            self._may_have_room.clear()
            await self._may_have_room.wait()
        self._outcomes["delayed"] += has_waited
        self._by_listener.update([_ALL_LISTENERS, listener_name])
        self._by_address[address] += 1
        return delay_s

    def leave(self, listener_name: str, address: str) -> None:
        self._by_listener.subtract([_ALL_LISTENERS, listener_name])
        self._by_address[address] -= 1
        if not self._by_address[address]:
            del self._by_address[address]
        self._may_have_room.set()

    def read_metrics(self) -> list[metrics.Reading]:
        return [metrics.CONNECTIONS_HELD(count, outcome=outcome) for outcome, count in self._outcomes.items()]

    def _delay_of(self, address: str) -> float | None:
        settings, quotas = self._settings, self._cluster.view.image.tenants[DEFAULT_TENANT].quotas
        most = _limits(settings.max_connections_per_ip_overrides).get(address.upper(), settings.max_connections_per_ip)
        if self._by_address[address] >= most:
            return None
        limits = (quotas.get((Entity(ip=each), Key.CONNECTION_RATE)) for each in (address, DEFAULT))
        if (limit := next(filter(None, limits), None)) is None:
            return 0.0
        rate = self._address_rate(address)
        if (delay_s := self._join_line(rate, limit)) > _MAX_DELAY_OF_AN_ADDRESS_S:
            rate.add(-1, self._cluster.ledger.clock())
            return None
        return delay_s

    def _limits_of(self, listener_name: str, setting: str) -> dict[str, int]:
        """The gateway's and the listener's own."""
        settings = self._settings
        own = _limits(getattr(settings, f"listener_{setting}")).get(listener_name, INT32_MAX)
        limits = {_ALL_LISTENERS: getattr(settings, setting), listener_name: own}
        return {name: max(1, limit) for name, limit in limits.items() if limit < INT32_MAX}

    def _join_line(self, rate: Bucket, limit: float) -> float:
        now_s = self._cluster.ledger.clock()
        rate.change_limit(limit, now_s)
        rate.add(1, now_s)
        return rate.delay_s(now_s)

    def _new_rate(self, name: str) -> Bucket:
        return Bucket(self._cluster.ledger.window_s)

    @property
    def _settings(self) -> Settings:
        return self._cluster.configs.of_broker(self._cluster.view.image, self._cluster.settings.node_id)
