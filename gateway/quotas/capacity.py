"""What a node has for tenants once replication and its other work have had their part. No I/O."""

import math
import sys
from collections.abc import Sequence

from headrace_core.dotted import INT64_MAX
from headrace_core.generated.controller_pb2 import Usage
from headrace_core.generated.node_pb2 import MeasureLoadResponse
from headrace_core.security.quotas import Key
from headrace_core.settings import Settings

_LEAST = 0.1  # Of its capacity, which tenants keep whatever else the node does.
_BACK_OFF = 0.7
_RECOVERY = 0.1


def limits_time(settings: Settings) -> bool:
    return settings.quota_broker_request_percentage < sys.float_info.max


def limits_bytes(settings: Settings) -> bool:
    return min(settings.quota_broker_write_bytes_per_second, settings.quota_broker_read_bytes_per_second) < INT64_MAX


def for_bytes(settings: Settings, usages: Sequence[Usage], broker_count: int) -> dict[str, float]:
    """By key, given all that is used at a broker. It is taken to follow as much as it leads."""
    produced = sum(each.rate for each in usages if each.key == Key.PRODUCE)
    copied = sum(each.copy_rate for each in usages)
    factor = 1 + copied / produced if produced else settings.default_replication_factor
    factor = min(factor, max(1, broker_count))  # A write's copies may be counted a round after the write.
    writes, reads = settings.quota_broker_write_bytes_per_second, settings.quota_broker_read_bytes_per_second
    return {
        Key.PRODUCE: writes / factor if writes < INT64_MAX else math.inf,
        Key.FETCH: max(reads - copied, reads * _LEAST) if reads < INT64_MAX else math.inf,
    }


class RequestTime:
    """Of one node.

    Gateways can time only their own part of a request. So tenants' time is scaled by how far the node is from its
    ceiling, round by round, which ends at what everything else leaves.
    """

    def __init__(self) -> None:
        self.limit = math.inf
        self._trust = 1.0
        self._last: MeasureLoadResponse | None = None

    def back_off(self) -> None:
        """Its queue is long, or it does not even answer."""
        lowered = max(self._trust * _BACK_OFF, _LEAST)
        self.limit, self._trust = self.limit * lowered / self._trust, lowered

    def note(self, load: MeasureLoadResponse, settings: Settings, usages: Sequence[Usage]) -> None:
        last, self._last = self._last, load
        if load.queue_s * 1000 > settings.quota_broker_max_queue_ms:
            self.back_off()
        else:
            self._trust = min(self._trust + _RECOVERY, 1.0)
        if last is None or load.busy_s <= last.busy_s or load.clock_s <= last.clock_s:  # It may have restarted.
            return
        busy = 100 * (load.busy_s - last.busy_s) / (load.clock_s - last.clock_s)
        used = sum(each.rate for each in usages if each.key == Key.REQUEST)
        ceiling = settings.quota_broker_request_percentage * self._trust
        self.limit = max(used * ceiling / busy, ceiling * _LEAST)
