"""Charges what one connection uses to its tenant and to its group of clients, and says how long it must wait."""

import math
from typing import Final

from gateway.broker_view import NO_BROKER
from gateway.quotas.ledger import FETCH, PERCENT, PRODUCE, REQUEST, Account, Ledger, Meter
from gateway.quotas.rates import Rate
from headrace_core.clocks import Stopwatch
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.security.quotas import Key, by_precedence

_MAX_DELAY_OF_A_NEWCOMER_S: Final = 1.0
_MAX_DELAY_S: Final = 86_400.0
_MAX_ID_CHARACTERS: Final = 256


class _ClientQuota:
    def __init__(self, limit: float, group: tuple[object, ...]) -> None:
        self.limit: Final = limit
        self.group: Final = group


class Throttle:
    """Until `open`, it only gathers time, which the tenant then pays for."""

    def __init__(self, ledger: Ledger) -> None:
        self.stopwatch: Final = Stopwatch()
        self.account: Account | None = None
        self.is_held = False
        """It may be set after the delay has passed."""
        self.limits_groups = False
        self.limits_producers = False
        self.has_written = False
        self._ledger: Final = ledger
        self._held_until_s = 0.0
        self._has_waited_to_fetch = False
        self._user = ""
        self._client_id = ""
        self._broker_id: int = NO_BROKER
        self._meters: dict[str, Meter] = {}
        self._client_quotas: dict[str, _ClientQuota] = {}

    def open(self, tenant: str, user: str, broker_id: int) -> bool:
        """Returns whether the tenant may have another connection. It pays for the attempt either way."""
        if self.account is not None:
            return True
        account = self._ledger.account_of(tenant)
        if account.connections >= self._ledger.view.image.tenants[tenant].limit(Key.CONNECTIONS):
            account.refusals[Key.CONNECTIONS] += 1
            self._meters = account.meters_at(broker_id)
            self._pay_for_time()
            return False
        account.connections += 1
        self.account, self._user, self._broker_id = account, user, broker_id
        self.reconsider()
        self._pay_for_time()
        self.hold_if_over(REQUEST, _MAX_DELAY_OF_A_NEWCOMER_S)
        return True

    def close(self) -> None:
        if self.account is not None:
            self._pay_for_time()
            self.account.connections -= 1

    def reconsider(self) -> None:
        """Its tenant's quotas have changed, or what selects among them."""
        if self.account is None:
            return
        tenant = self._ledger.view.image.tenants[self.account.tenant]
        self._meters, self._client_quotas = self.account.meters_at(self._broker_id), {}
        self.limits_groups = tenant.limit(Key.GROUPS) < math.inf
        self.limits_producers = tenant.limit(Key.PRODUCER_IDS) < math.inf
        for entity in by_precedence(self._user, self._client_id) if tenant.quotas else []:
            user = None if entity.user is None else self._user
            client_id = None if entity.client_id is None else self._client_id[:_MAX_ID_CHARACTERS]
            for key, meter in self._meters.items():
                if key not in self._client_quotas and (limit := tenant.limit(Key(key), entity)) < math.inf:
                    group = key, meter.tenant, meter.broker_id, user, client_id
                    self._client_quotas[key] = _ClientQuota(limit, group)

    def begin_request(self, broker_id: int, client_id: str) -> None:
        """It pays for the time of those before it."""
        if broker_id != self._broker_id or client_id != self._client_id:
            self._broker_id, self._client_id = broker_id, client_id
            self.reconsider()
        if self.account is not None:
            self._pay_for_time()
            self.hold_if_over(REQUEST)

    def count(self, key: str, amount: float) -> None:
        meter = self._meters[key]
        if not meter.is_active:
            self._ledger.activate(meter)
        meter.total += amount
        meter.used += amount
        if meter.share.limit < math.inf:
            meter.share.add(amount, self._ledger.clock())
        if (rate := self._client_rate(key)) is not None:
            rate.add(amount, self._ledger.clock())

    def count_copies(self, size: int) -> None:
        self._meters[PRODUCE].copied += size

    def hold_if_over(self, key: str, max_delay_s: float = _MAX_DELAY_S) -> None:
        self._hold_for_tenant(key, max_delay_s)
        self._hold_for_client(key, max_delay_s)

    def is_over(self, key: str) -> bool:
        rates, now_s = [self._share(key), self._client_rate(key)], self._ledger.clock()
        return any(rate is not None and rate.delay_s(now_s) > 0 for rate in rates)

    def hold_first_write(self) -> None:
        """Other writes are held afterwards, which a tenant in debt could evade by reconnecting."""
        self.has_written = True
        self._hold_for_tenant(PRODUCE, _MAX_DELAY_S)

    def may_fetch(self) -> bool:
        """One that has waited for its tenant is served whatever others have run up since, or they could starve it.

        The tenant's debt remains. A client's windows forget, so they are asked every time.
        """
        if self._hold_for_client(FETCH, _MAX_DELAY_S):
            return False
        self._has_waited_to_fetch = not self._has_waited_to_fetch and self._hold_for_tenant(FETCH, _MAX_DELAY_S)
        return not self._has_waited_to_fetch

    def max_fetch_bytes(self, wanted: int) -> int:
        """One fetch takes no more than all windows allow, so that its delay is no longer than they are."""
        if not (meter := self._meters[FETCH]).is_active:
            self._ledger.activate(meter)
        quota, share = self._client_quotas.get(FETCH), meter.share.limit
        allowed = share if quota is None else min(share, quota.limit * (self._ledger.window_count - 1))
        allowed *= self._ledger.window_s
        return wanted if wanted <= allowed else math.ceil(allowed)

    def remaining_s(self) -> float:
        remaining_s = self._held_until_s - self._ledger.clock() if self.is_held else 0.0
        self.is_held = remaining_s > 0
        return max(0.0, remaining_s)

    def admit_producer(self, producer: int | str) -> None:
        """Raises a `Refusal`."""
        if self.limits_producers and (account := self.account) is not None:
            limit = self._ledger.view.image.tenants[account.tenant].limit(Key.PRODUCER_IDS)
            known_as = producer if isinstance(producer, int) else producer[:_MAX_ID_CHARACTERS]
            if not account.producers.admit(known_as, limit, self._ledger.clock()):
                account.refusals[Key.PRODUCER_IDS] += 1
                raise Refusal(ErrorCode.POLICY_VIOLATION, f"The tenant may use {limit:.0f} producers in an hour.")

    def _pay_for_time(self) -> None:
        busy_s: float = self.stopwatch.busy_s
        self.stopwatch.busy_s = 0.0
        self.count(REQUEST, busy_s * PERCENT)

    def _share(self, key: str) -> Rate | None:
        meter = self._meters[key]
        return meter.share if meter.is_active and meter.share.limit < math.inf else None

    def _client_rate(self, key: str) -> Rate | None:
        if (quota := self._client_quotas.get(key)) is None:
            return None
        rate = self._ledger.client_rate(*quota.group)
        rate.limit = quota.limit
        return rate

    def _hold_for_tenant(self, key: str, max_delay_s: float) -> bool:
        if (share := self._share(key)) is None or not self._hold(share, key, "tenant", max_delay_s):
            return False
        self._meters[key].was_throttled = True
        return True

    def _hold_for_client(self, key: str, max_delay_s: float) -> bool:
        return (rate := self._client_rate(key)) is not None and self._hold(rate, key, "client", max_delay_s)

    def _hold(self, rate: Rate, key: str, scope: str, max_delay_s: float) -> bool:
        now_s = self._ledger.clock()
        delay_s = min(rate.delay_s(now_s), max_delay_s)
        if (added_s := now_s + delay_s - max(now_s, self._held_until_s)) > 0 and self.account is not None:
            self.account.throttled_s[key, scope] += added_s
            self.is_held, self._held_until_s = True, now_s + delay_s
        return delay_s > 0
