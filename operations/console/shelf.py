"""What the console keeps for its users between two requests. It is in memory alone, and bounded."""

import secrets
from collections import Counter
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

_Item = TypeVar("_Item")


class _Kept(NamedTuple, Generic[_Item]):
    owner: str
    expires_s: float
    item: _Item


class Shelf(Generic[_Item]):
    """Items lie under keys that cannot be guessed. An owner is `TENANT/USER`.

    One who puts too many pushes out their own oldest. On a full shelf, the tenant that has the most gives way.
    """

    def __init__(self, clock: Callable[[], float], lifetime_s: float, max_per_owner: int, max_in_all: int) -> None:
        self._clock = clock
        self._lifetime_s = lifetime_s
        self._max_per_owner = max_per_owner
        self._max_in_all = max_in_all
        self._kept: dict[str, _Kept[_Item]] = {}  # The oldest first.

    def put(self, owner: str, item: _Item) -> str:
        now_s = self._clock()
        self._kept = {key: each for key, each in self._kept.items() if each.expires_s > now_s}
        if len(own := [key for key, each in self._kept.items() if each.owner == owner]) >= self._max_per_owner:
            del self._kept[own[0]]
        elif len(self._kept) >= self._max_in_all:
            tenants = {key: each.owner.partition("/")[0] for key, each in self._kept.items()}
            ((largest, _),) = Counter(tenants.values()).most_common(1)
            del self._kept[next(key for key, tenant in tenants.items() if tenant == largest)]
        key = new_key()
        self._kept[key] = _Kept(owner, now_s + self._lifetime_s, item)
        return key

    def get(self, key: str) -> _Item | None:
        kept = self._kept.get(key)
        return kept.item if kept is not None and kept.expires_s > self._clock() else None

    def remove(self, key: str) -> None:
        self._kept.pop(key, None)


def new_key() -> str:
    return secrets.token_hex(24)
