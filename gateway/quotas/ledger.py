"""What a gateway has counted of each tenant, and of each group of clients that share a quota."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Final

from gateway.broker_view import NO_BROKER
from gateway.quotas.producers import Producers
from gateway.quotas.rates import Bucket, Rate, SlidingWindows
from headrace_core.generated.gateway_pb2 import TenantCounts
from headrace_core.metadata.view import MetadataView
from headrace_core.security.quotas import Key
from headrace_core.settings import Settings
from headrace_core.telemetry import metrics

PRODUCE: Final[str] = Key.PRODUCE.value
FETCH: Final[str] = Key.FETCH.value
REQUEST: Final[str] = Key.REQUEST.value
MUTATION: Final[str] = Key.MUTATION.value
PERCENT: Final = 100.0
"""Request time is counted in hundredths of a second, so that its rate is a percentage."""
_MAX_CLIENT_GROUPS: Final = 50_000  # Clients choose their own ids.


class Meter:
    """One tenant's use of one thing at one broker."""

    def __init__(self, tenant: str, key: str, broker_id: int, share: Bucket) -> None:
        self.tenant: Final = tenant
        self.key: Final = key
        self.broker_id: Final = broker_id
        self.share: Final = share
        self.total = 0.0
        self.is_active = False
        # Since the tuner's last round.
        self.used = 0.0
        self.copied = 0.0
        self.was_throttled = False


class Account:
    def __init__(self, tenant: str, window_s: float, window_count: int) -> None:
        self.tenant: Final = tenant
        self.connections = 0
        self.mutations = 0
        self.producers: Final = Producers()
        self.new_groups: Counter[str] = Counter()
        """Those that are being created."""
        self.throttled_s: Final[dict[tuple[str, str], float]] = defaultdict(float)
        """By key, and whether the limit was the `tenant`'s or a `client`'s."""
        self.refusals: Final[Counter[str]] = Counter()
        self._window_s: Final = window_s
        self._all_windows_s: Final = window_s * window_count
        self._of_mutations: Final = Meter(tenant, MUTATION, NO_BROKER, Bucket(self._all_windows_s))
        self._meters: Final[dict[int, dict[str, Meter]]] = {}

    def meters_at(self, broker_id: int) -> dict[str, Meter]:
        """By key. Any port changes any topic, so all have one meter for that."""
        if broker_id not in self._meters:
            # A request that met a pause of the process must not hold its whole tenant for minutes.
            of_time = Bucket(self._window_s, max_charge_s=self._all_windows_s)
            shares = {PRODUCE: Bucket(self._window_s), FETCH: Bucket(self._window_s), REQUEST: of_time}
            meters = {key: Meter(self.tenant, key, broker_id, share) for key, share in shares.items()}
            self._meters[broker_id] = meters | {MUTATION: self._of_mutations}
        return self._meters[broker_id]

    def read(self) -> list[metrics.Reading]:
        tenant = self.tenant
        return [
            metrics.TENANT_PRODUCED(self._total(PRODUCE), tenant=tenant),
            metrics.TENANT_FETCHED(self._total(FETCH), tenant=tenant),
            metrics.TENANT_BUSY(self._total(REQUEST) / PERCENT, tenant=tenant),
            metrics.TENANT_MUTATIONS(self.mutations, tenant=tenant),
            metrics.TENANT_CONNECTIONS(self.connections, tenant=tenant),
            *[metrics.TENANT_REFUSALS(count, tenant=tenant, quota=key) for key, count in self.refusals.items()],
            *[
                metrics.TENANT_THROTTLED(seconds, tenant=tenant, quota=key, scope=scope)
                for (key, scope), seconds in self.throttled_s.items()
            ],
        ]

    def count(self) -> TenantCounts:
        used = {key: self._total(key) for key in (PRODUCE, FETCH, REQUEST)}
        throttled_s = sum(self.throttled_s.values(), 0.0)
        return TenantCounts(tenant=self.tenant, used=used, throttled_s=throttled_s, connections=self.connections)

    def _total(self, key: str) -> float:
        return sum([meters[key].total for meters in self._meters.values()], 0.0)


class Ledger:
    """A tenant that has never connected has no account, and one that is idle has no active meter."""

    def __init__(self, settings: Settings, view: MetadataView) -> None:
        self.view: Final = view
        self.clock: Final[Callable[[], float]] = asyncio.get_running_loop().time
        self.window_s: Final = float(settings.quota_window_size_seconds)
        self.window_count: Final = settings.quota_window_num
        self.active: list[Meter] = []
        self.has_active: Final = asyncio.Event()
        self.client_rate: Final[Callable[..., Rate]] = lru_cache(_MAX_CLIENT_GROUPS)(self._new_client_rate)
        """Takes a key and whatever names a group of clients."""
        self._accounts: Final[dict[str, Account]] = {}

    def account_of(self, tenant: str) -> Account:
        if tenant not in self._accounts:
            self._accounts[tenant] = Account(tenant, self.window_s, self.window_count)
        return self._accounts[tenant]

    def forget(self, tenant: str) -> None:
        self._accounts.pop(tenant, None)

    def activate(self, meter: Meter) -> None:
        """Until the tuner's next round, the tenant's bandwidth counts as spread over all its brokers."""
        image = self.view.image
        tenant = image.tenants[meter.tenant]
        limit = tenant.limit(Key(meter.key))
        if meter.key in (PRODUCE, FETCH):
            limit /= max(1, len(tenant.broker_ids or image.live_brokers()))
        meter.share.change_limit(limit, self.clock())
        meter.is_active = True
        self.active.append(meter)
        self.has_active.set()

    def read(self) -> list[metrics.Reading]:
        return [reading for account in self._accounts.values() for reading in account.read()]

    def count(self) -> list[TenantCounts]:
        return [account.count() for account in self._accounts.values()]

    def _new_client_rate(self, key: str, *group: object) -> Rate:
        if key == MUTATION:
            return Bucket(self.window_s * self.window_count)
        # One slow request, which may only have met a pause of the process, must not hold a client for minutes.
        return SlidingWindows(self.window_count, self.window_s, self.window_s if key == REQUEST else math.inf)
