"""The quota on creating and deleting partitions (KIP-599), for one request."""

from gateway.exchange import Exchange
from gateway.quotas.ledger import MUTATION
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.fixed_settings import MAX_PARTITIONS_PER_REQUEST


class Mutations:
    """A client that knows the error is refused while it is over its quota. An older one is served, and then held."""

    def __init__(self, exchange: Exchange, is_strict: bool, validate_only: bool = False) -> None:
        self._throttle = exchange.session.throttle
        self._is_strict = is_strict
        self._is_free = validate_only
        self._has_refused = False
        self._counts: list[int] = []

    def refusal_of(self, partition_count: int) -> Refusal | None:
        """If there is none, they are paid for at once, so that requests on other connections see it."""
        if self._is_free:
            return None
        if self._is_strict and self._throttle.is_over(MUTATION):
            self._has_refused = True
            return Refusal(ErrorCode.THROTTLING_QUOTA_EXCEEDED, "Too many partitions were created or deleted lately.")
        self._counts.append(min(max(0, partition_count), MAX_PARTITIONS_PER_REQUEST))
        self._throttle.count(MUTATION, self._counts[-1])
        return None

    def settle(self, error_codes: list[int]) -> None:
        """Of all that were admitted, in order. What was refused costs nothing."""
        if self._is_free:
            return
        for count, code in zip(self._counts, error_codes, strict=True):
            if code not in (ErrorCode.NONE, ErrorCode.REQUEST_TIMED_OUT):
                self._throttle.count(MUTATION, -count)
            elif self._throttle.account is not None:
                self._throttle.account.mutations += count
        if self._has_refused or not self._is_strict:
            self._throttle.hold_if_over(MUTATION)
