"""Brings the gateway's image up to the controller's, so that it never calls a topic unknown that exists."""

import asyncio

from headrace_core.controller_client import ControllerClient
from headrace_core.errors import Unavailable
from headrace_core.generated.controller_pb2 import LatestOffsetRequest
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import LATEST_OFFSET

_TIMEOUT_MS = 1000


class Freshness:
    """One call to the controller is in flight at a time, however many clients ask for what does not exist."""

    def __init__(self, controller: ControllerClient, view: MetadataView) -> None:
        self._controller = controller
        self._view = view
        self._waiting: list[asyncio.Future[bool]] = []
        self._asked = asyncio.Event()

    async def catch_up(self) -> bool:
        """Whether the image now holds all that was decided before this call. It does not wait out an election."""
        outcome: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append(outcome)
        self._asked.set()
        return await outcome

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await self._asked.wait()
            self._asked.clear()
            waiting, self._waiting = self._waiting, []
            is_fresh = await self._ask()
            for outcome in waiting:
                if not outcome.cancelled():
                    outcome.set_result(is_fresh)

    async def _ask(self) -> bool:
        try:
            latest = await self._controller.call_once(LATEST_OFFSET, LatestOffsetRequest(), _TIMEOUT_MS)
        except Unavailable:
            return False
        return await self._view.reach(latest.metadata_offset, _TIMEOUT_MS)
