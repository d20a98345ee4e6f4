"""The producers that a tenant has used lately. Each costs memory in every partition that it writes to."""

from typing import Final

_REMEMBERED_S: Final = 3600.0


class Producers:
    def __init__(self) -> None:
        self._used_at_s: Final[dict[int | str, float]] = {}  # The least recently used comes first.

    def admit(self, producer: int | str, limit: float, now_s: float) -> bool:
        """By its transactional id, or else by its producer id."""
        known = self._used_at_s
        if known.pop(producer, None) is None:
            while known and now_s - known[oldest := next(iter(known))] >= _REMEMBERED_S:
                del known[oldest]
            if len(known) >= limit:
                return False
        known[producer] = now_s
        return True
