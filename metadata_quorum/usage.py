"""Where gateways leave word of what their clients use, so that each can work out its part of a shared limit."""

import asyncio

from headrace_core.generated.controller_pb2 import SwapUsageRequest, SwapUsageResponse

_KEPT_S = 2.0  # Several of a gateway's rounds.


class UsageBoard:
    """It lasts for one term of leadership."""

    def __init__(self) -> None:
        self._clock = asyncio.get_running_loop().time
        self._since_s = self._clock()
        self._reports: dict[int, tuple[float, SwapUsageRequest]] = {}

    def swap(self, report: SwapUsageRequest) -> SwapUsageResponse:
        now_s = self._clock()
        self._reports.pop(report.gateway_id, None)
        self._reports = {gateway: each for gateway, each in self._reports.items() if now_s - each[0] < _KEPT_S}
        others = [usage for _, other in self._reports.values() for usage in other.usages]
        self._reports[report.gateway_id] = now_s, report
        return SwapUsageResponse(usages=others, is_partial=now_s - self._since_s < _KEPT_S)
